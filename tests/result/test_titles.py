"""A title names the policies that decided, and the part of the workload that was kept."""

import pandas as pd
import pytest

import conflict_sched
from conflict_sched.result.titles import title

MAX = {"schedulers.sizing": "max"}
TWO = MAX | {"schedulers.count": 2, "schedulers.each.s0.sizing": "min"}


class One:
    def size(self, job, view):
        return 1


@pytest.mark.parametrize(
    ("columns", "keys", "expected"),
    [
        ({}, MAX, "log: max sizing, random placement"),
        ({}, MAX | {"schedulers.queue": "fcfs"}, "log: fcfs queue, max sizing, random placement"),
        ({}, TWO, "log: min and max sizing, random placement"),
        ({}, TWO | {"schedulers.each.s1.sizing": "min"}, "log: min sizing, random placement"),
        ({"gang": True}, {"schedulers.queue": "easy"}, "log: easy queue, random placement"),
        ({"tasks": 1}, {}, "log: ready queue, random placement"),
        ({"tasks": [1, 2], "gang": [False, True]}, {}, "log: ready queue, random placement"),
        ({"tasks": 1, "cpu_min": 1, "cpu_max": 2}, MAX, "log: max sizing, random placement"),
        ({}, {"commit.architecture": "sparrow"}, "log: sparrow, late binding"),
        ({}, MAX | {"commit.architecture": "offers"}, "log: offers, max sizing, random placement"),
        (
            {},
            MAX | {"workload.end": 60, "workload.sample": 0.5},
            "log, window from 0 s to 60 s, sample of 0.5: max sizing, random placement",
        ),
    ],
)
def test_title(columns, keys, expected):
    assert title([run(columns, keys)]) == expected


def test_a_policy_of_the_users_own_is_asked_about_single_tasks_too():
    assert "One sizing" in title([run({"tasks": 1}, {"schedulers.sizing": One()})])


def run(columns, keys):
    jobs = {"job_id": [1, 2], "submit_time": 0, "tasks": 2, "duration": 5, "cpu": 1, "memory": 1}
    machines = pd.DataFrame({"count": [4], "cpu": [4], "memory": [4]})
    log = conflict_sched.workload.from_pandas(pd.DataFrame(jobs | columns), machines, name="log")
    return conflict_sched.run(None, keys, workload=log)
