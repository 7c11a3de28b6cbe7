"""Job for job against the results of Google's Omega simulator (commit b882f26)."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conflict_sched

CASES = Path(__file__).parents[1] / "cases" / "omega"


def cases(*patterns):
    return sorted(path.name for pattern in patterns for path in CASES.glob(pattern))


def replay(name):
    case = json.loads((CASES / name / "case.json").read_text())
    commit = {"architecture": {"omega": "shared", "mesos": "offers"}.get(case["architecture"])}
    if case["architecture"] == "omega":
        commit["detect"] = "fit" if case["conflict_mode"] == "resource-fit" else "sequence"
        commit["accept"] = case["transaction_mode"]
    elif case["architecture"] == "mesos":
        commit["min_offer_cpu"] = case["min_offer_cpu"]
    else:
        commit["architecture"] = "monolithic"
    times = {
        one["name"]: {
            "job_time": one["constant_think_time"],
            "container_time": one["per_task_think_time"],
        }
        for one in case["schedulers"]
    }
    result = conflict_sched.run(
        {
            "seed": case["placement_seed"],
            "workload": {"format": "jobs", "path": CASES / name / "jobs.csv"},
            "cluster": {key: case[key] for key in ("machines", "cpu", "memory")},
            "schedulers": {"sizing": "max", "placement": "omega", "each": times},
            "commit": commit,
            "jobs": {"tasks": "split", "release": "container", "retry": "omega"},
        }
    )
    assert result.audit() == []
    expected = pd.read_csv(CASES / name / "expected_jobs.csv").set_index("job_id")
    return result, result.jobs.set_index("job_id").loc[expected.index], expected


@pytest.mark.parametrize("name", cases("omega_*_fit_*", "omega_s1_seq_*", "mono*", "mesos_*"))
def test_every_job_is_placed_as_google_places_it(name):
    result, jobs, expected = replay(name)
    placed = jobs["placed_time"].where(jobs["status"] == "finished")
    if name == "mesos_s4_heavy":
        # Job 168's second offer is answered before its first. The case has the time of the second
        # answer, where `placed_time` has that of the last container.
        answers = result.attempts.query("job_id == 168")["end_time"]
        assert placed[168] == answers.iloc[0] > answers.iloc[1]
        placed[168] = answers.iloc[1]
    assert jobs["attempts"].tolist() == expected["attempts"].tolist()
    np.testing.assert_allclose(placed, expected["fully_scheduled_time"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(jobs["wait"], expected["queue_wait_first"], rtol=0, atol=1e-6)
    np.testing.assert_allclose(jobs["queue_time"], expected["queue_wait_total"], rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", cases("omega_*_fit_incr_*"))
def test_conflicts_are_counted_as_google_counts_them(name):
    result, _, _ = replay(name)
    totals = json.loads((CASES / name / "expected_totals.json").read_text())["schedulers"]
    for scheduler, expected in totals.items():
        own = result.summary["schedulers"][scheduler]
        fraction = expected["failed_transactions"] / max(expected["successful_transactions"], 1)
        assert own["conflicts"] == expected["failed_task_commits"]
        assert own["conflict_fraction"] == pytest.approx(fraction)


@pytest.mark.parametrize("name", cases("omega_s[248]_seq_*"))
def test_sequence_numbers_agree_until_the_first_conflict(name):
    # After it the two part ways, because Google's numbers have faults that are not copied.
    result, jobs, expected = replay(name)
    early = jobs["placed_time"] < result.conflicts["time"].min()
    assert early.any()
    np.testing.assert_allclose(
        jobs["placed_time"][early], expected["fully_scheduled_time"][early], rtol=0, atol=1e-6
    )
