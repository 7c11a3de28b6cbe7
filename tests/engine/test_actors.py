"""The protocol of the actors engine, without Ray. `test_engines_on_ray` has the real thing."""

import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched.engine.actors import cell as cell_module
from tests.in_process import (
    SMALL,
    Nearby,
    assert_engines_agree,
    assert_same,
    crowded,
    finished_cell,
    run_in_process,
)

EXAMPLES = Path(__file__).parents[2] / "examples"
RESTARTS = ("scheduler_restarts", "scheduler_resets")


class Moody:
    """Depends on all that a scheduler has: its own past, its stream, its replica and the board."""

    def __init__(self):
        self.calls = 0

    def size(self, job, view):
        self.calls += 1
        known = self.calls + sum(view.queues.values()) + len(view.rivals) + int(view.slots.sum())
        return (known + view.random.integers(3)) % job.tasks + 1

    def place(self, job, wanted, view):
        return view.random.permutation(np.repeat(np.arange(len(view.slots)), view.slots))[:wanted]


RULES = {
    "seed": st.integers(0, 1000),
    "schedulers.count": st.integers(1, 5),
    "schedulers.sizing": st.sampled_from(["nash", "max", "global-cap:0.6", Moody]),
    "schedulers.placement": st.sampled_from(["random", "first-fit", "best-fit", "omega", Moody]),
    "schedulers.job_time": st.sampled_from([0.0, 0.1, 1.0]),
    "schedulers.container_time": st.sampled_from([0.0, 0.005, 0.25]),
    "schedulers.refresh": st.sampled_from([0.0, 0.0, 0.07, 3.0]),
    "commit.architecture": st.sampled_from(["shared", "shared", "partitioned"]),
    "commit.detect": st.sampled_from(["fit", "sequence"]),
    "commit.accept": st.sampled_from(["incremental", "all-or-nothing"]),
    "commit.service_time": st.sampled_from([0.0, 0.5]),
    "jobs.tasks": st.sampled_from(["split", "pull"]),
    "jobs.release": st.sampled_from(["job", "container"]),
    "jobs.retry": st.sampled_from(["backoff", "omega"]),
    "jobs.patience": st.sampled_from([2, 50]),
    "failures.rate": st.sampled_from([0.0, 100.0]),
    "failures.downtime": st.just(30.0),
}


@settings(max_examples=40)
@given(st.fixed_dictionaries(RULES))
def test_any_rules_give_the_tables_of_local(rules):
    assert_engines_agree(None, SMALL | rules, workload=crowded(40, rules["seed"]))


# The others are studies of the core policies, and some need a trace that has to be fetched.
FAMILIES = [
    pytest.param(path, id=path.stem)
    for path in sorted(EXAMPLES.glob("*.toml"))
    if not path.stem.startswith(("demo", "google", "short"))
]


@pytest.mark.parametrize("example", FAMILIES)
def test_policy_families_give_the_tables_of_local(example):
    assert assert_engines_agree(example).summary["finished_jobs"] > 0


def test_a_policy_beside_the_scenario_travels_without_its_file(tmp_path):
    (tmp_path / "beside.py").write_text("def halve(job, view):\n    return job.tasks / 2\n")
    (tmp_path / "scenario.toml").write_text('schedulers.sizing = "beside:halve"')
    overrides = {key: value for key, value in SMALL.items() if key != "schedulers.sizing"}
    expected = conflict_sched.run(tmp_path / "scenario.toml", overrides, workload=crowded())

    def elsewhere(*arguments):
        (tmp_path / "beside.py").unlink(missing_ok=True)
        sys.modules.pop("beside", None)
        return Nearby(*arguments)

    options = {"workload": crowded(), "remote": elsewhere}
    assert_same(run_in_process(tmp_path / "scenario.toml", overrides, **options), expected)


