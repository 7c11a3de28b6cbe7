"""Policies of a user's own on google-as-recorded, beside the built-in ones that they copy.

python benchmarks/own_policies.py [FOLDER_OF_THE_GOOGLE_TRACE]

Times are CPU seconds of a warm run with every table built, the least of several.
"""

import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
from suite import least, ratio, run

import conflict_sched
from conflict_sched import jit


def half_of_free(job, view):
    """`free:0.5`, which also has nothing to count for a job of one task."""
    return 1 if job.tasks == 1 else view.slots.sum() / 2


def half_of_free_always(job, view):
    return view.slots.sum() / 2


def first_fit(job, containers, view):
    chosen = np.empty(containers, np.int64)
    count, machine = 0, view.next_with_room(0)
    while machine >= 0 and count < containers:
        taken = 1 if count + 1 == containers else min(view.slots[machine], containers - count)
        chosen[count : count + taken] = machine
        count, machine = count + taken, view.next_with_room(machine + 1)
    return chosen[:count]


def first_fit_by_slots(job, containers, view):
    chosen = []
    for machine, slots in enumerate(view.slots):
        for _ in range(slots):
            chosen.append(machine)
            if len(chosen) == containers:
                return chosen
    return chosen


FREE = {"sizing": "free:0.5"}
FIRST = {"sizing": "max", "placement": "first-fit"}
#: What it is, its policies, and those of its twin.
PAIRS = [
    ("A `jit` sizing", {"sizing": jit(half_of_free)}, FREE),
    ("A `jit` placement", FIRST | {"placement": jit(first_fit)}, FIRST),
    ("Both", {"sizing": jit(half_of_free), "placement": jit(first_fit)}, FIRST | FREE),
    ("That sizing in plain Python", {"sizing": half_of_free}, FREE),
    (
        "A `jit` sizing that adds up `slots` for every job",
        {"sizing": jit(half_of_free_always)},
        FREE,
    ),
    ("The same in plain Python", {"sizing": half_of_free_always}, FREE),
    ("A `jit` placement that scans `slots`", FIRST | {"placement": jit(first_fit_by_slots)}, FIRST),
]


def rows(trace) -> Iterator[tuple[str, ...]]:
    workload = conflict_sched.workload.load(trace, format="google-2011")
    for what, own, twin in PAIRS:
        runs = [
            partial(run, "google-as-recorded", {"schedulers": one}, workload) for one in (own, twin)
        ]
        if not runs[0]().containers.equals(runs[1]().containers):
            raise AssertionError(f"{what} does not decide as its twin does.")
        ours, built_in = least(*runs, repeats=9)
        names = " with ".join(f"`{name}`" for name in twin.values() if name != "max")
        yield ratio(what, ours, names, built_in)


if __name__ == "__main__":
    for row in rows([*sys.argv, None][1]):
        print("|", " | ".join(row), "|", flush=True)
