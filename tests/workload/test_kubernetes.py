"""Pods, nodes and manifests, against Kubernetes' rules worked by hand."""

import json

import pytest
import yaml

import conflict_sched
from conflict_sched import InputError
from conflict_sched.workload import load
from conflict_sched.workload.formats.machines import read_machines
from conflict_sched.workload.parsing.quantities import quantity

pytestmark = pytest.mark.filterwarnings("ignore:.*pods have no end", "ignore:.*manifests have none")


def asks(cpu, **fields):
    return {"resources": {"requests": {"cpu": cpu}}, **fields}


def pod(name="a", status=None, **spec):
    return {
        "metadata": {"name": name, "creationTimestamp": "2024-03-01T08:00:00Z"},
        "spec": {"containers": [{}]} | spec,
        "status": {"phase": "Running", "startTime": "2024-03-01T08:00:10Z"} | (status or {}),
    }


@pytest.fixture
def dump(write):
    return lambda *pods: load(write(json.dumps(pods), "pods.json"))


def test_the_example_runs_where_its_selectors_say(examples, rows_of):
    with pytest.warns(UserWarning, match="2 of 3 pods have no end, so their durations are only"):
        workload = load(examples / "kubernetes")
    names = ["job_id", "submit_time", "recorded_start", "duration", "cpu", "memory", "gpu"]
    assert workload.jobs[[*names, "scheduler", "pod_labels"]].fillna(-1).to_numpy().tolist() == [
        ["shop/web", 0, 2, 3961, 0.5, 0.5, 0, "default-scheduler", "app=web"],
        ["lab/train", 300, 360, 3600, 2, 8, 1, "batch-scheduler", ""],
        ["lab/waiting", 3600, -1, 361, 64, 0, 0, "default-scheduler", ""],
    ]
    assert workload.priority.tolist() == [1000, 0, 0]
    assert (rows_of(workload, "pods"), rows_of(workload, "nodes")) == ((3, 3), (2, 2))
    scenario = {
        "workload": {"format": "kubernetes", "path": examples / "kubernetes/pods.yaml"},
        "cluster": {"machines_file": examples / "kubernetes/nodes.yaml"},
        "schedulers": {"sizing": "max"},
    }
    result = conflict_sched.run(scenario)
    assert (result.containers["machine"].tolist(), result.audit()) == (["east-1", "west-1"], [])


@pytest.mark.parametrize("cluster", [{}, {"cpu": 4, "memory": 16, "resources": {"gpu": 1}}])
@pytest.mark.filterwarnings("ignore:.*the cell is invented")
def test_pods_run_without_a_list_of_nodes(examples, cluster):
    workload = load(examples / "kubernetes/pods.yaml")
    scenario = {"cluster": cluster, "schedulers": {"sizing": "max"}}
    # An invented machine holds even the pod of 64 CPUs.
    finished = conflict_sched.run(scenario, workload=workload).summary["finished_jobs"]
    assert finished == (2 if cluster else 3)


@pytest.mark.parametrize(
    ("spec", "cpu"),
    [
        ({}, 0),
        ({"containers": [asks("100m"), asks("200m"), asks("100u")]}, 0.301),
        ({"containers": [asks("100m"), asks(2)]}, 2.1),
        ({"containers": [{"resources": {"limits": {"cpu": 3}}}]}, 3),
        ({"containers": [{"resources": {"limits": {"cpu": 3}, "requests": {"cpu": 0}}}]}, 0),
        ({"containers": [asks(1)], "initContainers": [asks(2), asks(4)]}, 4),
        ({"containers": [asks(3)], "initContainers": [asks(1, restartPolicy="Always")]}, 4),
        ({"initContainers": [asks(1, restartPolicy="Always"), asks(4)]}, 5),
        ({"initContainers": [asks(4), asks(1, restartPolicy="Always")]}, 4),
        ({"containers": [asks(1)], "overhead": {"cpu": "250m"}}, 1.25),
        ({"containers": [asks(1)], **asks(6)}, 6),
    ],
)
def test_the_effective_request(dump, spec, cpu):
    assert dump(pod(**spec)).jobs["cpu"].tolist() == [cpu]


def test_quantities():
    written = ("100m", "512Mi", "1G", "1e3", 2, "1.5Ki", "1E", "12k", "250000n")
    assert list(map(quantity, written)) == [0.1, 2**29, 1e9, 1e3, 2, 1536, 1e18, 12e3, 0.00025]


def test_a_pod_ends_with_its_last_container_or_is_cut(dump):
    def ended(*minutes):
        states = [{"terminated": {"finishedAt": f"2024-03-01T09:{m}:10+01:00"}} for m in minutes]
        return {"containerStatuses": [{"state": state} for state in states]}

    workload = dump(
        pod("a", {"phase": "Succeeded", **ended(20, 10)}),
        pod("b", ended(15)),  # another of its containers still runs
        pod("c", {"phase": "Failed"}),
        pod("d", {"phase": "Pending"}),
        pod("e", {"phase": "Failed", **ended(30)}),
    )
    assert workload.jobs["duration"].tolist() == [1200, 1811, 0, 1811, 1800]
    assert workload.report["notes"]["tasks cut at the end of the files"] == 2


def test_every_form_of_a_list_gives_the_same_jobs(write):
    pods = [pod("a", containers=[asks("1.5")], nodeSelector={"v": "1.10", "on": "no"}), pod("b")]
    forms = {
        "array.json": json.dumps(pods),
        "list.json": json.dumps({"kind": "PodList", "items": pods}),
        "stream.json": "\n".join(map(json.dumps, pods)),
        "list.yaml": yaml.safe_dump({"kind": "List", "items": pods}).replace("'", ""),
        "documents.yml": yaml.safe_dump_all([*pods, None]),
    }
    assert len({load(write(text, name)).digest() for name, text in forms.items()}) == 1


def test_the_public_samples(shared):
    nodes = read_machines(shared("traces/kubernetes/troubleshoot-nodes.json"))
    assert (len(nodes), nodes["cpu"].sum(), nodes["gpu"].sum()) == (7, 24, 1)
    assert nodes["memory"].sum() == pytest.approx(83.851, abs=5e-4)
    node = read_machines(shared("traces/kubernetes/open-simulator-node.yaml")).iloc[0]
    assert node[["cpu", "memory", "gpu", "gpu_model"]].tolist() == [64, 250, 2, "V100"]
    job = load(shared("traces/kubernetes/open-simulator-job.yaml")).jobs.iloc[0]
    assert job[["tasks", "cpu", "memory"]].tolist() == [1, 0.1, 100 / 1024]


ALIASES = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", json.dumps([pod(containers=[asks("two")])]), r"item 1: spec.containers\[0\]"),
        ("a.json", json.dumps([pod(status={"startTime": "soon"})]), "status.startTime is 'soon'"),
        ("a.json", json.dumps([pod(containers=7)]), "spec.containers is 7"),
        ("a.json", '{"items": [', "not valid JSON"),
        ("a.json", "[" * 100_000, "not valid JSON"),
        ("a.json", '{"kind": "NodeList", "items": [{}]}', "cluster.machines_file"),
        ("a.yaml", "NAME READY STATUS AGE\nweb 1/1 Running 3d\n", "-o json"),
        ("a.yaml", "a: [b", "not valid YAML"),
        ("a.yaml", "a: !!python/name:os.getcwd", "not valid YAML"),
        ("a.yaml", ALIASES, "past a limit"),
        ("a.yaml", "[" * 100_000, "past a limit|nesting depth"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_faulty_file_is_refused_with_its_cause(write, name, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content, name))
