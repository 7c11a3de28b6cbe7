"""Built-in policies as parts of a user's own, lost claims, and GPUs by number."""

import copy
import random
from collections import Counter

import numpy as np
import pytest

import conflict_sched
from conflict_sched import InputError, RunError, builtin
from conflict_sched.cluster.labels.wishes import NODE
from conflict_sched.scenario.policies import PLACEMENT, SIZING
from tests.in_process import assert_same, run_in_process
from tests.simulation.cells import job, simulate, workload

VALUES = {"F": 0.4, "K": 3, "U": 0.75, "R": 2, "T": 1.5, "A": 0.3}


def names(policies):
    return [
        one.spelt((VALUES[one.parameter.letter],) if one.parameter else ())
        for one in policies
        if one.is_part
    ]


def crowd(shares=(0, 0.25, 0.625, 1), **columns):
    pick = random.Random(1).choice
    machines = [
        {"cpu": pick([4, 8]), "memory": 8, "gpu": pick([2, 4]), "labels": f"{NODE}="}
        for _ in range(6)
    ]
    jobs = [
        job(
            number // 3 * 2.0, [pick([2.0, 9.0])] * pick([1, 3, 6]), pick([1, 2]), "abc"[number % 3]
        )
        | {"memory": pick([0, 1]), "gpu": pick(shares), "gang": number % 7 == 0}
        | {name: pick(values) for name, values in columns.items()}
        for number in range(30)
    ]
    return workload(jobs, machines)


def run(changes, jobs=None):
    settings = {"schedulers.job_time": 0.5, "schedulers.sizing": "nash"} | changes
    return conflict_sched.run({}, settings, workload=jobs or crowd())


class Wrapper:
    def __init__(self, sizing="", placement=""):
        self.sizing, self.placement = sizing, placement

    def size(self, job, view):
        return builtin(self.sizing)(job, view)

    def place(self, job, containers, view):
        return builtin(self.placement)(job, containers, view)


@pytest.mark.parametrize(
    ("kind", "name"),
    [*(("sizing", one) for one in names(SIZING)), *(("placement", n) for n in names(PLACEMENT))],
)
def test_a_wrapper_that_changes_nothing_gives_the_same_tables(kind, name):
    wrapped = run({f"schedulers.{kind}": Wrapper, f"schedulers.parameters.{kind}": name})
    assert_same(wrapped, run({f"schedulers.{kind}": name}))


@pytest.mark.parametrize(
    ("placement", "changes", "columns"),
    [
        ("fgd", {"commit.candidates": 2, "ranking.top": 2}, {}),
        ("fgd", {"commit.preempt": "kubernetes"}, {"priority": [0, 200]}),
        ("fgd", {"jobs.elastic": True}, {"shares": (0, 1)}),
        ("kubernetes", {"commit.lag": 1.0}, {"scored_memory": [3.0]}),
        ("kcss", {"schedulers.refresh": 3.0}, {"cpu_min": [0.5], "cpu_max": [4.0]}),
    ],
)
def test_the_cell_provides_what_a_part_needs(placement, changes, columns):
    own = {"sizing": "nash", "placement": placement}
    keys = {f"schedulers.{kind}": Wrapper for kind in own} | {"schedulers.parameters": own}
    expected = run(changes | {"schedulers.placement": placement}, crowd(**columns))
    assert_same(run(changes | keys, crowd(**columns)), expected)


@pytest.mark.parametrize("placement", ["fgd", "nomad", "kcss"])
def test_parts_run_on_actors(placement):
    keys = {"schedulers.sizing": builtin("nash"), "schedulers.placement": builtin(placement)}
    expected = run({"schedulers.placement": placement})
    assert_same(run_in_process({}, {"schedulers.job_time": 0.5} | keys, workload=crowd()), expected)


@pytest.mark.parametrize("placement", ["fgd", "kubernetes"])
def test_a_live_run_with_parts_is_replayed_without_them(placement):
    jobs = crowd(shares=(0, 1), scored_memory=[3.0])
    keys = {"schedulers.placement": builtin(placement), "run.engine": "live", "live.speed": 500.0}
    result = run_in_process({}, keys, workload=jobs)
    assert conflict_sched.replay(result, workload=jobs).containers.equals(result.containers)


def test_a_copy_of_a_run_goes_on_with_its_own_parts():
    keys = {"schedulers.sizing": builtin("nash"), "schedulers.placement": builtin("fgd")}
    first = conflict_sched.environment({}, keys, workload=crowd(), agents=["a"])
    first.reset(seed=0)
    for _ in range(4):
        first.step(2)
    results = []
    for env in (copy.deepcopy(first), first):
        for _ in env.agent_iter():
            env.step(None if env.last()[2] else 2)
        results.append(env.result())
    assert_same(*results)


def test_an_answer_that_is_not_returned_leaves_nothing():
    def size(job, view):
        builtin("nash")(job, view), builtin("random")(job, job.tasks, view)
        return 2

    def place(job, containers, view):
        some = builtin("fgd")(job, 1, view, among=[1, 2])
        builtin("fgd")(job, containers, view, beside=some), builtin("fgd").scores(job, view)
        return builtin("first-fit")(job, containers, view)

    jobs = {"cpu_min": [0.5], "cpu_max": [4.0], "gang": [False]}
    result = run({"schedulers.sizing": size, "schedulers.placement": place}, crowd(**jobs))
    keys = {"schedulers.sizing": lambda job, view: 2, "schedulers.placement": "first-fit"}
    assert_same(result, run(keys, crowd(**jobs)))


