"""Print the tables of docs/game.md that set `nash` against fixed sizing rules.

    python benchmarks/nash_study.py FOLDER_OF_THE_TRACE --out runs/nash [STUDY...]

The trace is parts 0 to 13 of Google's 2011 trace. Runs are kept in `--out`, so a second call only
reads them. Those with `nash` have a subfolder of their own: delete it after changing the model.
"""

import argparse
from itertools import product
from pathlib import Path

import numpy as np

from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import interval

RULES = [
    "max",
    "fraction:0.5",
    "global-cap:0.6",
    "relative:4",
    *(f"cap:{32 << i}" for i in range(7)),
]
CELLS = list(product((0.25, 0.35, 0.5, 1.0), (0.005, 0.1)))
PULL = {"jobs.tasks": "pull", "jobs.release": "container"}
WINDOWS = {
    "0 to 10": {"workload.end": 36000.0},
    "5 to 15": {"workload.start": 18000.0, "workload.end": 54000.0},
    "10 to 19.5": {"workload.start": 36000.0},
}


def contended(trace):
    return {
        "workload": {"format": "google-2011", "path": str(Path(trace).resolve())},
        "cluster": {"share": 0.25, "background": 0.6},
        "schedulers": {"count": 8, "job_time": 0.1, "container_time": 0.1},
    }


class Study:
    def __init__(self, trace, out, seeds, workers):
        self.seeds = range(seeds)
        self.rules, self.nash = (
            Runner(contended(trace), out=Path(out, name), workers=workers)
            for name in ("rules", "nash")
        )

    def summaries(self, sizing, change):
        runner = self.nash if sizing == "nash" else self.rules
        runs = [change | {"schedulers.sizing": sizing, "seed": seed} for seed in self.seeds]
        summaries = runner.summaries(runs, report=lambda done: None)
        # A mean over fewer jobs could not be compared with the others.
        assert all(summary["finished_jobs"] == summary["jobs"] for summary in summaries)
        return summaries

    def means(self, sizing, change):
        return np.array([s["mean_response_time"] for s in self.summaries(sizing, change)])

    def against_best(self, change, only_nash=None):
        """The cells of a row. No fixed rule reads estimates, so `only_nash` can spoil them."""
        means = {rule: self.means(rule, change) for rule in RULES}
        # The best cap lies in a narrow valley, which powers of two alone would step over.
        for steps in (4, 16):
            caps = [rule for rule in means if rule.startswith("cap:")]
            middle = int(min(caps, key=lambda rule: means[rule].mean()).removeprefix("cap:"))
            near = (f"cap:{round(middle * 2 ** (step / steps))}" for step in range(-3, 4))
            means |= {rule: self.means(rule, change) for rule in near}
        best = min(means, key=lambda rule: means[rule].mean())
        nash = self.means("nash", change | (only_nash or {}))
        figures = (f"{values.mean():,.0f}" for values in (means["max"], means[best], nash))
        return f"`{best}`", *figures, paired(nash, means[best])


def paired(values, baseline):
    mean, low, high = 100 * np.array(interval(values - baseline)) / baseline.mean()
    return f"{mean:+.1f}% ({low:+.1f} to {high:+.1f})"


def cell(share, container_time):
    return {"cluster.share": share, "schedulers.container_time": container_time}


def table(header, rows):
    print("\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(map(str, row)) + " |", flush=True)


AGAINST = ("Best rule", "`max`", "Best", "`nash`", "`nash` against best")


def cells(study, change=None, only_nash=None):
    rows = ((*c, *study.against_best(cell(*c) | (change or {}), only_nash)) for c in CELLS)
    table(("`share`", "`container_time`", *AGAINST), rows)


def hours(study):
    rows = (
        (name, share, *study.against_best(window | cell(share, 0.1)))
        for (name, window), share in product(WINDOWS.items(), (0.25, 0.35))
    )
    table(("Hours", "`share`", *AGAINST), rows)


def deviation(study):
    def own(change):
        runs = study.summaries("nash", change)
        return np.array([run["schedulers"]["s7"]["mean_response_time"] for run in runs])

    loyal = own({})
    means = {rule: own({"schedulers.each.s7.sizing": rule}) for rule in RULES}
    rows = [(f"`{rule}`", f"{m.mean():,.0f}", paired(m, loyal)) for rule, m in means.items()]
    table(
        ("The eighth plays", "Its mean", "Change"), [("`nash`", f"{loyal.mean():,.0f}", ""), *rows]
    )


def games(study):
    def row(share, container_time):
        runs = study.summaries("nash", cell(share, container_time))
        fields = ("games", "settled_games", "game_cycles", "conflicts", "predicted_conflicts")
        totals = [sum(run[field] for run in runs) for field in fields]
        ratios = [run["predicted_conflicts"] / max(run["conflicts"], 1) for run in runs]
        spread = f"{totals[4] / totals[3]:.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        return share, container_time, *(f"{total:,.0f}" for total in totals[:4]), spread

    header = ("Games", "Settled", "Cycles", "Conflicts", "Predicted over simulated")
    table(("`share`", "`container_time`", *header), (row(*c) for c in CELLS))


STUDIES = {
    "cells": cells,
    "pull": lambda study: cells(study, PULL),
    "estimates": lambda study: cells(study, only_nash={"workload.estimate_error": 2.0}),
    "hours": hours,
    "deviation": deviation,
    "games": games,
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace")
    parser.add_argument("studies", nargs="*", help=f"Of {', '.join(STUDIES)}. Default: all.")
    parser.add_argument("--out", required=True)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--workers", type=int)
    arguments = parser.parse_intermixed_args()
    if unknown := set(arguments.studies) - set(STUDIES):
        parser.error(f"unknown studies: {', '.join(sorted(unknown))}")
    study = Study(arguments.trace, arguments.out, arguments.seeds, arguments.workers)
    for name in arguments.studies or STUDIES:
        print(f"\n{name}")
        STUDIES[name](study)


if __name__ == "__main__":
    main()
