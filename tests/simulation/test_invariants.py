"""What holds for every architecture, policy and setting, on drawn cases."""

import random

import numpy as np
import pandas as pd
import pytest

from tests.simulation.cells import ARCHITECTURES, RESOURCES, draw_case, draw_events

FAILURES = ["none", "trace", "rate"]
PLACEMENTS = ["random", "first-fit", "best-fit", "worst-fit", "omega"]
SIZINGS = ["max", "max", "min", "fraction:0.4", "cap:3", "global-cap:0.75", "nash", "best-response"]
# The keys that each architecture refuses.
REFUSED = {
    "monolithic": ("refresh", "service_time"),
    "offers": ("refresh", "service_time", "detect"),
    "apollo": ("service_time", "detect", "accept", "retry"),
}


def draw_everything(architecture, failures, seed):
    name = f"{architecture} {failures} {seed}"
    case, draw = draw_case(name, PLACEMENTS, SIZINGS), random.Random(f"more {name}")
    choices = {
        "seed": range(100),
        "cluster.background": [0.0, 0.0, 0.0, 0.25],
        "schedulers.refresh": [0.0, 0.0, 0.5, 7.0, 100.0],
        "commit.architecture": [architecture],
        "commit.service_time": [0.0, 0.0, 0.5, 4.0],
        "commit.offer_interval": [1.0, 1.0, 0.25, 5.0, 70.0],
        "commit.offer_time": [0.0, 0.5, 3.0],
        "commit.min_offer_cpu": [0.0, 0.0, 3.0, 100.0],
        "commit.jobs_per_offer": [None, 1, 2],
        "commit.duplicate_after": [0.0, 1.0, 10.0],
    }
    if failures == "rate":
        longest = max(max(job["task_durations"]) for job in case.jobs)
        choices["failures.rate"] = [86_400 / (times * max(longest, 2)) for times in (5, 20)]
        choices["failures.downtime"] = [0.001, 1.0, 10.0]
    elif failures == "trace":
        choices["failures.trace"] = [True]
        case.events = draw_events(draw, len(case.machines), all_return=draw.random() < 0.7)
    settings = case.settings | {key: draw.choice(values) for key, values in choices.items()}
    case.settings = {key: value for key, value in settings.items() if allowed(architecture, key)}
    if architecture == "apollo":
        case.jobs = [job | {"gang": job["gang"] and job["tasks"] == 1} for job in case.jobs]
    return case


def allowed(architecture, key):
    if architecture == "monolithic" and ".each." in key:
        return key.endswith("_time")
    return key.rpartition(".")[2] not in REFUSED.get(architecture, ())


def fits_somewhere(job, machines):
    slots = np.full(len(machines), job["tasks"])
    for name in RESOURCES:
        if job.get(name):
            slots = np.minimum(slots, machines[name].to_numpy() // job[name])
    return slots.sum() >= (job["tasks"] if job["gang"] else 1)


def check_statuses(case, result):
    machines, settings = result.machines, case.settings
    last = {machine: up for _, machine, up in case.events or ()}
    lasting = machines[[last.get(machine, True) for machine in machines["machine"]]]
    for job, status in zip(case.jobs, result.jobs["status"], strict=True):
        if not fits_somewhere(job, machines):
            assert status == "unschedulable"
        elif settings.get("jobs.retry") != "omega":
            # The result does not say which machines a partition has, so the worst is assumed.
            sure = fits_somewhere(job, lasting)
            if settings["commit.architecture"] == "partitioned":
                each = (fits_somewhere(job, machines[i : i + 1]) for i in range(len(machines)))
                sure = len(lasting) == len(machines) and all(each)
            assert status == "finished" if sure else status in ("finished", "unschedulable")


def check_work_is_conserved(result):
    jobs, containers = result.jobs.query("status == 'finished'"), result.containers
    held = (containers["end_time"] - containers["start_time"]).groupby(containers["job_id"]).sum()
    spent = jobs["tasks"] * jobs["duration"] + jobs["idle_time"] + jobs.get("lost_work", 0)
    np.testing.assert_allclose(held[jobs["job_id"]], spent, rtol=1e-9, atol=1e-6)


def check_conflicts(case, result):
    architecture, causes = case.settings["commit.architecture"], set(result.conflicts["cause"])
    if architecture in ("monolithic", "apollo"):
        assert result.summary["conflicts"] == 0
    elif architecture != "shared":
        assert causes <= {"machine_down"}
    rivalry = result.conflicts.query("cause != 'machine_down'")
    assert rivalry["winner"].notna().all()
    assert (rivalry["winner"] != rivalry["scheduler"]).all()


def check(case):
    result = case.run()
    faults = result.audit()
    assert not faults, faults
    check_statuses(case, result)
    check_work_is_conserved(result)
    check_conflicts(case, result)
    return result


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("failures", FAILURES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_job_that_fits_finishes_and_no_work_is_made_or_lost(architecture, failures, seed):
    check(draw_everything(architecture, failures, seed))


@pytest.mark.parametrize("failures", FAILURES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_same_seed_gives_the_same_tables(architecture, failures):
    case = draw_everything(architecture, failures, 0)
    first, second = case.run(), case.run()
    assert first.summary == second.summary
    for name, table in first.tables.items():
        pd.testing.assert_frame_equal(table, second.tables[name], check_exact=True)
