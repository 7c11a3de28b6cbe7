"""A warning about a key with no effect says which arms it means."""

import warnings

import pytest

import conflict_sched
from conflict_sched.experiments.batch.runner import Runner

TINY = {"workload": {"jobs": 5, "machines": 4}, "schedulers": {"sizing": "max"}}
SIZING, LOAD = "schedulers.sizing", "workload.load_scale"
NEEDS = ": it needs failures.rate."


def warned(work):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        work()
    return [str(warning.message) for warning in caught]


@pytest.mark.parametrize("batch", [conflict_sched.compare, conflict_sched.sweep])
@pytest.mark.parametrize(
    ("base", "vary", "where"),
    [
        (
            {"failures.downtime": 5.0},
            {LOAD: [1, 2], "arm": {"calm": {}, "rough": {"failures.rate": 0.01}}},
            ' in the arm "calm"',
        ),
        (
            {"failures.downtime": 5.0},
            {"failures.rate": [0.0, 0.01], SIZING: ["max", "min"]},
            ' in the arm "failures.rate=0.0"',
        ),
        (
            {},
            {"failures.downtime": [5.0, 6.0], "failures.rate": {"none": 0.0, "some": 0.01}},
            ' in the arm "failures.rate=none"',
        ),
        (
            {},
            {"arm": {"a": {}, "b": {"failures.downtime": 5.0}, "c": {"failures.downtime": 6.0}}},
            ' in the arm "b" or "c"',
        ),
        ({"failures.downtime": 5.0}, {SIZING: ["max", "min"]}, ""),
    ],
)
def test_one_warning_names_the_arms_as_the_table_does(batch, base, vary, where):
    told = warned(lambda: batch(TINY, vary=vary, overrides=base, seeds=2, workers=1))
    assert told == [f"failures.downtime has no effect{where}{NEEDS}"]


def test_runs_without_names_go_by_their_overrides():
    runner = Runner(TINY, {"failures.downtime": 5.0, "failures.rate": 0.01}, workers=1)
    changes = [{"failures": {"rate": 0.0}, "seed": seed} for seed in (0, 1)]
    told = warned(lambda: [runner.run(changes) for _ in range(2)])
    assert told == [f'failures.downtime has no effect in the arm "failures.rate=0.0"{NEEDS}']
