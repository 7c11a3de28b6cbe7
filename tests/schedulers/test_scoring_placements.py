"""The scoring placements, on worked cases and against plain NumPy."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched import run
from conflict_sched.compiled.kernels import call, entry
from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.schedulers.placement.scoring import picking
from conflict_sched.schedulers.placement.scoring.closeness import EPSILON, Matrix, closeness
from conflict_sched.schedulers.placement.scoring.groups import group
from conflict_sched.schedulers.placement.scoring.topsis import topsis
from conflict_sched.schedulers.placement.scoring.usage import HELD
from conflict_sched.simulation.assembly import set_up
from conflict_sched.workload import from_pandas

CASES = json.loads((Path(__file__).parents[1] / "cases/node-scores.json").read_text())["cases"]
SCORING = ["lrp", "bra", "dics", "kcss", "odcs", "rccs", "ahp", "ahpg", "topsis"]
NODES = {
    "cpu": [16, 32, 8],
    "memory": [64, 128, 32],
    "gpu": [2, 4, 1],
    "gpu_model": ["T4", "P100", "T4"],
}
NODES_STATE = {"free": {"cpu": [12, 8, 6], "memory": [16, 64, 24]}, "held": [0, 2, 0]}


def workload(machines, **jobs):
    jobs = {"job_id": [0], "submit_time": 0, "tasks": 1, "duration": 2, "memory": 1} | jobs
    return from_pandas(pd.DataFrame(jobs), pd.DataFrame(machines))


def decide(placement, machines, job, free=None, held=0, wanted=1, **ranking):
    """The plan for one job on a given snapshot, and the scores of the machines with room."""
    scenario = load_scenario(
        {"schedulers": {"count": 1, "sizing": "max", "placement": placement}, "ranking": ranking}
    )
    setup, _ = set_up(scenario, workload(machines, tasks=wanted, **job))
    cell, common = setup.new_cell(), {}
    for name, amounts in (free or {}).items():
        column = setup.resources.index(name)
        cell.free[:, column] = np.multiply(amounts, setup.scale[column])
    if HELD in setup.published:
        setup.published[HELD][:] = held
    scheduler = setup.new_scheduler(0, cell, setup.new_board(), setup.new_running(), common)
    decision = scheduler.decision
    decision.wanted, decision.plan.shape[:] = wanted, setup.jobs.shape[0]
    call(scheduler.placement, 0)
    [listed] = (value for value in common.values() if isinstance(value, picking.Shortlist))
    scores = zip(listed.machines[: listed.count].tolist(), listed.scores, strict=False)
    return decision.plan.machines[: decision.plan.count].tolist(), dict(scores)


def on_nodes(placement, cpu=4, job=None, **ranking):
    job = {"cpu": cpu, "memory": 8, "gpu": 1} | (job or {})
    return decide(placement, NODES, job, **NODES_STATE, **ranking)


@pytest.mark.parametrize(
    ("placement", "cpu", "scores", "node"),
    [
        ("lrp", 4, [5, 3.75, 7.5], 2),
        ("bra", 4, [6.25, 6.875, 7.5], 2),
        ("dics", 4, [0.4864, 0.6636, 0.1996], 1),
        ("rccs", 4, [0.09, 0.185, 0], 1),
        ("lrp", 7, [5, 3.75], 0),
        ("bra", 7, [8.125, 5.9375], 0),
    ],
)
def test_worked_nodes(placement, cpu, scores, node):
    plan, found = on_nodes(placement, cpu, rccs_groups=1)
    assert (plan, found) == ([node], pytest.approx(dict(enumerate(scores)), abs=5e-5))


@pytest.mark.parametrize("placement", SCORING)
@pytest.mark.parametrize("cpu", [13, 33])
def test_no_node_has_room_or_is_large_enough(placement, cpu):
    assert on_nodes(placement, cpu)[0] == []


def test_lrp_can_subtract_the_request_first():
    assert on_nodes("lrp", subtract_request=True)[1] == {0: 3.125, 1: 2.8125, 2: 3.75}


def test_kcss_counts_containers_power_and_transfer_as_costs():
    values = np.array([[25, 75, 50, 5, 1, 1], [75, 50, 50, 7, 1, 1], [25, 25, 50, 5, 1, 1]])
    original = topsis(values, [1 / 6] * 6, [True] * 6, EPSILON)
    assert original == pytest.approx([0.4568, 0.7207, 0], abs=5e-5)
    values[:, 4:] = [[200, 3], [900, 8], [100, 1]]
    machines = NODES | {"power": values[:, 4], "transfer_time": values[:, 5]}
    plan, scores = decide("kcss", machines, {"cpu": 4, "memory": 8}, **NODES_STATE)
    expected = topsis(values, [1 / 6] * 6, [True] * 3 + [False] * 3, EPSILON)
    assert (plan, list(scores.values())) == ([0], pytest.approx(expected))


@pytest.mark.parametrize("placement", ["lrp", "bra", "dics"])
def test_scores_and_choices_of_schedulesimpy(placement):
    for case in CASES:
        nodes, task, known = pd.DataFrame(case["nodes"]), case["task"], case["expected"][placement]
        fields = {"cpu": "cpu", "memory": "mem", "gpu": "gpu", "disk": "disk"}
        plan, scores = decide(
            placement,
            {name: nodes[f"{field}_capacity"] for name, field in fields.items()}
            | {"bandwidth": nodes["bandwidth"]},
            {"cpu": task["cpu"], "memory": task["mem"], "gpu": task["gpus"], "disk": 0},
            {name: nodes[f"{field}_free"] for name, field in fields.items()},
            nodes["containers"] - 5,
            dics_weights=case["expected"]["dics"]["weights"],
        )
        expected = dict(zip(known.get("candidate_ids", nodes["id"]), known["scores"], strict=True))
        assert [*nodes["id"][plan], None][0] == known["chosen"]
        assert scores == pytest.approx({m: expected[nodes["id"][m]] for m in scores}, abs=1e-9)


def compiled_topsis(values, weights, benefit):
    count = len(values)
    matrix = Matrix(values=values.T, count=count, near=np.zeros(count), far=np.zeros(count))
    scores = np.zeros(count)
    entry(closeness)(matrix, np.array(weights), np.array(benefit), scores)
    return scores


def test_the_kernel_gives_the_kcss_scores_of_schedulesimpy():
    for known in (case["expected"]["kcss"] for case in CASES):
        scores = compiled_topsis(np.array(known["matrix"]), known["weights"], [True] * 6)
        assert scores == pytest.approx(known["scores"], abs=1e-12)


@given(st.integers(0, 60), st.sampled_from([1, 2, 1000]), st.integers(0))
def test_the_kernel_equals_the_array_code(count, levels, seed):
    random = np.random.default_rng(seed)
    case = random.integers(levels, size=(count, 5)), random.random(5), random.random(5) < 0.5
    assert compiled_topsis(*case) == pytest.approx(topsis(*case, EPSILON), abs=1e-12)


def test_odcs_worked_case():
    plan, scores = on_nodes("odcs", job={"gpu_models": "P100"})
    assert (plan, scores) == ([1], pytest.approx({0: -7.2, 1: -2, 2: -7.2}))


def test_odcs_adds_the_shortest_path_and_the_surcharges():
    machines = {
        "machine": ["store", "near", "far", "cloud"],
        "cpu": [0.5, 8, 8, 64],
        "memory": 8,
        "labels": ["dataset=logs|maps", "", "", ""],
        "price": [0, 0, 0, 0.5],
        "activation_cost": [0, 10, 0, 0],
    }
    links = [["store", "hub", 1], ["hub", "near", 0], ["far", "hub", 9], ["far", "hub", 2]]
    links += [["store", "far", 5], ["far", "cloud", 4]]
    plan, scores = decide("odcs", machines, {"cpu": 4, "labels": "dataset=maps"}, links=links)
    assert (plan, scores) == ([2], pytest.approx({1: -(2 + 1 + 10), 2: -(2 + 3), 3: -(2 + 7 + 2)}))


def test_odcs_pays_for_an_activation_once():
    machines = {"cpu": [1, 4], "memory": 8, "activation_cost": [1, 2]}
    jobs = workload(machines, job_id=[0, 1], submit_time=[0, 50], cpu=[2, 1])
    assert list(simulate("odcs", jobs).containers["machine"]) == [1, 1]


SIZES = {"cpu": [96, 8, 32, 10, 104, 40], "memory": [384, 32, 128, 40, 400, 160]}


def test_rccs_numbers_groups_by_their_smallest_member():
    groups = group(np.array(list(SIZES.values())).T, 3)
    assert (list(groups.members), list(groups.floors)) == ([1, 3, 2, 5, 0, 4], [1, 2, 0])


@pytest.mark.parametrize(
    ("cpu", "free", "machine"),
    [
        (4, SIZES["cpu"], 1),
        (9, SIZES["cpu"], 2),  # above the first group's floor
        (4, [96, 0, 32, 0, 104, 40], 2),
        (100, SIZES["cpu"], 4),  # above every floor
        (9, [0, 0, 0, 10, 0, 0], 3),  # below the start, when nothing else is left
    ],
)
def test_rccs_starts_at_the_smallest_group_and_tries_all(cpu, free, machine):
    assert decide("rccs", SIZES, {"cpu": cpu}, {"cpu": free})[0] == [machine]


def test_rccs_weighs_each_machines_transfer_time_most():
    machines = NODES | {"transfer_time": [2, 4, 1]}
    plan, scores = decide("rccs", machines, {"cpu": 4}, **NODES_STATE, rccs_groups=1)
    assert (plan, scores) == ([2], pytest.approx({0: 0.09 + 0.5 / 3, 1: 0.185, 2: 0.5}))


def test_rccs_waits_for_a_model_only_if_one_could_hold_the_job():
    assert on_nodes("rccs", 9, {"gpu_models": "P100"})[0] == []
    assert on_nodes("rccs", 9, {"gpu_models": "A10"})[0] == [0]


@pytest.mark.parametrize(
    ("placement", "preset", "scores"),
    [
        ("ahp", "flat", [0.5646, 0.3068, 0.1285]),
        ("ahpg", "flat", [0.5646, 0.3068, 0.1285]),
        ("topsis", "flat", [0.4170, 0.5954, 0.5169]),
        ("topsis", "bw", [0.7426, 0.6489, 0.2048]),
    ],
)
def test_worked_hosts(placement, preset, scores):
    hosts = {"cpu": [24] * 3, "memory": 256, "bandwidth": [1000, 800, 400]}
    free = {"cpu": [24, 12, 6], "memory": [256, 64, 128]}
    plan, found = decide(placement, hosts, {"cpu": 1}, free, [0, 2, 1], preset=preset)
    assert (plan, found) == ([np.argmax(scores)], pytest.approx(dict(enumerate(scores)), abs=5e-5))


@pytest.mark.parametrize("placement", SCORING)
def test_ties(placement):
    plan, _ = decide(placement, {"cpu": [4] * 3, "memory": 4}, {"cpu": 3}, wanted=4)
    assert plan == ([2, 1, 0] if placement in ("ahp", "ahpg", "topsis") else [0, 1, 2])


@settings(max_examples=40)
@given(
    st.lists(st.integers(0, 16), min_size=1, max_size=20), st.integers(1, 60), st.integers(1, 25)
)
def test_each_container_goes_to_one_of_the_top_few(free, wanted, top):
    machines = {"cpu": [16] * len(free), "memory": 1}
    plan, _ = decide("lrp", machines, {"cpu": 2, "memory": 0}, {"cpu": free}, 0, wanted, top=top)
    free = np.array(free)
    assert len(plan) == min(wanted, (free // 2).sum())
    for machine in plan:
        assert free[machine] >= 2
        assert machine in np.argsort(-free, kind="stable")[:top]
        free[machine] -= 2


def simulate(placement, jobs, **overrides):
    schedulers = {"count": 1, "sizing": "max", "placement": placement}
    return run({"schedulers": schedulers}, overrides, workload=jobs)


def test_the_draw_among_the_top_few_is_uniform():
    machines = {"cpu": range(10, 20), "memory": 1}
    jobs = workload(machines, job_id=range(900), submit_time=range(0, 9000, 10), cpu=1)
    result = simulate("lrp", jobs, ranking={"top": 3, "subtract_request": True})
    counts = Counter(result.containers["machine"])
    assert sorted(counts) == [7, 8, 9]
    assert all(250 < count < 350 for count in counts.values())


def test_the_background_counts_as_in_use():
    jobs = workload({"cpu": [8] * 20, "memory": 8}, cpu=0.1, memory=0.1)
    result = simulate("lrp", jobs, cluster={"background": 0.5})
    assert result.containers["machine"][0] == result.machines["cpu"].argmax() != 0


@pytest.mark.parametrize(
    ("refresh", "machines"), [(0, [0, 0, 1]), (100, [0, 0, 0]), (1, [0, 0, 1])]
)
def test_container_counts_are_as_old_as_the_view(refresh, machines):
    # The first job has left machine 0 by the time of the third, and the count then ties.
    jobs = workload(
        {"cpu": [4, 1], "memory": 8}, job_id=range(3), submit_time=[0, 1, 20], cpu=[2, 1, 1]
    )
    overrides = {"schedulers.refresh": refresh, "ranking.weights": {"containers": 1}}
    assert list(simulate("ahp", jobs, **overrides).containers["machine"]) == machines


def test_cpu_and_memory_must_be_resources():
    jobs = pd.DataFrame({"job_id": [0], "submit_time": 0, "tasks": 1, "duration": 1, "gpu": 1})
    with pytest.raises(InputError, match=r"workload\.resources"):
        simulate("lrp", from_pandas(jobs, pd.DataFrame({"gpu": [1]}), resources=["gpu"]))