def test_bytes_of_a_request_do_not_grow_with_the_cell():
    def bytes_each(machines):
        overrides = SMALL | {"cluster.machines": machines, "schedulers.sizing": "nash"}
        cell = finished_cell(None, overrides, workload=crowded())
        return sum(link.bytes_sent for link in cell.links) / cell.simulation.run.attempts.count

    assert bytes_each(100_000) < 1.1 * bytes_each(1_000)


def dying(*numbers):
    class Dying(Nearby):
        def decide(self, number, request):
            if self.name == "s1" and number in numbers:
                self.restart()
            return super().decide(number, request)

    return Dying


@pytest.mark.parametrize(("sizing", "placement"), [("nash", "omega"), (Moody, Moody)])
def test_a_restart_changes_nothing(sizing, placement):
    overrides = SMALL | {"schedulers.sizing": sizing, "schedulers.placement": placement}
    result = run_in_process(None, overrides, workload=crowded(), remote=dying(0, 7, 8, 30))
    assert [result.summary[field] for field in RESTARTS] == [4, 0]
    assert_same(result, conflict_sched.run(None, overrides, workload=crowded()), RESTARTS)


def test_past_the_journal_a_restart_gets_the_cell_but_not_its_own_past(monkeypatch):
    monkeypatch.setattr(cell_module, "JOURNAL_BYTES", 10_000)
    for placement in ("random", "first-fit"):
        overrides = SMALL | {"schedulers.placement": placement}
        result = run_in_process(None, overrides, workload=crowded(), remote=dying(30))
        assert [result.summary[field] for field in RESTARTS] == [1, 1]
        assert result.summary["unfinished_jobs"] == 0
        assert result.audit() == []
    # First fit has no past, so only a wrong replica could change its choices.
    assert_same(result, conflict_sched.run(None, overrides, workload=crowded()), RESTARTS)


def test_a_request_delivered_twice_is_decided_once():
    class Echoing(Nearby):
        def decide(self, number, request):
            super().decide(number, request)
            if number == 5:
                self.restart()
            return super().decide(number, request)

        def recover(self, number, requests):
            super().recover(number, requests)
            return super().recover(number, requests)

    overrides = SMALL | {"schedulers.sizing": Moody}
    result = run_in_process(None, overrides, workload=crowded(), remote=Echoing)
    assert_same(result, conflict_sched.run(None, overrides, workload=crowded()), RESTARTS)


def test_an_answer_that_is_lost_without_a_restart_is_not_decided_again():
    class Lossy(Nearby):
        def decide(self, number, request):
            if number == 3:
                return self._call(lambda: None)
            answered = super().decide(number, request)
            return self._call(lambda: None) if number == 6 else answered

    overrides = SMALL | {"schedulers.sizing": Moody}
    result = run_in_process(None, overrides, workload=crowded(), remote=Lossy)
    assert_same(result, conflict_sched.run(None, overrides, workload=crowded()), RESTARTS)


def test_a_transaction_delivered_twice_applies_once(monkeypatch):
    accept, last, repeats = cell_module.Link.accept, {}, []

    def with_repeats(link, message):
        if link in last:
            repeats.append(accept(link, last[link]))
        taken, last[link] = accept(link, message), message
        repeats.append(accept(link, message))
        return taken

    monkeypatch.setattr(cell_module.Link, "accept", with_repeats)
    result = assert_engines_agree(None, SMALL, workload=crowded())
    assert result.summary["conflicts"] > 0
    assert len(repeats) > result.summary["attempts"]
    assert not any(repeats)


def test_decisions_that_overlap_are_asked_for_before_any_is_awaited():
    calls = []

    class Watched(Nearby):
        def decide(self, number, request):
            calls.append("ask")
            return super().decide(number, request)

        def wait(self, awaited):
            calls.append("wait")
            return super().wait(awaited)

    workload = crowded(40, most_tasks=1)
    workload.jobs["submit_time"] = 0.0
    finished_cell(None, SMALL, workload=workload, remote=Watched)
    assert calls[:16] == (["ask"] * 4 + ["wait"] * 4) * 2
