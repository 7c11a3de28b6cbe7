"""An empirical game in words and tables."""

from collections import Counter
from collections.abc import Iterable, Mapping

import pandas as pd

from conflict_sched.experiments.batch.display import count, number, with_ends
from conflict_sched.game.empirical.check import TOLERANCE, Deviation, EmpiricalEquilibrium, Estimate
from conflict_sched.game.empirical.findings import Findings
from conflict_sched.game.empirical.table import Players

Section = tuple[str, pd.DataFrame]
NO_CHANGE = "changed no decision"


def sections(findings: Findings, workload: str, runs: int, unit: str) -> list[Section]:
    """Captions, each with its table. `unit` is what the figures are of: "job" or "workflow"."""
    named = {"equilibrium": findings.equilibrium}
    if findings.tolled:
        named["best toll"] = findings.tolled
    parts = [(_caption(findings, workload, runs), _outcomes(findings, named, unit))]
    parts += [
        (_verdict(name, each, unit), _deviations(findings, each, unit))
        for name, each in named.items()
    ]
    if _drops_jobs(findings):
        warning = (
            f"Means are over finished {unit}s, and some did not finish: dropping can pass for gain."
        )
        parts.append((warning, pd.DataFrame()))
    return parts


def headline(equilibrium: EmpiricalEquilibrium) -> str:
    if not equilibrium.tested:
        return (
            "No equilibrium is established: no switch tried changed any decision. "
            "So there is no price of anarchy."
        )
    if equilibrium.established:
        tried = equilibrium.deviations
        idle = sum(each.changed_nothing for each in tried)
        return (
            f"Equilibrium established: no switch tried gains over {TOLERANCE:.0%} of the mean cost."
            + (f" But {idle} of the {len(tried)} changed no decision." if idle else "")
        )
    return (
        f"No equilibrium is established: a switch may gain over {TOLERANCE:.0%} of the mean cost. "
        "So there is no price of anarchy."
    )


def lineup(players: Players, sizing: Iterable[str]) -> str:
    """Who plays what, as "7 x cap:128, 1 x max". Unlike schedulers are named."""
    rules, parts = list(sizing), []
    for group in players.groups:
        tally = Counter(rules[member] for member in group).most_common()
        words = ", ".join(f"{n} x {rule}" if len(group) > 1 else rule for rule, n in tally)
        names = " ".join(players.schedulers[member] for member in group)
        parts.append(words if len(players.groups) == 1 else f"{names}: {words}")
    return "; ".join(parts)


def plays(mix: Mapping[str, float]) -> str:
    if len(mix) == 1:
        return next(iter(mix))
    return "(" + " + ".join(f"{100 * p:.3g}% {rule}" for rule, p in mix.items()) + ")"


def mover(players: Players, equilibrium: EmpiricalEquilibrium, deviation: Deviation) -> str:
    rule = plays(equilibrium.strategies[deviation.scheduler])
    return rule if len(players.groups) == 1 else f"{deviation.scheduler}: {rule}"


def time_heading(unit: str) -> str:
    return "mean response time (s)" if unit == "job" else f"mean {unit} response time (s)"


def _caption(findings: Findings, workload: str, runs: int) -> str:
    players, plan = findings.players, findings.plan
    size = players.count(len(players.strategies))
    return (
        f"{count(len(players.schedulers), 'scheduler')} on {workload}, "
        f"choosing among {', '.join(players.strategies)}.\n"
        f"Searched {len(findings.profiles):,} of {size:,} profiles on {count(plan.seeds, 'seed')}; "
        f"{count(runs, 'run')} in all.\n"
        f"Figures are from {plan.fresh_seeds} fresh seeds, with 95% intervals.\n"
        + headline(findings.equilibrium)
    )


def _outcomes(
    findings: Findings, named: Mapping[str, EmpiricalEquilibrium], unit: str
) -> pd.DataFrame:
    players, optimum = findings.players, findings.optimum
    rows = [
        (
            name if each.established else f"{name} (not established)",
            lineup(players, map(plays, each.strategies.values())),
            _margin(each.mean_response_time),
            f"{each.unfinished_jobs:,.4g}",
            _margin(each.price_of_anarchy) if each.established else "none",
        )
        for name, each in named.items()
    ]
    sizing, time = lineup(players, optimum.sizing.values()), _margin(optimum.mean_response_time)
    rows.insert(1, ("optimum", sizing, time, f"{optimum.unfinished_jobs:,.4g}", ""))
    columns = ["", "sizing", time_heading(unit), f"unfinished {unit}s", "price of anarchy"]
    return pd.DataFrame(rows, columns=columns)


def _verdict(name: str, equilibrium: EmpiricalEquilibrium, unit: str) -> str:
    toll = f", {equilibrium.toll:g} s per container" if equilibrium.toll or "toll" in name else ""
    if not equilibrium.tested:
        return (
            f"There is no regret to measure{toll}: the rules decide alike on these jobs. "
            "Try rules that differ more, or jobs that leave a choice of size."
        )
    regret, bound = number(equilibrium.regret), number(equilibrium.regret_bound)
    lines = [f"Regret at the {name}{toll}: {regret} s per {unit}, at most {bound} s (95%)."]
    if equilibrium.mean_charge:
        lines.append(f"Costs include charges, of {number(equilibrium.mean_charge)} s per {unit}.")
    if equilibrium.established:
        return "\n".join(lines)
    if not equilibrium.converged:
        lines.append(
            "The search ran out: this is its profile of least regret. Allow more profiles."
        )
    elif equilibrium.refuted:
        lines.append("The fresh seeds refute it: a switch pays beyond doubt. Search on more seeds.")
    else:
        lines.append("The seeds are too noisy to tell. Allow more fresh seeds or extra runs.")
    return "\n".join(lines)


def _deviations(findings: Findings, equilibrium: EmpiricalEquilibrium, unit: str) -> pd.DataFrame:
    deviations = sorted(equilibrium.deviations, key=lambda each: -each.gain.mean)
    table = {
        "one that plays": [mover(findings.players, equilibrium, each) for each in deviations],
        "switching to": [each.sizing for each in deviations],
        "gains (s)": [
            NO_CHANGE if each.changed_nothing else _margin(each.gain, "+") for each in deviations
        ],
    }
    if len({each.seeds for each in deviations} - {None, findings.plan.fresh_seeds}):
        table["seeds"] = [f"{each.seeds:,}" for each in deviations]
    if any(each.extra_unfinished_jobs for each in deviations):
        table[f"unfinished {unit}s"] = [
            f"{each.extra_unfinished_jobs:+,.4g}" for each in deviations
        ]
    return pd.DataFrame(table)


def _drops_jobs(findings: Findings) -> bool:
    """Jobs that no profile finishes, such as those too large for any machine, favour none."""
    return len({row.unfinished_jobs for row in findings.profiles}) > 1


def _margin(estimate: Estimate, sign: str = "") -> str:
    return with_ends(estimate.mean, estimate.low, estimate.high, sign)
