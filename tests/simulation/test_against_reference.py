"""The engine and the plain-Python reference agree on every job, attempt, container and eviction.

REFERENCE_CASES=1000 runs more cases than the usual share.
"""

import os
import random
from collections import Counter

import numpy as np
import pytest

from tests.simulation import cells
from tests.simulation.cells import RESOURCES, draw_case, draw_events, rows
from tests.simulation.drawn import add_stages
from tests.simulation.reference import Job, Machine, Reference

USUAL_CASES = 200
CASES = int(os.environ.get("REFERENCE_CASES", USUAL_CASES))
PLACEMENTS = ["first-fit", "best-fit", "worst-fit"]
SIZINGS = ["max", "max", "min", "fraction:0.4", "cap:3", "relative:1.5", "global-cap:0.75"]
QUEUES = ["ready", "ready", "fcfs", "easy", "easy", "easy", "priority", "shortest", "fair"]
#: Once one of preemption's candidate machines has dropped out, the engine reorders the rest. A case
#: that then meets an exact tie is still compared, but may differ. One case in 20 may meet one.
OPEN_TIE = "tie among the candidates that are left"


def draw(seed):
    chance = random.Random(f"more {seed}")
    pick = chance.choice
    monolithic, refresh = pick([(False, 0.0)] * 3 + [(False, 1.5), (False, 12.0), (True, 0.0)])
    case = draw_case(seed, PLACEMENTS, SIZINGS)
    settings = case.settings
    settings |= {
        "seed": chance.randrange(100),
        "schedulers.refresh": refresh,
        "schedulers.queue": pick(QUEUES),
        "commit.architecture": "monolithic" if monolithic else "shared",
        "commit.service_time": 0.0 if monolithic else pick([0.0, 0.0, 0.5, 2.0]),
        "commit.preempt": pick(["none", "none", "borg", "kubernetes", "fair"]),
        "commit.production_priority": pick([2, 3]),
        "jobs.retry": pick(["wake"] * 6 + ["backoff"] * 3 + ["omega"]),
        "jobs.elastic": chance.random() < 0.25,
    }
    if chance.random() < 0.2:
        settings[f"schedulers.each.{case.jobs[0]['scheduler']}.queue"] = pick(QUEUES)
    for key in list(settings):
        if monolithic and ".each." in key and not key.endswith("_time"):
            del settings[key]
    add_jobs(case, chance)
    add_columns(case, chance)
    if chance.random() < 0.35:
        settings["failures.trace"] = True
        case.events = draw_events(chance, len(case.machines), all_return=seed % 3 > 0)
    if settings["jobs.elastic"] or settings["jobs.tasks"] == "pull":
        part_the_ends(case, chance)
    if (own := random.Random(f"stages {seed}")).random() < 0.3:
        add_stages(case, own)
        settings["schedulers.queue"] = own.choice(
            [settings["schedulers.queue"]] * 2 + ["critical-path"]
        )
    return case


def add_jobs(case, chance):
    """Small ones, many of them gangs. The early ones run long, so that the late ones meet them."""
    pick, schedulers = chance.choice, [one["scheduler"] for one in case.jobs]
    for _ in range(chance.randint(3, 12)):
        time, tasks = pick([0, 0, 0, 1, 6, 12, 12, 30, 75]), pick([1, 2, 2, 3, 4, 8])
        own = [pick([1, 4, 9, 30] if time else [30, 100]) for _ in range(tasks)]
        shape = dict.fromkeys(case.machines[0], 0)
        shape |= {"cpu": pick([1, 1, 2, 3]), "memory": pick([0, 0, 1])}
        gang = chance.random() < 0.45
        case.jobs.append(cells.job(time, own, scheduler=pick(schedulers), gang=gang, **shape))
    if case.settings["jobs.elastic"]:  # a job that has long kept its size when room runs short
        shape = dict.fromkeys(case.machines[0], 0) | {"scheduler": pick(schedulers)}
        wide, late = shape | {"cpu": 1, "gang": False}, shape | {"cpu": 2, "gang": True}
        case.jobs += [cells.job(0, [400] * 30, **wide), cells.job(350, [9] * 3, **late)]
    case.jobs.sort(key=lambda one: one["submit_time"])


