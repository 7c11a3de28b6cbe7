"""Taints, affinity and the rules among pods, against Kubernetes' rules worked by hand."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.cluster.labels.constraints import allowed_machines, has_constraints
from conflict_sched.cluster.labels.pod_rules import pod_rules
from conflict_sched.cluster.labels.preferences import preferences
from conflict_sched.scenario.tables.ranking import RankingSettings
from conflict_sched.workload import from_pandas, load

MACHINES = pd.DataFrame(
    {
        "machine": list("abcd"),
        "cpu": 4,
        "memory": 4,
        "labels": ["zone=east;cores=8", "zone=east;cores=16;disk=ssd", "zone=west;cores=x", ""],
    }
)
TAINTED = MACHINES.assign(
    taints=["", "gpu=yes:NoSchedule", "db:NoExecute, spot:PreferNoSchedule", "x:PreferNoSchedule"]
)
JOB = {"submit_time": 0, "tasks": 1, "duration": 1, "cpu": 1, "memory": 1}


def tables(*jobs, machines=MACHINES):
    jobs = pd.DataFrame([JOB | {"job_id": place} | job for place, job in enumerate(jobs)])
    workload = from_pandas(jobs, machines)
    return workload.jobs, workload.machines


def allowed(job, machines):
    jobs, machines = tables(job, machines=machines)
    assert has_constraints(jobs, machines)
    rows, row = allowed_machines(jobs, machines, SimpleNamespace(ranking=RankingSettings()))
    assert rows[0].all()
    return "".join(machines["machine"][rows[row[0]]])


@pytest.mark.parametrize(
    ("tolerations", "names"),
    [
        *[("", "ad"), ("gpu", "abd"), ("gpu=no", "ad"), ("gpu=yes:NoExecute", "ad")],
        *[("gpu=yes:NoSchedule; db=", "abcd"), ("*", "abcd"), ("*:NoExecute", "acd")],
    ],
)
def test_taints(tolerations, names):
    assert allowed({"tolerations": tolerations}, TAINTED) == names


@pytest.mark.parametrize(
    ("affinity", "names"),
    [
        *[("zone=east", "ab"), ("zone != east", "cd"), ("zone in (west, north)", "c")],
        *[("zone notin (east,west)", "d"), ("disk", "b"), ("zone,!disk", "ac"), ("cores>8", "b")],
        *[("cores<16", "a"), ("disk | zone=west", "bc"), ("metadata.name=d", "d"), ("!*", "")],
        ("kubernetes.io/hostname in (a,c)", "ac"),
    ],
)
def test_node_affinity(affinity, names):
    assert allowed({"node_affinity": affinity}, MACHINES) == names


def test_constraints_combine():
    assert allowed({"spread": "app per zone"}, TAINTED) == "a"
    job = {"labels": "zone=east", "node_affinity": "cores>8|!zone", "tolerations": "gpu"}
    assert allowed(job, TAINTED) == "b"


def test_preferences():
    wish = {"preferred_nodes": "80: zone=east; 5: disk", "tolerations": "spot;x"}
    taints, row, weights, own = preferences(*tables({}, wish, machines=TAINTED))
    assert (taints.tolist(), row.tolist()) == ([[0, 0, 0, 0], [0, 0, 1, 1]], [1, 0])
    assert (weights.tolist(), own.tolist()) == ([[0, 0, 0, 0], [80, 85, 0, 0]], [0, 1])
    assert (taints.dtype, weights.dtype) == (np.int32, np.int32)


def passing(running, job, machines=MACHINES):
    """The machines that the rules leave `job`, beside other jobs on the machines named."""
    rules = pod_rules(*tables(job, *(one for one, _ in running), machines=machines))
    passes = np.ones(4, bool)
    for tally, skew, least_domains in rules.rules[rules.kind[0]]:
        domain = rules.domains[rules.tallies[tally]]
        counts = np.zeros(domain.max() + 2, int)
        for kind, (_, name) in zip(rules.kind[1:], running, strict=True):
            counts[domain["abcd".index(name)]] += tally in rules.counted_in[kind]
        least = counts[:-1].min() if len(counts) > least_domains else 0
        own = tally in rules.counted_in[rules.kind[0]]
        fits = counts[domain] + own - least <= skew if skew else counts[domain] == 0
        passes &= np.where(domain < 0, skew == 0, fits)
    return "".join(np.array(list("abcd"))[passes])


WEB = {"pod_labels": "app=web"}


def test_anti_affinity_binds_both_ways_within_its_namespaces():
    shy = {"anti_affinity": "app=web per zone"}
    assert passing([(WEB, "a"), (WEB, "d")], shy) == passing([(shy, "a")], WEB) == "cd"
    assert passing([(shy, "a")], shy) == "abcd"
    abroad = WEB | {"namespace": "lab"}
    assert passing([(abroad, "a")], shy) == "abcd"
    for namespaces in ("*", "shop|lab"):
        far = {"anti_affinity": f"app=web per kubernetes.io/hostname namespaces={namespaces}"}
        assert passing([(abroad, "a")], far) == passing([(far, "a")], abroad) == "bcd"
    assert pod_rules(*tables(WEB | {"spread": ""})) is None


@pytest.mark.parametrize(
    ("options", "more", "running", "names"),
    [
        ("", {}, "a", "c"),
        ("maxSkew=2", {}, "a", "abc"),
        ("", {}, "ac", "abc"),
        ("minDomains=3", {}, "ac", ""),
        ("", {"pod_labels": ""}, "a", "abc"),
        ("", {"node_affinity": "zone=east"}, "a", "ab"),
        ("nodeAffinityPolicy=Ignore", {"labels": "zone=east"}, "a", "c"),
        ("nodeTaintsPolicy=Honor", {}, "a", "a"),
    ],
)
def test_spread(options, more, running, names):
    job = WEB | {"spread": f"app=web per zone {options}"} | more
    assert passing([(WEB, name) for name in running], job, TAINTED) == names


@pytest.mark.parametrize(
    ("column", "cell", "advice"),
    [
        ("tolerations", "gpu:Never", "An effect is"),
        ("node_affinity", "zone in east", "is not one of"),
        ("node_affinity", "zone in (east", "is not one of"),
        ("node_affinity", "a=b;c=d", "is not one of"),
        ("preferred_nodes", "zone=east", "a weight"),
        ("anti_affinity", "app=web", "per zone"),
        ("spread", "app per zone maxSkew=0", "at least 1"),
        ("spread", "app per zone skew=1", "maxSkew"),
        ("pod_labels", "web", "key=value"),
        ("parallelism", 0, "at least 1"),
        ("preempts", "maybe", "true or false"),
    ],
)
def test_a_faulty_cell_is_named(column, cell, advice):
    with pytest.raises(InputError, match=f"row 1: {column} is .*{advice}"):
        tables({}, {column: cell})


def test_a_taint_needs_its_effect():
    with pytest.raises(InputError, match="row 0: taints is 'gpu=yes'"):
        tables({}, machines=MACHINES.assign(taints="gpu=yes"))


def test_blanks_mean_the_defaults(tmp_path):
    (tmp_path / "jobs.csv").write_text(
        "job_id,submit_time,tasks,duration,cpu,memory,preempts,parallelism,scored_cpu,spread\n"
        'a,0,5,1,2,1,,,,\nb,0,5,1,0,1,no,2,100m,"app in (a,b) per zone"\n'
    )
    workload = load(tmp_path / "jobs.csv")
    assert workload.resources == ("cpu", "memory")
    assert workload.jobs[["preempts", "parallelism", "scored_cpu", "spread"]].values.tolist() == [
        [True, 5, 2, ""],
        [False, 2, 0.1, "app in (a,b) per zone"],
    ]
