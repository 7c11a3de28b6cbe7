from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conflict_sched.compiled.kernels import entry
from conflict_sched.schedulers.placement.moulding import empty_batch, mould

ORIGINAL_NETWORK = {140: [142.81, 70.40, 46.46, 34.63], 5: [5.01, 3.52, 2.08, 1.68]}


def schedule(times, workers):
    """The cores and the worker of each job that is scheduled."""
    times = np.array(times, float)
    batch = empty_batch(len(times), len(workers), times.shape[1], 1)
    batch.jobs, batch.workers = len(times), len(workers)
    batch.times[:], batch.room[:, 0] = times, workers
    count = entry(mould)(batch)
    return batch.cores[:count].tolist(), batch.worker[:count].tolist()


def ideal(params, cores=4):
    return np.outer(params, 1 / np.arange(1, cores + 1))


def cost(times, cores):
    return max(row[k - 1] for row, k in zip(times, cores, strict=False))


def test_four_jobs_on_three_workers():
    times = ideal([140, 30, 5, 160])
    cores, workers = schedule(times, [4, 4, 4])
    assert (cores, workers, cost(times, cores)) == ([4, 3, 1, 4], [0, 2, 2, 1], 40)


def test_the_original_networks_times_give_the_same_placement():
    times = ideal([140, 30, 5, 160])
    times[0], times[2], times[3, 3] = ORIGINAL_NETWORK[140], ORIGINAL_NETWORK[5], 38.64
    cores, workers = schedule(times, [4, 4, 4])
    assert (cores, workers, cost(times, cores)) == ([4, 3, 1, 4], [0, 2, 2, 1], 38.64)


@pytest.mark.parametrize(
    ("params", "workers", "expected"),
    [
        ([140, 30], [4], ([3, 1], [0, 0])),
        ([140, 30, 5], [2], ([1, 1], [0, 0])),  # the longest prefix, where the original gave up
        ([50, 50], [4], ([2, 2], [0, 0])),  # equal Params stay two jobs
        ([30, 140], [2, 4], ([2, 4], [0, 1])),  # each worker has its own cores
        ([30], [], ([], [])),
    ],
)
def test_worked_cases(params, workers, expected):
    assert schedule(ideal(params), workers) == expected


def test_cores_that_would_slow_a_job_stay_spare():
    assert schedule([[10, 6, 7, 9]], [4]) == ([2], [0])


def bins_needed(cores, size):
    loads = []
    for k in sorted(cores, reverse=True):
        roomy = [i for i, load in enumerate(loads) if load + k <= size]
        if roomy:
            loads[min(roomy, key=loads.__getitem__)] += k
        else:
            loads.append(k)
    return len(loads)


@given(st.lists(st.integers(1, 200), min_size=1, max_size=5), st.integers(1, 3), st.integers(1, 4))
def test_it_finds_the_cost_of_the_exhaustive_search(params, workers, size):
    times = ideal(params, size)
    cores, _ = schedule(times, [size] * workers)
    assert len(cores) == min(len(params), workers * size)
    vectors = product(range(1, size + 1), repeat=len(cores))
    best = min(cost(times, v) for v in vectors if bins_needed(v, size) <= workers)
    assert cost(times, cores) == best


@given(
    st.lists(st.lists(st.floats(0, 100), min_size=5, max_size=5), min_size=1, max_size=8),
    st.lists(st.integers(1, 6), min_size=1, max_size=4),
)
def test_no_worker_is_overfilled_whatever_is_predicted(times, workers):
    cores, chosen = schedule(times, workers)
    assert len(cores) == min(len(times), sum(workers))
    assert (np.bincount(chosen, cores, len(workers)) <= workers).all()
