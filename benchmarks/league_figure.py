"""The README's figure: `nash` against the best tuned rule, in every scenario of the league.

python benchmarks/nash_study.py GOOGLE_2011_FOLDER GOOG_subtrace.tr --out runs/league
python benchmarks/league_figure.py runs/league docs/figures/league.png
"""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from conflict_sched.experiments.league.league import TABLE, standing
from conflict_sched.plotting import COLOURS, figure, log_scale, save

#: The colour and marker of each outcome. A win or a loss is an interval that does not hold 1.
OUTCOMES = {"nash wins": (COLOURS[0], "o"), "tie": ("0.55", "s"), "nash loses": (COLOURS[1], "D")}
PARTS = {
    "drawn-0-35": "cells drawn at random, on which nash was not shaped",
    "all": "named scenarios, in view when it was designed",
}
TICKS = (0.3, 0.4, 0.5, 0.7, 1, 1.4)


def draw(axes: Axes, table: pd.DataFrame, about: str) -> None:
    """A mark for each scenario, from the best for `nash` to the worst."""
    table = table.query("policy == 'nash'").sort_values("ratio")
    for place, row in enumerate(table.itertuples()):
        outcome = "nash wins" if row.high < 1 else "nash loses" if row.low > 1 else "tie"
        colour, marker = OUTCOMES[outcome]
        axes.vlines(place, row.low, row.high, colors=colour, linewidth=1.2)
        axes.plot(place, row.ratio, marker, color=colour, markersize=4.5)
    names = table["about"] if "about" in table else table["scenario"]
    axes.set_xticks(range(len(table)), names, rotation=90, fontsize=7.5)
    axes.axhline(1, color="0.2", linewidth=0.8, zorder=1)
    axes.grid(False, axis="x")
    found = standing(table["ratio"].to_numpy()) | {"median": table["ratio"].median()}
    summary = "geometric mean {geometric_mean:.2f}, median {median:.2f}, worst {worst:.2f}"
    axes.set_title(f"{len(table)} {about}\n{summary.format(**found)}", fontsize="medium")
    axes.margins(x=0.02)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("runs", type=Path, help="the --out of nash_study.py")
    parser.add_argument("file", type=Path)
    given = parser.parse_args()
    fig, panels = figure(1, 2, size=(10, 4.6), sharey=True, width_ratios=(5, 4))
    for axes, (part, about) in zip(panels, PARTS.items(), strict=True):
        draw(axes, pd.read_csv(given.runs / part / TABLE), about)
    log_scale(panels[0], "y")
    panels[0].set_yticks(TICKS)
    panels[0].set_ylabel("nash over the best tuned rule")
    marks = [Line2D([], [], color=c, marker=m, linestyle="") for c, m in OUTCOMES.values()]
    panels[0].legend(marks, list(OUTCOMES), loc="lower right", ncols=3, frameon=False)
    fig.suptitle("Mean response time, or deadlines missed: 5 seeds, with 95% intervals")
    save(fig, given.file)


if __name__ == "__main__":
    main()
