"""Conflicts against those of real kube-schedulers and Nomad workers. See docs/validation.md."""

from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.workload import from_pandas

FOLDER = Path(__file__).parents[1] / "cases" / "races"


def rejected(run, jobs, seed):
    """Attempts that lost a claim: a pod that was double-booked, or a plan that was rejected."""
    machines = pd.DataFrame({"count": [run.machines], "cpu": run.cpu, "memory": run.memory})
    keys = {"system": run.system, "placement": run.placement, "job_time": run.job_time}
    scenario = {"seed": seed, "schedulers": keys | {"count": run.schedulers}, "commit.lag": run.lag}
    result = conflict_sched.run(scenario, workload=from_pandas(jobs, machines))
    return len(result.attempts.query("accepted < claims"))


@cache
def compared():
    runs, jobs = pd.read_csv(FOLDER / "runs.csv"), pd.read_csv(FOLDER / "jobs.csv", index_col="run")
    means = [
        np.mean([rejected(run, jobs.loc[run.run].reset_index(drop=True), s) for s in range(4)])
        for run in runs.itertuples()
    ]
    return runs.assign(simulated=means)


@pytest.mark.parametrize(
    ("which", "error"),
    [
        ("system == 'kubernetes' and kind == 'steady'", 0.25),
        ("system == 'kubernetes' and kind == 'burst'", 0.25),
        *((f"placement == 'nomad{name}'", 0.35) for name in ("", ":batch", ":spread")),
    ],
)
def test_totals_are_near_the_real_ones(which, error):
    runs = compared().query(which)
    assert runs["rejected"].sum() > 50
    assert runs["simulated"].sum() == pytest.approx(runs["rejected"].sum(), rel=error)
