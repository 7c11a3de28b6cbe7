"""Set `live` with 4 schedulers beside `local`, at the decision times that `live` measured.

    python benchmarks/live_against_local.py

A line through each live run's decisions gives `local` its job_time and container_time. A last run
has no decision time and no waiting for arrivals, to show how fast the cell can commit. The script
fails if a live run has no conflicts, fails the audit or does not replay.
"""

import sys

import numpy as np
import pandas as pd
from scipy.optimize import nnls

import conflict_sched

SCENARIO = {
    "workload.jobs": 2000,
    "workload.machines": 4000,
    "workload.load_scale": 10.0,
    "cluster.background": 0.6,
    "schedulers.count": 4,
    "schedulers.job_time": 0.1,
    "schedulers.container_time": 0.02,
    "live.speed": 500.0,
}
FLAT_OUT = {
    "workload.jobs": 10_000,
    "workload.load_scale": 1e4,
    "workload.machines": 12_500,
    "schedulers.sizing": "cap:32",
    "schedulers.job_time": 0.0,
    "schedulers.container_time": 0.0,
}
SEEDS = (0, 1)


def race(overrides):
    result = conflict_sched.run(None, overrides | {"run.engine": "live"})
    conflict_sched.replay(result)
    if faults := result.audit():
        sys.exit("\n".join(faults))
    return result


def commits_per_second(result):
    return (result.attempts["claims"] > 0).sum() / result.summary["wall_seconds"]


def decision_times(attempts):
    terms = np.c_[np.ones(len(attempts)), attempts["requested"]]
    return nnls(terms, attempts["decided_time"] - attempts["start_time"])[0].tolist()


def side_by_side(sizing, seed):
    overrides = SCENARIO | {"schedulers.sizing": sizing, "seed": seed}
    live = race(overrides)
    job_time, container_time = decision_times(live.attempts)
    measured = {"schedulers.job_time": job_time, "schedulers.container_time": container_time}
    local = conflict_sched.run(None, overrides | measured)
    row = {"sizing": sizing, "seed": seed, "job_time": job_time, "container_time": container_time}
    row["commits/s"] = commits_per_second(live)
    for label, field in (
        ("conflicts", "conflict_fraction"),
        ("response", "mean_response_time"),
        ("unfinished", "unfinished_jobs"),
    ):
        row |= {f"live {label}": live.summary[field], f"local {label}": local.summary[field]}
    return row


def main():
    table = pd.DataFrame(side_by_side(sizing, seed) for sizing in ("max", "nash") for seed in SEEDS)
    print(table.to_string(index=False, float_format="{:.4g}".format))
    print(f"Flat out: {commits_per_second(race(SCENARIO | FLAT_OUT)):,.0f} commits a second")
    return (table["live conflicts"] == 0).any()


if __name__ == "__main__":
    sys.exit(int(main()))
