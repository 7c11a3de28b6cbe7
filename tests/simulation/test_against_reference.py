"""The engine and the plain-Python reference agree on every job, attempt and container."""

import random

import numpy as np
import pytest

from tests.simulation.cells import RESOURCES, draw_case, draw_events, rows
from tests.simulation.reference import Job, Reference

PLACEMENTS = ["first-fit", "best-fit", "worst-fit"]
SIZINGS = ["max", "max", "min", "fraction:0.4", "cap:3", "relative:1.5", "global-cap:0.75"]


def draw(seed):
    chance = random.Random(f"more {seed}")
    pick = chance.choice
    monolithic, refresh = pick([(False, 0.0)] * 3 + [(False, 1.5), (False, 12.0), (True, 0.0)])
    # `global-cap` reads totals, which a stale view updates at a refresh and the reference never.
    case = draw_case(seed, PLACEMENTS, SIZINGS[:-1] if refresh else SIZINGS)
    settings = case.settings
    settings["schedulers.refresh"] = refresh
    settings["commit.architecture"] = "monolithic" if monolithic else "shared"
    settings["commit.service_time"] = 0.0 if monolithic else pick([0.0, 0.0, 0.5, 2.0])
    for key in list(settings):
        if monolithic and ".each." in key and not key.endswith("_time"):
            del settings[key]
    if settings["jobs.tasks"] == "split" and pick([False, True]):
        settings["failures.trace"] = True
        case.events = draw_events(chance, len(case.machines), all_return=True)
    if (settings["jobs.tasks"], settings["jobs.release"]) == ("pull", "container"):
        # If two of a job's containers fall idle together, either may take its last task.
        for one in case.jobs:
            own = [time + 2.0 ** -(4 + task) for task, time in enumerate(one["task_durations"])]
            one.update(task_durations=own, duration=sum(own) / len(own))
    return case


def reference(case):
    names = [name for name in RESOURCES if name in case.machines[0]]
    jobs = [
        Job(
            job_id=number,
            scheduler=int(one["scheduler"][1:]),
            submit_time=one["submit_time"],
            durations=one["task_durations"],
            shape=tuple(one[name] for name in names),
            gang=one["gang"],
        )
        for number, one in enumerate(case.jobs)
    ]
    capacity = [[machine[name] for name in names] for machine in case.machines]
    return Reference(case.settings, jobs, capacity, case.events or ()).run()


def compare(case):
    result, expected = case.run(), reference(case)
    attempts = rows(result.attempts, "end_time", "job_id", "requested", "claims", "accepted")
    assert attempts == sorted(expected.attempts)
    assert rows(result.containers, "start_time", "job_id", "machine", "end_time") == sorted(
        (one.start, job.job_id, one.machine, one.end)
        for job in expected.jobs
        for one in job.containers
    )
    jobs = result.jobs
    assert jobs["status"].tolist() == [job.status for job in expected.jobs]
    assert jobs["attempts"].tolist() == [job.attempts for job in expected.jobs]
    np.testing.assert_array_equal(jobs["finish_time"], [job.finish_time for job in expected.jobs])
    idle = [sum(c.end - c.start - c.worked for c in job.containers) for job in expected.jobs]
    np.testing.assert_allclose(jobs["idle_time"], idle, atol=1e-9)
    rejected = sum(claims - accepted for *_, claims, accepted in expected.attempts)
    assert result.summary["conflicts"] == rejected
    if case.events:
        assert jobs["lost_work"].tolist() == [job.lost_work for job in expected.jobs]
    conflicts = result.conflicts.fillna({"winner": "sNone"})
    columns = ("time", "job_id", "machine", "cause", "winner", "staleness", "would_have_fitted")
    assert rows(conflicts, *columns) == sorted(
        (*one[:4], f"s{one[4]}", *one[5:]) for one in expected.conflicts
    )


@pytest.mark.parametrize("seed", range(200))
def test_a_drawn_case_runs_as_in_the_reference(seed):
    compare(draw(seed))
