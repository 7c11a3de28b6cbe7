"""The figure of an empirical game: its profiles, the deviations from its equilibrium, its tolls."""

from math import floor, log10
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter

from conflict_sched import plotting
from conflict_sched.experiments.game.display import NO_CHANGE, mover, time_heading
from conflict_sched.game.empirical.findings import Findings, SimulatedProfile
from conflict_sched.plotting import COLOURS

_MOST_DEVIATIONS = 16


def plot(findings: Findings, workload: str, unit: str) -> Figure:
    columns = 3 if findings.tolled else 2
    fig, panels = plotting.figure(1, columns, size=(5.0 * columns, 4.2))
    _profiles(panels[0], findings, unit)
    _deviations(panels[1], findings, unit)
    if findings.tolled:
        _tolls(panels[2], findings, findings.tolled.toll, unit)
    fig.suptitle(f"The sizing game on {workload}")
    return fig


def _profiles(axes: Axes, findings: Findings, unit: str) -> None:
    def draw(rows: list[SimulatedProfile], label: str, **style: Any) -> None:
        if rows:
            x, y = zip(*((row.regret, row.mean_response_time) for row in rows), strict=True)
            axes.plot(x, y, linestyle="", label=label, **style)

    rows, equilibrium = findings.profiles, findings.equilibrium
    played = [list(mix) for mix in equilibrium.strategies.values()]
    chosen = [row for row in rows if [[rule] for rule in row.sizing] == played]
    best = [row for row in rows if row.sizing == tuple(findings.optimum.sizing.values())]
    draw([r for r in rows if not r.explored], "regret is at least this", marker=">", color="0.75")
    draw([r for r in rows if r.explored], "every switch simulated", marker="o", color=COLOURS[0])
    name = "equilibrium" if equilibrium.established else "least regret"
    draw(chosen, name, marker="o", ms=12, mfc="none", mew=2, color=COLOURS[1])
    draw(best, "optimum", marker="*", ms=11, color=COLOURS[2])
    typical = best[0].mean_response_time
    if typical > 0:
        _wide_scale(axes, typical / 100)
        plotting.log_scale(axes, "y")
    axes.set(
        xlabel=f"regret (s per {unit})",
        ylabel=time_heading(unit),
        title="Profiles, on the search's seeds",
    )
    axes.legend(fontsize="small")


def _deviations(axes: Axes, findings: Findings, unit: str) -> None:
    equilibrium = findings.equilibrium
    shown = sorted(equilibrium.deviations, key=lambda each: each.gain.mean)[-_MOST_DEVIATIONS:]
    names = [f"{mover(findings.players, equilibrium, each)} → {each.sizing}" for each in shown]
    gains = [each.gain.mean for each in shown]
    margins = [
        [g.gain.mean - g.gain.low for g in shown],
        [g.gain.high - g.gain.mean for g in shown],
    ]
    axes.axvline(0, color="0.3", linewidth=1)
    axes.errorbar(gains, range(len(shown)), xerr=margins, fmt="o", capsize=3, color=COLOURS[0])
    for row in (row for row, each in enumerate(shown) if each.changed_nothing):
        axes.annotate(NO_CHANGE, (0, row), (-6, 4), textcoords="offset points", ha="right")
    axes.locator_params(axis="x", nbins=5)
    axes.set_yticks(range(len(shown)), names)
    axes.set(
        xlabel=f"own gain (s per {unit}), 95% interval",
        ylim=(-0.5, len(shown) - 0.5),
        title="Switching alone, on fresh seeds",
    )


def _tolls(axes: Axes, findings: Findings, best: float, unit: str) -> None:
    times = {each.toll: each.mean_response_time for each in findings.tolls}
    optimum = findings.profiles[0].mean_response_time
    axes.plot(list(times), list(times.values()), marker="o", label="equilibrium")
    axes.plot(best, times[best], "o", ms=12, mfc="none", mew=2, label="best toll")
    axes.axhline(optimum, color=COLOURS[2], linestyle="--", label="optimum")
    _wide_scale(axes, min(filter(None, times), default=1.0))
    axes.set(
        xlabel="toll (s per container)",
        ylabel=time_heading(unit),
        title="Tolls, on the search's seeds",
    )
    axes.legend(fontsize="small")


def _wide_scale(axes: Axes, small: float) -> None:
    """A logarithmic x axis that still has a place for zero."""
    threshold = 10.0 ** floor(log10(small))
    axes.set_xscale("symlog", linthresh=threshold)
    axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
    axes.set_xlim(left=-threshold / 4)
