"""Measure the conflict model against the commit layer, and draw the calibration plot.

python benchmarks/nash_conflicts.py FOLDER_OF_THE_TRACE --plot docs/figures/calibration.png
"""

import argparse

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched.game import Player, StageGame, expected_conflicts
from conflict_sched.plotting import figure, log_scale
from conflict_sched.workload import from_pandas

ROUNDS, SEEDS = 1000, 10
UNEVEN = [(4, 8), (8, 4), (6, 12)] * 60
#: Machines, and each scheduler's request with its shape.
CASES = {
    "2,000 x 1; 10 x 100": ([(1, 1)] * 2000, [(100, (1, 1))] * 10),
    "500 x 4; 300, 200, 500": ([(4, 4)] * 500, [(k, (1, 1)) for k in (300, 200, 500)]),
    "300 x 1, 200 x 2, 50 x 8; 4 x 150": (
        [(1, 1)] * 300 + [(2, 2)] * 200 + [(8, 8)] * 50,
        [(150, (1, 1))] * 4,
    ),
    "12 x 60; 430, 290": ([(60, 60)] * 12, [(430, (1, 1)), (290, (1, 1))]),
    "Two shapes": (UNEVEN, [(150, (3, 1)), (200, (1, 2))]),
    "Three shapes": (UNEVEN, [(80, (3, 1)), (80, (1, 4)), (200, (1, 2))]),
}


def last_to_commit(name, machines, requests):
    """The claims that the last scheduler loses when all plan on the empty cell at once."""
    jobs = pd.DataFrame(
        (10_000 * turn, f"s{index}", k, *shape)
        for turn in range(ROUNDS)
        for index, (k, shape) in enumerate(requests)
    ).set_axis(["submit_time", "scheduler", "tasks", "cpu", "memory"], axis=1)
    cell = pd.DataFrame(machines, columns=["cpu", "memory"])
    workload = from_pandas(jobs.assign(job_id=jobs.index, duration=1), cell)
    scenario = {"schedulers": {"sizing": "max", "container_time": 0}}
    first = conflict_sched.run(scenario, workload=workload).attempts.groupby("job_id").first()
    lost = (first["claims"] - first["accepted"]).iloc[len(requests) - 1 :: len(requests)]
    sizes, shapes = zip(*requests, strict=True)
    exact = ""
    if set(shapes) == {(1, 1)}:
        shares = expected_conflicts(cell["cpu"], sizes, draw="machines", by_scheduler=True)
        exact = f"{shares[-1]:.2f}"
    game = StageGame(machines, [Player(k, 1, shape, container_time=0) for k, shape in requests])
    simulated = f"{lost.mean():.2f} ± {1.96 * lost.sem():.2f}"
    return name, simulated, exact, f"{game.conflicts(sizes)[-1]:.2f}"


def calibration(trace):
    runs = [
        conflict_sched.run("google-contended", {"workload.path": trace, "seed": seed}).attempts
        for seed in range(SEEDS)
    ]
    attempts = pd.concat(runs, keys=range(SEEDS)).eval("conflicts = claims - accepted")
    pairs = attempts[["predicted_conflicts", "conflicts"]]
    decades = np.log10(pairs["predicted_conflicts"].clip(lower=1e-3))
    bins, totals = pairs.groupby(np.floor(3 * decades)), pairs.groupby(level=0).sum()
    means, errors = bins.mean(), 1.96 * bins["conflicts"].sem()
    fig, (left, right) = figure(columns=2)
    left.errorbar(*means.to_numpy().T, errors, fmt="o")
    left.set(title="Attempts, grouped by prediction (95% intervals)")
    log_scale(left, "x")
    log_scale(left, "y")
    right.plot(*totals.to_numpy().T, "o")
    top = 1.1 * totals.max(axis=None)
    right.fill_between([0, top], [0, top / 1.15], [0, top / 0.85], color="0.9")
    right.set(title="Whole runs (band: within 15%)", xlim=(0, top), ylim=(0, top))
    for axes in (left, right):
        axes.axline((1, 1), (10, 10), color="0.4", linewidth=1)
        axes.set(xlabel="Predicted conflicts (claims)", ylabel="Simulated conflicts (claims)")
    fig.suptitle(f"nash on the Google 2011 trace, contended cell, {SEEDS} seeds")
    return fig


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("trace")
    parser.add_argument("--plot", required=True)
    arguments = parser.parse_args()
    header = ("Free slots; requests", "Commit layer", "Exact", "Stage game")
    rows = [last_to_commit(name, *case) for name, case in CASES.items()]
    print(pd.DataFrame(rows, columns=header).to_string(index=False))
    calibration(arguments.trace).savefig(arguments.plot)


if __name__ == "__main__":
    main()
