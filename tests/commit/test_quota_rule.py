"""The quota rule alone. Each call offers a list of jobs to a list of workers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conflict_sched.commit.quota import accounts as quota
from conflict_sched.commit.quota.accounts import CPU, JOBS, MEMORY

A, B = 0, 1


class Calls:
    """`jobs` has the owner, CPU, memory and seconds of each job, by name."""

    def __init__(self, jobs, limits=(), shares=(), job_share=0.5):
        self.jobs, self.used = jobs, 0
        limit, share = np.full((2, 2, 3), np.inf)
        share[:, JOBS] = job_share
        for table, entries in ((limit, limits), (share, shares)):
            for measure, values in dict(entries).items():
                table[:, measure] = values
        self.book = quota.empty_book(limit, share, np.zeros(100))

    def __call__(self, names, workers):
        book, waiting, granted = self.book, dict(enumerate(names, self.used)), []
        self.used += len(names)
        for job, name in waiting.items():
            book.owner[job], *request = self.jobs[name]
            quota.arrive(book, job, *request)
        for cpu, memory in workers:
            for job, name in waiting.items():
                fits = self.jobs[name][1] <= cpu and self.jobs[name][2] <= memory
                if quota.judge(book, job) == quota.PASSES and fits:
                    quota.grant(book, job)
                    granted.append(waiting.pop(job))
                    break
        for job in waiting:
            quota.withdraw(book, job)
        return granted


BOTH = ["J1", "J2"]
BY_CPU = {"J1": (A, 2, 0, 1000), "J2": (B, 3, 0, 900)}


def test_absolute_cpu_hours():
    call = Calls(BY_CPU, limits={CPU: 100})
    assert call(BOTH, [(3, 0)]) == ["J1"]
    assert call(BOTH, [(3, 0)]) == ["J2"]


def test_absolute_memory_hours():
    call = Calls({"J1": (A, 0, 2048, 1000), "J2": (B, 0, 3096, 900)}, limits={MEMORY: 1500})
    assert call(BOTH, [(0, 2048), (0, 3096)]) == BOTH
    assert call(BOTH, [(0, 3096)]) == ["J1"]
    assert call(["J2"], [(0, 3096)]) == []


@pytest.mark.parametrize("measure", [CPU, MEMORY])
def test_relative_quotas_end_in_deadlock_until_the_period_does(measure):
    call = Calls({"J1": (A, 2, 2, 1000), "J2": (B, 3, 3, 900)}, shares={measure: [0.2, 0.8]})
    assert call(BOTH, [(2, 2), (3, 3)]) == BOTH
    assert call(BOTH, [(3, 3)]) == ["J2"]
    assert call(BOTH, [(3, 3)]) == []
    quota.reset(call.book)
    assert call(BOTH, [(3, 3)]) == ["J1"]


def test_a_job_larger_than_the_quota():
    call = Calls({"J": (A, 4, 0, 10_000)}, limits={CPU: 2}, job_share=1)
    assert call(["J"], [(4, 0)]) == []


@pytest.mark.parametrize(("hours", "limit", "granted"), [(0.9, 0.5, 0), (0.1, 0.3, 3), (1.9, 2, 1)])
def test_hours_are_real_numbers(hours, limit, granted):
    call = Calls({"J": (A, 1, 0, hours * 3600)}, limits={CPU: limit}, job_share=1)
    assert len(call(["J"] * 5, [(1, 0)] * 5)) == granted


def by_definition(calls, jobs, limit, share):
    """The rule as it is stated, with nothing kept up to date in passing."""
    spent, answers = {}, []
    for names, workers in calls:
        remaining, granted = list(names), []
        for _ in range(workers):
            contended = set(spent) <= {jobs[name][0] for name in remaining}
            for name in remaining:
                owner, cpu, memory, seconds = jobs[name]
                charge = np.array([1, cpu * seconds / 3600, memory * seconds / 3600])
                own = spent.setdefault(owner, np.zeros(3))
                everyone = np.array(list(spent.values()))
                free = (everyone == 0).any(axis=0) | (not contended)
                within = free | (own <= share[owner] * everyone.sum(axis=0))
                if within.all() and (own + charge <= limit[owner]).all():
                    own += charge
                    remaining.remove(name)
                    granted.append(name)
                    break
        answers.append(granted)
    return answers


def pairs(*values):
    return st.tuples(st.sampled_from(values), st.sampled_from(values))


@given(
    st.lists(
        st.tuples(st.lists(st.sampled_from("abcd"), max_size=6), st.integers(0, 4)), max_size=8
    ),
    st.dictionaries(st.sampled_from([CPU, MEMORY]), pairs(1, 4, 9)),
    st.dictionaries(st.sampled_from([JOBS, CPU, MEMORY]), pairs(0, 0.25, 0.5, 0.75, 1)),
)
def test_the_running_counts_agree_with_the_definition(calls, limits, shares):
    jobs = {"a": (A, 1, 0, 3600), "b": (A, 2, 1, 3600), "c": (B, 0, 2, 3600), "d": (B, 3, 1, 1800)}
    call = Calls(jobs, limits, shares, job_share=1)
    share = np.minimum(call.book.share, 1)
    expected = by_definition(calls, jobs, call.book.limit, share)
    assert [call(names, [(9, 9)] * workers) for names, workers in calls] == expected
