"""The `kubernetes` placement and system, against what kube-scheduler 1.34.3 did."""

import gzip
import json
from contextlib import closing

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.compiled.kernels import call, hook
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.schedulers.decision import set_size
from conflict_sched.schedulers.placement.scoring import kubernetes
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload import from_pandas
from conflict_sched.workload.loading import load_workload
from tests.simulation.cells import job, simulate

pytestmark = pytest.mark.filterwarnings("ignore:.*manifests have none")
CASES = ["plain-1", "plain-3", "constrained-1", "constrained-3", "most-1", "sampling-1"]


def scenario_of(folder, **keys):
    return load_scenario(
        {
            "workload": {"format": "kubernetes", "path": folder / "manifests.json.gz"},
            "cluster": {"machines_file": folder / "nodes.json.gz"},
            "schedulers": {"placement": "kubernetes:most"} if "most" in folder.name else {},
        },
        keys,
    )


def answers_of(folder):
    return {
        f"default/{one['pod']}": one for one in json.load(gzip.open(folder / "answers.json.gz"))
    }


@pytest.mark.parametrize("case", CASES)
def test_every_feasible_set_score_and_choice_from_the_real_state(shared, case):
    folder = shared(f"cases/real/k8s-{case}")
    scenario, answers = scenario_of(folder, **{"commit.preempt": "none"}), answers_of(folder)
    with closing(
        Simulation(scenario, load_workload(scenario.workload), outside=True)
    ) as simulation:
        setup, decision = simulation.setup, simulation.decision(0)
        context = setup.context(simulation.run.schedulers[0].policies, {})
        profile, names = kubernetes.profile(context, "most" in case), setup.machines["machine"]
        score, place = hook(kubernetes.score_sample, profile), _placement(context, case)
        unasked = dict(answers)
        while simulation.advance(until=1000) <= 1000:
            simulation.question()
            real = unasked.pop(setup.workload.jobs["job_id"][decision.job], None)
            set_size(decision, 1)
            if real and "scores" in real and "sampling" in case:
                _check_sample(profile, score, names, real)
            elif real:
                _check_step(profile, score, place, names, real)
            if real and real["node"]:
                decision.plan.machines[0] = pd.Index(names).get_loc(real["node"])
                decision.plan.count = 1
            simulation.answer(0)
    assert [one for one in unasked.values() if one["node"]] == []
    assert len(unasked) < len(answers) / 10


def _placement(context, case):
    return (kubernetes.most_allocated if "most" in case else kubernetes.least_allocated)(context)


def _scores(profile, score, names):
    call(score, 1)
    listed = profile.shortlist.machines[: profile.shortlist.count]
    return pd.DataFrame(profile.plugins[: len(listed)], names[listed], kubernetes.PLUGINS)


def _assert_equal_scores(ours, real):
    theirs = pd.DataFrame(real["scores"], real["scored_nodes"])
    assert not theirs.drop(columns=list(ours), errors="ignore").any(axis=None)
    theirs = theirs.reindex(columns=ours.columns, fill_value=0)
    assert ours.loc[theirs.index].to_numpy().tolist() == theirs.to_numpy().tolist(), real["pod"]


def _check_step(profile, score, place, names, real):
    ours, decision = _scores(profile, score, names), profile.decision
    assert sorted(ours.index) == real.get("scored_nodes", [real["node"]] if real["node"] else [])
    if "scores" in real:
        _assert_equal_scores(ours, real)
        call(place, decision.job)
        chosen, total = decision.plan.machines[0], ours.sum(axis=1)
        assert total[names[chosen]] == total[real["node"]] == total.max()
        decision.taken[chosen] = 0


def _check_sample(profile, score, names, real):
    """The real sample depends on the order in which nodes reached the scheduler."""
    samples = [_scores(profile, score, names) for _ in range(3)]
    assert {len(sample) for sample in samples} == {len(real["scored_nodes"])}
    everywhere = pd.concat(samples)
    _assert_equal_scores(everywhere[~everywhere.index.duplicated()], real)