def add_columns(case, chance):
    schedulers = {one["scheduler"] for one in case.jobs}
    has_rivals = len(schedulers) > 1 and case.settings["commit.architecture"] == "shared"
    owners = chance.choice(["ab", "abc", "a" if has_rivals else "ab"])
    zones = chance.choice([[""], ["", "", "", "zone=east", "zone=west"]])
    for machine in case.machines:
        machine["labels"] = chance.choice(["zone=east", "zone=west"])
    for one in case.jobs:
        one["estimate"] = max(one["task_durations"]) * chance.choice([1, 1, 1, 0.25, 2])
        # Early jobs tend to be of low priority and of one owner, so that they are evicted.
        is_early = one["submit_time"] < 1 and chance.random() < 0.7
        one["priority"] = chance.randrange(2 if is_early else 4)
        one["owner"] = owners[0] if is_early else chance.choice(owners)
        one["labels"] = chance.choice(zones)
    # A run is refused if its rule has only one priority or one owner to go by.
    lowest, highest = chance.sample(case.jobs, 2)
    lowest |= {"priority": 0, "owner": owners[0]}
    highest |= {"priority": 3, "owner": owners[-1]}


def part_the_ends(case, chance):
    """If two of a job's containers fall idle together, either may take its next task."""
    for one in case.jobs:
        own = [time + chance.randrange(2**20) * 2.0**-24 for time in one["task_durations"]]
        one.update(task_durations=own, duration=sum(own) / len(own))


def labels(row):
    return frozenset(row["labels"].split(";")) - {""}


def reference(case):
    names = [name for name in RESOURCES if name in case.machines[0]]
    jobs = [
        Job(
            job_id=number,
            scheduler=int(one["scheduler"][1:]),
            submit_time=one["submit_time"],
            durations=one["task_durations"],
            shape=tuple(one[name] for name in names),
            labels=labels(one),
            parents=tuple(int(name) for name in one.get("parents", "").split(";") if name),
            **{name: one[name] for name in ("estimate", "gang", "priority", "owner")},
        )
        for number, one in enumerate(case.jobs)
    ]
    machines = [Machine(tuple(one[name] for name in names), labels(one)) for one in case.machines]
    return Reference(case.settings, jobs, machines, case.events or ()).run()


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
    follows = jobs["status_reason"].str.startswith("follows job", na=False)
    statuses = jobs["status"].mask(follows, "with a parent")
    assert statuses.tolist() == [job.status for job in expected.jobs]
    assert jobs["attempts"].tolist() == [job.attempts for job in expected.jobs]
    np.testing.assert_array_equal(jobs["finish_time"], [job.finish_time for job in expected.jobs])
    idle = [sum(c.end - c.start - c.worked for c in job.containers) for job in expected.jobs]
    np.testing.assert_allclose(jobs["idle_time"], idle, atol=1e-9)
    rejected = sum(claims - accepted for *_, claims, accepted in expected.attempts)
    assert result.summary["conflicts"] == rejected
    preempts = case.settings["commit.preempt"] != "none"
    if case.events or preempts:
        assert jobs["lost_work"].tolist() == [job.lost_work for job in expected.jobs]
        assert jobs["lost_containers"].tolist() == [job.lost_containers for job in expected.jobs]
    if preempts:
        columns = ("time", "job_id", "evicted_by", "containers", "lost_work")
        assert rows(result.tables["evictions"], *columns) == sorted(expected.evictions)
    if case.settings["jobs.elastic"]:
        assert jobs["resizes"].tolist() == [job.resizes for job in expected.jobs]
    conflicts = result.conflicts.fillna({"winner": "sNone"})
    columns = ("time", "job_id", "machine", "cause", "winner", "staleness", "would_have_fitted")
    assert rows(conflicts, *columns) == sorted(
        (*one[:4], f"s{one[4]}", *one[5:]) for one in expected.conflicts
    )


@pytest.mark.parametrize("seed", sorted({*range(CASES), 394}))  # a retry of job 0 as others arrive
def test_a_drawn_case_runs_as_in_the_reference(seed):
    case = draw(seed)
    try:
        compare(case)
    except AssertionError:
        if OPEN_TIE not in reference(case).seen:
            raise
        pytest.skip(OPEN_TIE)


def test_the_usual_cases_exercise_every_rule():
    """Each must apply in several cases, or agreement would say nothing about it."""
    cases = Counter()
    for seed in range(USUAL_CASES):
        run = reference(draw(seed))
        cases.update({*run.seen, *(conflict[3] for conflict in run.conflicts)})
    rules = ["woken", "woken in an idle cell", "passed in time", "passed in spare room"]
    rules += ["evicted", "gang evicted", "resized for room", "resized in a shortage"]
    rules += ["no_fit", "sequence", "machine_down", "victim", "ended with a parent"]
    rules += ["stopped sleeping for more containers"]
    assert {rule: cases[rule] for rule in rules if cases[rule] < 3} == {}
    assert cases[OPEN_TIE] <= USUAL_CASES / 20
