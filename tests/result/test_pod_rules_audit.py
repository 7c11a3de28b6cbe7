"""The audit of taints, affinity and spread, and why jobs were pending, on tables made by hand."""

import gzip
import json
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.result.audit import labels, pod_rules
from conflict_sched.result.record import Tables
from conflict_sched.workload import from_pandas, load

MACHINES = pd.DataFrame({"machine": list("abc"), "cpu": 9, "memory": 9, "zone": ["x", "x", "y"]})
JOB = {"submit_time": 0, "tasks": 1, "duration": 10, "cpu": 1, "memory": 1, "labels": ""}
WEB = {"pod_labels": "app=web"}
SHY = {"anti_affinity": "app=web per zone"}
EVEN = WEB | {"spread": "app=web per zone"}


def run(jobs, machines=MACHINES):
    jobs = pd.DataFrame([JOB | {"job_id": place} | job for place, job in enumerate(jobs)])
    return conflict_sched.run(None, {"schedulers.count": 1}, workload=from_pandas(jobs, machines))


def with_tables(result, **tables):
    return replace(result, tables=Tables(**dict(result.tables) | tables))


def staged(jobs, stays, machines=MACHINES):
    """A result in which the jobs have these columns, and ran as (job, machine, start, end)."""
    result = run([{}] * len(jobs), machines)
    containers = pd.DataFrame(stays, columns=["job_id", "machine", "start_time", "end_time"])
    given = result.jobs.join(pd.DataFrame(jobs))
    return with_tables(result, jobs=given, containers=containers.assign(cpu=1.0, memory=1.0))


def faults(*arguments):
    result = staged(*arguments)
    return " ".join([*labels.check(result), *pod_rules.check(result)])


def test_taints_and_node_affinity():
    machines = MACHINES.assign(taints=["db:NoSchedule", "spot:PreferNoSchedule", ""])
    jobs = [{"tolerations": "db"}, {"node_affinity": "zone!=y"}, {"spread": "* per rack"}]
    assert faults(jobs, [(0, "a", 0, 1), (1, "b", 0, 1)], machines) == ""
    assert "not tolerate: job_id 1." in faults(jobs, [(1, "a", 0, 1)], machines)
    assert "affinity forbids: job_id 1." in faults(jobs, [(1, "c", 0, 1)], machines)
    assert "spread over: job_id 2." in faults(jobs, [(2, "c", 0, 1)], machines)


@pytest.mark.parametrize(
    ("jobs", "stays", "what"),
    [
        ([SHY, WEB], [(0, "a", 0, 5), (1, "b", 4, 9)], "anti-affinity"),
        ([SHY, WEB], [(0, "a", 4, 9), (1, "b", 0, 5)], "anti-affinity"),
        ([SHY | WEB], [(0, "a", 0, 5), (0, "a", 0, 5)], "anti-affinity"),
        ([SHY | WEB, WEB], [(0, "a", 0, 5), (1, "b", 5, 9), (1, "c", 0, 9)], ""),
        ([SHY, WEB | {"namespace": "lab"}], [(0, "a", 0, 5), (1, "a", 0, 5)], ""),
        ([EVEN, WEB], [(1, "a", 0, 5), (0, "b", 1, 5)], "skew"),
        ([EVEN], [(0, "a", 0, 5), (0, "b", 0, 5)], "skew"),
        ([EVEN, WEB], [(0, "a", 0, 5), (1, "b", 0, 5)], ""),
        ([EVEN], [(0, "a", 0, 5), (0, "b", 0, 5), (0, "c", 0, 5)], ""),
        ([EVEN], [(0, "a", 0, 5), (0, "c", 0, 2), (0, "b", 2, 5)], ""),
        ([EVEN], [(0, "a", 0, 5), (0, "c", 0, 2), (0, "b", 3, 5)], "skew"),
        ([{"parallelism": 1}], [(0, "a", 0, 5), (0, "b", 4, 9)], "parallelism"),
        ([{"parallelism": 1}], [(0, "a", 0, 5), (0, "b", 5, 9)], ""),
    ],
)
def test_rules_among_containers(jobs, stays, what):
    found = faults(jobs, stays)
    assert re.search(f"{what}.*job_id 0", found) if what else found == ""


@pytest.mark.parametrize("seed", range(10))
def test_spreads_and_anti_affinity_against_counting_by_hand(seed):
    random = np.random.default_rng(seed)
    jobs = [(EVEN, WEB, SHY)[kind] for kind in random.choice(3, 7, p=[0.6, 0.2, 0.2])]
    starts = random.uniform(0, 9, 7)
    stays = [(job, random.choice(list("abc")), t, t + 4) for job, t in enumerate(starts)]
    wrong = set()
    for job, machine, start, end in stays:
        webs = [(m == "c", s, e) for other, m, s, e in stays if jobs[other] is not SHY]
        counts = [sum(z == zone and s < start < e for z, s, e in webs) for zone in (0, 1)]
        if jobs[job] is EVEN and counts[machine == "c"] + 1 - min(counts) > 1:
            wrong.add("skew")
        if jobs[job] is SHY and any(
            z == (machine == "c") and s < end and e > start for z, s, e in webs
        ):
            wrong.add("anti-affinity")
    assert set(re.findall("skew|anti-affinity", faults(jobs, stays))) == wrong