@pytest.mark.parametrize("case", CASES[:-1])
def test_about_as_many_pods_stay_pending_from_the_manifests_alone(shared, case):
    folder = shared(f"cases/real/k8s-{case}")
    real = sum(one["node"] is None for one in answers_of(folder).values())
    results = [conflict_sched.run(scenario_of(folder, seed=seed)) for seed in range(3)]
    assert results[0].audit() == []
    pending = [len(result.pending()) for result in results]
    assert np.mean(pending) == pytest.approx(real, rel=0.15)


@pytest.mark.parametrize("case", ["preempt-1", "preempt-3"])
def test_victims_are_the_real_ones(shared, case):
    given = json.loads(shared(f"cases/real/k8s-{case}/preemption.json").read_text())
    names = {"name": "machine", "cpu_m": "cpu", "memory_mi": "memory"}
    machines, residents = pd.DataFrame(given["nodes"]).rename(columns=names), given["residents"]
    for step in given["steps"]:
        pods = pd.DataFrame([*residents, step]).rename(columns=names | {"name": "job_id"})
        is_new = pods["job_id"] == step["name"]
        jobs = pods[["job_id", "cpu", "memory", "priority"]].assign(
            submit_time=pods["start"],
            tasks=1,
            duration=1e6,
            node_affinity=("metadata.name=" + pods["node"]).mask(is_new, ""),
            preempts=is_new & (not step["never"]),
        )
        keys = {"schedulers.system": "kubernetes"}
        result = conflict_sched.run(keys, workload=from_pandas(jobs, machines))
        held = result.containers.query("start_time < 1e5")
        assert sorted(held.query("end_time < 1e5")["job_id"]) == sorted(step["victims"]), step
        node = held.groupby("job_id")["machine"].first().get(step["name"])
        assert node == step["node"] or (node and step["node"] and not step["victims"]), step
        residents = [one for one in residents if one["name"] not in step["victims"]]
        residents += [step] * bool(step["node"])


@pytest.mark.parametrize(("nodes", "size"), [(99, 99), (150, 100), (300, 144), (5000, 500)])
def test_size_of_the_sample(nodes, size):
    assert kubernetes.sample_size(nodes) == size


def test_each_search_goes_on_from_the_last_and_has_every_zone():
    machines = [
        {"cpu": 4, "memory": 1, "labels": f"topology.kubernetes.io/zone={'ab'[number >= 100]}"}
        for number in range(200)
    ]
    jobs = [job(number, [1000.0]) for number in range(80)]
    chosen = simulate(jobs, machines, {"schedulers.placement": "kubernetes"}).containers["machine"]
    assert (chosen[::2] % 100 < 50).all()
    assert (chosen[1::2] % 100 >= 50).all()
    assert set(chosen[::2] // 100) == {0, 1}


def test_ties_are_drawn_evenly():
    jobs = [job(10 * number, [1.0]) for number in range(1200)]
    chosen = simulate(jobs, [4] * 4, {"schedulers.placement": "kubernetes"}).containers["machine"]
    assert np.bincount(chosen) == pytest.approx([300] * 4, abs=4 * np.sqrt(1200 * 3 / 16))


@pytest.mark.parametrize(("name", "counts"), [("", [2, 2, 2]), (":most", [0, 2, 4])])
def test_a_jobs_own_containers_count_in_its_scores(name, counts):
    machines, keys = [{"cpu": 4, "memory": 4}] * 3, {"schedulers.placement": f"kubernetes{name}"}
    chosen = simulate([job(0, [5.0] * 6, memory=1)], machines, keys).containers["machine"]
    assert sorted(np.bincount(chosen, minlength=3)) == counts


def test_pods_that_request_nothing_spread_even_while_they_are_in_flight():
    jobs = [job(cpu=0, scored_cpu=0.1, scored_memory=200 / 1024) for _ in range(12)]
    keys = {"schedulers.placement": "kubernetes", "schedulers.job_time": 0.01, "commit.lag": 5.0}
    chosen = simulate(jobs, [{"cpu": 1, "memory": 2}] * 4, keys).containers["machine"]
    assert list(np.bincount(chosen)) == [3] * 4