@pytest.mark.parametrize("name", [one for one in names(PLACEMENT) if one != "naive-location"])
def test_a_part_fills_just_the_room_that_it_is_left(name):
    part, mask = builtin(name), np.arange(6) % 2 == 1

    def place(job, containers, view):
        slots = view.slots
        first = np.flatnonzero(slots)[-1:]
        rest = part(job, containers - len(first), view, among=mask, beside=first)
        assert (view.slots == slots).all() and mask[rest].all()
        assert len(rest) == min(containers - len(first), slots[mask].sum() - mask[first].sum())
        return [*first, *rest]

    assert run({"schedulers.placement": place, "schedulers.sizing": "max"}).audit() == []


@pytest.mark.parametrize(
    "name", [one.name for one in PLACEMENT if one.is_part and one.can_weigh and not one.draws]
)
def test_a_placement_takes_a_machine_with_its_highest_score(name):
    def place(job, containers, view):
        scores, chosen = builtin(name).scores(job, view), builtin(name)(job, containers, view)
        assert np.isnan(scores[view.slots == 0]).all() and len(chosen) <= (view.slots > 0).sum()
        assert not chosen or scores[chosen[0]] == pytest.approx(np.nanmax(scores))
        return chosen

    keys = {"schedulers.placement": place, "schedulers.sizing": "min"}
    assert run(keys, crowd(gang=[False])).summary["finished_jobs"] == 30


@pytest.mark.parametrize("name", [one.name for one in PLACEMENT if not one.is_part])
def test_some_placements_cannot_be_parts(name):
    with pytest.raises(InputError, match=f"{name} cannot be a part"):
        builtin(name)


@pytest.mark.parametrize(
    ("place", "message"),
    [
        (lambda j, n, v: builtin("nash")(j, v), "placement policy cannot call the sizing"),
        (lambda j, n, v: builtin("random").scores(j, v), "no score"),
        (lambda j, n, v: builtin("random")(j, n, v, among=[True]), "among should be 6 flags"),
        (lambda j, n, v: builtin("random")(j, n, v, beside=[9]), "machine 9 has no room"),
        (lambda j, n, v: builtin("".join(["kc", "ss"]))(j, n, v), "must prepare for kcss"),
        (lambda j, n, v: [(0, 7)] * n, r"GPUs \[7\] of machine 0|no room"),
    ],
)
def test_misuse_is_explained(place, message):
    with pytest.raises(RunError, match=message):
        run({"schedulers.placement": place})


class Listener:
    def __init__(self):
        self.lost = []

    def size(self, job, view):
        return job.tasks

    def observe(self, outcome):
        assert len(outcome.lost_claims) == outcome.conflicts
        self.lost += [(outcome.time, outcome.job["job_id"], *one) for one in outcome.lost_claims]


def lost_claims(result):
    return [row for own in result.policies.values() for row in own["sizing"].lost]


@pytest.mark.parametrize(
    "changes",
    [
        {"commit.detect": "sequence", "commit.candidates": 2},
        {"commit.accept": "all-or-nothing", "commit.lag": 1.0},
        {"commit.architecture": "offers", "failures.rate": 2000.0, "failures.downtime": 2.0},
        {"schedulers.placement": "pods-best-fit"},
    ],
)
@pytest.mark.filterwarnings("ignore:.*has no effect")
def test_lost_claims_are_those_of_the_tables(changes):
    result = run({"schedulers.sizing": Listener} | changes, crowd(shares=(0, 1)))
    heard, table = lost_claims(result), result.conflicts
    causes = {cause: n for cause, n in result.summary["conflicts_by_cause"].items() if n}
    assert causes and Counter(row[3] for row in heard) == causes
    machine = list(result.machines["machine"]).index
    assert Counter(row for row in heard if row[3] != "rolled_back") == Counter(
        (r.time, r.job_id, machine(r.machine), r.cause, r.winner if r.winner in [*"abc"] else None)
        for r in table.itertuples()
    )


def test_a_claim_that_is_rolled_back_has_its_machine():
    jobs = [job(), job(0.5, [10.0] * 2, scheduler="b", gang=True)]
    keys = {"sizing": Listener, "placement": "first-fit", "job_time": 1.0}
    jobs[0]["gang"] = False
    result = simulate(jobs, [1, 1], {f"schedulers.{key}": value for key, value in keys.items()})
    assert [row[2:] for row in lost_claims(result)] == [
        (0, "no_fit", "a"),
        (1, "rolled_back", None),
    ]


@pytest.mark.parametrize("share", [0.75, 1])
def test_a_placement_sees_and_names_gpus(share):
    seen = []

    def last_gpu(job, containers, view):
        seen.append(view.free_gpus.tolist())
        return [(0, np.flatnonzero(view.free_gpus[0] >= share)[-1])]

    machines = [{"cpu": 4, "memory": 1, "gpu": count} for count in (3, 1)]
    jobs = [job(time, gpu=share) for time in (0.0, 5.0)]
    result = simulate(jobs, machines, {"schedulers.placement": last_gpu})
    assert seen == [[[1, 1, 1], [1, 0, 0]], [[1, 1, 1 - share], [1, 0, 0]]]
    assert result.containers["devices"].tolist() == ["2", "1"]