def test_a_column_of_numbers_can_be_a_domain():
    result = run([{"node_affinity": "Rack>1"}], MACHINES.assign(rack=[1, 1, 2]))
    assert (result.containers["machine"].tolist(), result.audit()) == (["c"], [])


def test_a_job_that_stays_pending_names_the_filters(tmp_path):
    machines = MACHINES.assign(
        taints=["node.kubernetes.io/unschedulable:NoSchedule", "d:NoExecute", ""]
    )
    jobs = [{"cpu": 9}, {"submit_time": 1}, {"node_affinity": "zone=x"}, {"cpu": 99}]
    run(jobs, machines).save(tmp_path / "run")
    result = conflict_sched.Result.load(tmp_path / "run")
    assert result.audit() == []
    assert result.jobs["status_reason"].dropna().tolist() == [
        "it may use no machine; machines refused by cordon 1, taints 1, node_affinity 1",
        "needs cpu 99, and the largest machine that it may use has 9; "
        "machines refused by cordon 1, taints 1",
    ]
    columns = ["cordon", "taints", "node_affinity", "insufficient_cpu", "feasible"]
    assert result.pending().sort_index()[columns].to_numpy().tolist() == [
        *([1, 1, 0, 1, 0], [1, 1, 1, 0, 0], [1, 1, 0, 1, 0])
    ]
    assert "Machines refused: cordon 1, taints 1, insufficient_cpu 1." in repr(result.explain(1))


def first_refusals(result, nodes):
    """The table of pending jobs, had job i been put on nodes[i], or refused, at time i."""
    jobs = result.jobs.assign(
        machine=nodes, time=np.arange(len(nodes), dtype=float), status="finished"
    )
    bound = jobs["machine"].notna()
    names = ["job_id", "machine", *result.summary["utilisation_by_resource"]]
    containers = jobs[names].assign(start_time=jobs["time"], end_time=1e6)[bound]
    attempts = jobs[["job_id"]].assign(
        **dict.fromkeys(("snapshot_time", "decided_time", "end_time"), jobs["time"]),
        **dict.fromkeys(("claims", "accepted"), bound.astype(int)),
        wait_reason=np.where(bound, "", "room"),
    )
    return with_tables(result, jobs=jobs, containers=containers, attempts=attempts).pending()


def test_spread_and_anti_affinity_are_named():
    result = staged([WEB, EVEN, SHY, SHY, WEB], [])
    found = first_refusals(result, ["a", None, None, "c", None])
    assert found[["spread", "anti_affinity", "feasible"]].to_numpy().tolist() == [
        *([2, 0, 1], [0, 2, 1], [0, 1, 2])
    ]


REAL_WORDS = {
    "cordon": "were unschedulable",
    "taints": "untolerated taint",
    "node_affinity": "node affinity",
    "insufficient_cpu": "Insufficient cpu",
    "insufficient_memory": "Insufficient memory",
    "insufficient_gpu": "Insufficient nvidia",
    "spread": "topology spread",
    "anti_affinity": "anti-affinity",
    "feasible": "never said",
}


@pytest.mark.filterwarnings("ignore:.*manifests have none")
@pytest.mark.parametrize("case", ["plain-1", "plain-3", "most-1", "constrained-1", "constrained-3"])
def test_refusals_are_those_of_a_real_scheduler(shared, case):
    folder = shared(f"cases/real/k8s-{case}")
    answers = json.loads(gzip.decompress((folder / "answers.json.gz").read_bytes()))
    keys = {"cluster.machines_file": folder / "nodes.json.gz", "schedulers.count": 1}
    keys |= {"schedulers.placement": "first-fit", "schedulers.sizing": "max"}
    result = conflict_sched.run(None, keys, workload=load(folder / "manifests.json.gz"))
    assert list(labels.check(result)) == []
    found = first_refusals(result, [one["node"] for one in answers])
    refused = [one for one in answers if one["node"] is None]
    assert len(found) == len(refused) > 0
    for one in refused:
        said = one["first_refusal"].partition("preemption")[0]
        real = {
            n: sum(map(int, re.findall(rf"(\d+) [^,\d]*{w}", said))) for n, w in REAL_WORDS.items()
        }
        assert {n: found.loc[f"default/{one['pod']}"].get(n, 0) for n in real} == real
