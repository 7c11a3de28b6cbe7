"""Expected conflicts, against known values, enumeration and the real commit layer."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched import InputError
from conflict_sched.game import Player, StageGame, expected_conflicts
from conflict_sched.workload import from_pandas

MIXED = [1] * 300 + [2] * 200 + [8] * 50
KNOWN = [
    ([1] * 2000, [100] * 10, 197.474),
    ([4] * 500, [300, 200, 500], 20.993),
    (MIXED, [150] * 4, 52.391),
]


@pytest.mark.parametrize(("free", "requests", "expected"), KNOWN)
def test_known_values(free, requests, expected):
    assert expected_conflicts(free, requests) == pytest.approx(expected, abs=5e-4)


@pytest.mark.parametrize("draw", ["slots", "machines"])
def test_one_slot_a_machine_has_a_closed_form(draw):
    slots, requests = 700, np.array([3, 250, 90, 699])
    expected = requests.sum() - slots + slots * np.prod(1 - requests / slots)
    assert expected_conflicts([1] * slots, requests, draw=draw) == pytest.approx(expected)


def plans(free, containers, draw):
    """Every plan, as containers by machine, with its chance."""
    if draw == "slots":
        slots = np.repeat(np.arange(len(free)), free)
        drawn = [
            tuple(np.bincount(c, minlength=len(free))) for c in combinations(slots, containers)
        ]
        return {plan: count / len(drawn) for plan, count in Counter(drawn).items()}
    chances = {(0,) * len(free): 1.0}
    for _ in range(containers):
        before, chances = chances, Counter()
        for plan, chance in before.items():
            room = np.flatnonzero(np.less(plan, free))
            for machine in room:
                chances[tuple(plan + np.eye(len(free), dtype=int)[machine])] += chance / len(room)
    return chances


@settings(max_examples=20)
@given(
    st.lists(st.integers(1, 4), min_size=1, max_size=3),
    st.lists(st.integers(1, 6), min_size=2, max_size=3),
    st.sampled_from(["slots", "machines"]),
)
def test_each_schedulers_share_equals_enumeration(free, requests, draw):
    expected = np.zeros(len(requests))
    for outcome in product(*(plans(free, min(k, sum(free)), draw).items() for k in requests)):
        claims, chances = zip(*outcome, strict=True)
        excess = np.maximum(np.cumsum(claims, axis=0) - free, 0).sum(axis=1)
        expected += np.prod(chances) * np.diff(excess, prepend=0)
    shares = expected_conflicts(free, requests, draw=draw, by_scheduler=True)
    assert shares == pytest.approx(expected, abs=1e-6)


def committed_losses(machines, requests, shapes, rounds):
    """Each scheduler's rejected claims, in rounds where all plan on the empty cell at once."""
    jobs = pd.DataFrame(
        {
            "submit_time": 10_000 * turn,
            "scheduler": f"s{index}",
            "tasks": k,
            "cpu": cpu,
            "memory": memory,
        }
        for turn in range(rounds)
        for index, (k, (cpu, memory)) in enumerate(zip(requests, shapes, strict=True))
    )
    workload = from_pandas(jobs.assign(job_id=jobs.index, duration=1), machines)
    scenario = {"schedulers": {"sizing": "max", "container_time": 0}}
    first = conflict_sched.run(scenario, workload=workload).attempts.groupby("job_id").first()
    return (first["claims"] - first["accepted"]).to_numpy().reshape(rounds, -1)


@pytest.mark.parametrize(("free", "requests"), [case[:2] for case in KNOWN])
def test_the_commit_layer_agrees_within_sampling_error(free, requests):
    machines = pd.DataFrame({"cpu": free, "memory": 100})
    lost = committed_losses(machines, requests, [(1, 1)] * len(requests), rounds=400)
    expected = expected_conflicts(free, requests, draw="machines", by_scheduler=True)
    error = lost.std(axis=0) / np.sqrt(len(lost))
    assert (abs(lost.mean(axis=0) - expected) <= 4 * error + 1e-9).all()


@pytest.mark.parametrize(
    ("free", "error"), [([1] * 2000, 0.01), ([4] * 500, 0.01), (MIXED, 0.01), ([60] * 12, 0.5)]
)
def test_the_stage_game_is_close_to_the_exact_model(free, error):
    requests = [sum(free) * 6 // 10, sum(free) * 4 // 10]
    game = StageGame(free, [Player(k, 1, container_time=0) for k in requests])
    expected = expected_conflicts(free, requests, draw="machines")
    assert game.conflicts(requests) == pytest.approx([expected] * 2, rel=error)


def test_unequal_shapes_are_close_to_the_commit_layer():
    machines = pd.DataFrame({"cpu": [4, 8, 6] * 60, "memory": [8, 4, 12] * 60})
    requests, shapes = [150, 200], [(3, 1), (1, 2)]
    players = [
        Player(k, 1, shape, container_time=0) for k, shape in zip(requests, shapes, strict=True)
    ]
    lost = committed_losses(machines, requests, shapes, rounds=200)
    predicted = StageGame(machines, players).conflicts(requests)
    assert predicted[1] == pytest.approx(lost[:, 1].mean(), rel=0.05)


def test_nothing_to_contest_means_no_conflicts():
    assert expected_conflicts([], [3, 4]) == expected_conflicts([5, 0], [9]) == 0


@pytest.mark.parametrize(
    ("free", "requests", "draw", "message"),
    [
        ([1, -1], [1], "slots", r"free_slots\[1\] is -1"),
        ([1], [1.5], "slots", r"requests\[0\] is 1.5"),
        ([1], [np.nan], "slots", r"requests\[0\] is nan"),
        ([[1]], [1], "slots", "flat list"),
        (["a"], [1], "slots", "whole numbers"),
        ([10**6], [1], "slots", "at most 20,000"),
        ([1], [1], "racks", "draw must be"),
    ],
)
def test_bad_input(free, requests, draw, message):
    with pytest.raises(InputError, match=message):
        expected_conflicts(free, requests, draw=draw)
