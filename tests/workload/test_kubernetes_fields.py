"""Each field of a pod, a controller or a node that changes scheduling is kept, or else named."""

import json

import pytest
import yaml

import conflict_sched
from conflict_sched import InputError
from conflict_sched.workload import load
from conflict_sched.workload.formats.machines import read_machines

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*pods have no end", "ignore:.*manifests have none", "ignore:.*not modelled"
)
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
HOST = "kubernetes.io/hostname"
ONE = {"schedulers.count": 1}


def thing(kind, name="a", about=None, **fields):
    return {"kind": kind, "metadata": {"name": name} | (about or {}), **fields}


def spec(cpu=1, **fields):
    requests = {"cpu": cpu, "memory": "1Gi"}
    return {"containers": [{"name": "c", "resources": {"requests": requests}}]} | fields


def pod(name="a", **fields):
    return thing("Pod", name, {"labels": {"app": "web", "v": "2"}}, spec=spec(**fields))


def dumped(name, created, status=None, **fields):
    time = f"2026-01-{created}Z"
    status = {"phase": "Running", "startTime": time} | (status or {})
    return thing("Pod", name, {"creationTimestamp": time}, spec=spec(**fields), status=status)


def controller(kind, name="a", template=None, **fields):
    return thing(kind, name, spec={"template": {"spec": template or spec()}, **fields})


def node(name="n", cpu=8, conditions=(), **fields):
    status = {"allocatable": {"cpu": cpu, "memory": "64Gi"}, "conditions": list(conditions)}
    return thing("Node", name, {"labels": {HOST: name}}, spec=fields, status=status)


def rule(key, operator, *values):
    return {"key": key, "operator": operator, "values": list(values)}


def requiring(*terms):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}}


def apart(**term):
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}} | term
    return {"affinity": {"podAntiAffinity": {REQUIRED: [term]}}}


def spreading(**fields):
    usual = {"topologyKey": "zone", "maxSkew": 1, "labelSelector": {"matchLabels": {"app": "web"}}}
    return {"topologySpreadConstraints": [usual | fields]}


@pytest.fixture
def read(write):
    return lambda *objects: load(write(json.dumps(objects), "all.json"))


def run(workload, keys=None):
    result = conflict_sched.run(None, ONE | (keys or {}), workload=workload)
    assert result.audit() == []
    return result


def test_replicas_are_placed_one_by_one(read, rows_of):
    workload = read(node(), controller("Deployment", replicas=10))
    assert (run(workload).jobs["start_time"] < 60).sum() == 8
    assert (rows_of(workload, "pods"), workload.system) == ((1, 1), "kubernetes")


def test_one_replica_is_evicted_for_one(read):
    urgent = controller("Deployment", "b", spec(priorityClassName="high"))
    high = thing("PriorityClass", "high", value=100)
    workload = read(node(cpu=11), high, controller("Deployment", replicas=11), urgent)
    assert (
        run(workload, {"commit.preempt": "kubernetes"}).tables["evictions"]["containers"].sum() == 1
    )


@pytest.mark.parametrize(("policy", "evicted"), [("Never", 0), ("PreemptLowerPriority", 1)])
def test_the_preemption_policy(read, policy, evicted):
    result = run(read(node(cpu=1), pod(), pod("b", priority=9, preemptionPolicy=policy)))
    assert len(result.tables["evictions"]) == evicted


def test_too_many_replicas_are_refused(read):
    with pytest.raises(InputError, match=r"item 1 brings the manifests to 9,000,000 pods"):
        read(controller("StatefulSet", replicas=9_000_000))


def test_priority_classes(read):
    workload = read(
        thing("PriorityClass", "usual", value=1000, globalDefault=True),
        thing("PriorityClass", "polite", value=5, preemptionPolicy="Never"),
        *(
            pod(),
            pod("b", priorityClassName="polite"),
            pod("c", priority=7, preemptionPolicy="Never"),
        ),
    )
    assert workload.priority.tolist() == [1000, 5, 7]
    assert workload.jobs["preempts"].tolist() == [True, False, False]


def test_jobs_and_cron_jobs(read, rows_of):
    nightly = {"jobTemplate": controller("Job", completions=3)}
    workload = read(
        controller("Job", "z", completions=12, parallelism=2),
        controller("Job", "queue", parallelism=4),
        controller("Job", "few", completions=2, parallelism=9),
        controller("Job", "held", suspend=True),
        thing("CronJob", "cron", spec=nightly),
        thing("CronJob", "off", spec=nightly | {"suspend": True}),
        pod("gated", schedulingGates=[{"name": "x"}]),
    )
    assert workload.jobs[["job_id", "tasks", "parallelism"]].to_numpy().tolist() == [
        *(["default/z", 12, 2], ["default/queue", 4, 4]),
        *(["default/few", 2, 2], ["default/cron", 3, 1]),
    ]
    assert rows_of(workload, "pods") == (7, 4)


def test_a_daemon_set_has_a_pod_on_each_node_that_suits_it(read):
    tainted = node("t", taints=[{"key": "db", "effect": "NoSchedule"}])
    workload = read(node(), node("c", unschedulable=True), tainted, controller("DaemonSet"))
    for keys in ({}, {"cluster.machines": 6}):
        placed = run(workload, keys).containers[["job_id", "machine"]].to_numpy().tolist()
        assert placed == [["default/a-n", "n"], ["default/a-c", "c"]]


def test_a_manifest_that_names_its_node_passes_a_cordon(read):
    workload = read(node(), node("c", unschedulable=True), pod(nodeName="c"), pod("b"))
    assert run(workload).containers["machine"].tolist() == ["c", "n"]


def test_limit_ranges_and_runtime_classes(read):
    limit = {
        "type": "Container",
        "default": {"cpu": 2, "memory": "4Gi"},
        "defaultRequest": {"cpu": 1},
    }
    bare = {"containers": [{}]}
    workload = read(
        thing("LimitRange", spec={"limits": [limit]}),
        thing("RuntimeClass", "vm", overhead={"podFixed": {"cpu": "250m"}}),
        pod("a", **bare),
        pod("b", containers=[{"resources": {"limits": {"cpu": 3}}}], runtimeClassName="vm"),
        thing("Pod", "c", {"namespace": "lab"}, spec=bare),
    )
    assert workload.jobs[["cpu", "memory"]].to_numpy().tolist() == [[1, 4], [3.25, 4], [0, 0]]


def test_the_score_counts_a_request_for_each_container_without_one(read):
    jobs = read(pod(containers=[{}, {}, *spec(0)["containers"]])).jobs
    assert (jobs["scored_cpu"][0], jobs["scored_memory"][0] * 1024) == (0.2, 1424)
    assert "scored_cpu" not in read(pod()).jobs


def test_amounts_are_exact_in_bytes(read):
    containers = [{"resources": {"requests": {"memory": m}}} for m in ("1G", 123_456_789, "1500m")]
    assert read(pod(containers=containers)).jobs["memory"][0] * 2**30 == 1_123_456_791


@pytest.mark.parametrize(
    ("fields", "column", "text"),
    [
        (
            {"tolerations": [{"operator": "Exists"}, {"key": "a", "effect": "NoExecute"}]},
            *("tolerations", "*;a=:NoExecute"),
        ),
        (
            requiring(
                {"matchExpressions": [rule("a", "NotIn", "x", "y"), rule("b", "Gt", "3")]},
                {"matchFields": [rule("metadata.name", "In", "n")]},
                {"matchExpressions": [rule("c", "DoesNotExist"), rule("d", "Exists")]},
            ),
            *("node_affinity", "a notin (x,y),b>3 | metadata.name=n | !c,d"),
        ),
        (requiring({}), "node_affinity", "!*"),
        (
            {
                "affinity": {
                    "nodeAffinity": {
                        PREFERRED: [
                            {
                                "weight": 9,
                                "preference": {"matchExpressions": [rule("a", "In", "x")]},
                            }
                        ]
                    }
                }
            },
            *("preferred_nodes", "9: a=x"),
        ),
        (apart(mismatchLabelKeys=["v"]), "anti_affinity", "app=web,v!=2 per zone"),
        (apart(labelSelector={}, namespaceSelector={}), "anti_affinity", "* per zone namespaces=*"),
        (
            apart(namespaces=["x"], namespaceSelector={"matchLabels": {"team": "ml"}}),
            *("anti_affinity", "app=web per zone namespaces=lab|x"),
        ),
        (
            spreading(maxSkew=2, minDomains=3, matchLabelKeys=["v", "w"], nodeTaintsPolicy="Honor"),
            *("spread", "app=web,v=2 per zone maxSkew=2 minDomains=3 nodeTaintsPolicy=Honor"),
        ),
        (spreading(labelSelector=None), "spread", "!* per zone"),
    ],
)
def test_rules_become_columns(read, fields, column, text):
    workload = read(pod(**fields), thing("Namespace", "lab", {"labels": {"team": "ml"}}))
    assert workload.jobs[column].tolist() == [text]
    assert workload.report["notes"]["constraints not modelled"] == ""


@pytest.mark.parametrize(
    ("other", "name"),
    [
        (pod(affinity={"podAffinity": {REQUIRED: [{}]}}), "pod affinity"),
        (pod(**spreading(whenUnsatisfiable="ScheduleAnyway")), "ScheduleAnyway spread"),
        (pod(hostNetwork=True, containers=[{"ports": [{"containerPort": 80}]}]), "host port"),
        (pod(volumes=[{"name": "v", "ephemeral": {}}]), "persistent volume"),
        (pod(tolerations=[{"key": "a", "tolerationSeconds": 5}]), "tolerationSeconds"),
        (pod(priority=1), "grace period of a pod that could be evicted"),
        (pod(schedulingGates=[{"name": "x"}]), "scheduling gate"),
        (controller("ReplicaSet"), "default spread of replicas"),
        (controller("DaemonSet"), "DaemonSet with no nodes listed beside it"),
        (thing("PodDisruptionBudget"), "PodDisruptionBudget"),
        (node() | {"status": node()["status"] | {"images": [{}]}}, "score for images on a node"),
    ],
)
def test_what_is_not_modelled_is_named(read, other, name):
    with pytest.warns(UserWarning, match=name):
        workload = read(pod("plain", volumes=[{"name": "v", "emptyDir": {}}]), other)
    assert workload.report["notes"]["constraints not modelled"] == f"{name} (1)"


def test_the_state_of_a_node_becomes_taints(write):
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    nodes = [
        node("a", conditions=[{"type": "Ready", "status": "True"}]),
        node("b", unschedulable=True, taints=[cordon]),
        node("c", conditions=[{"type": "Ready", "status": "Unknown"}]),
        node("d", conditions=[{"type": "DiskPressure", "status": "True"}]),
    ]
    taints = read_machines(write(json.dumps(nodes), "nodes.json"))["taints"]
    assert taints.str.replace("node.kubernetes.io/", "").tolist() == [
        *("", "unschedulable:NoSchedule"),
        *("unreachable:NoSchedule;unreachable:NoExecute", "disk-pressure:NoSchedule"),
    ]


def test_a_failed_pod_keeps_no_room(read):
    workload = read(
        node(cpu=4),
        dumped("refused", "01T00:00:00", {"phase": "Failed"}, cpu=3),
        dumped("replacement", "01T00:01:00", cpu=3),
        dumped("newest", "31T00:00:00", cpu="100m"),
    )
    jobs = run(workload).jobs
    assert (jobs["start_time"] - jobs["submit_time"]).max() < 1


@pytest.mark.parametrize(
    ("asked", "reason", "cpu"), [(64, "Infeasible", 2), (4, "Deferred", 4), (1, "", 2)]
)
def test_a_pod_that_is_being_resized(read, asked, reason, cpu):
    status = {
        "conditions": [{"type": "PodResizePending", "reason": reason}],
        "containerStatuses": spec(2)["containers"],
    }
    assert read(dumped("db", "01T00:00:00", status, cpu=asked)).jobs["cpu"].tolist() == [cpu]


def test_pods_keep_their_order_and_pending_ones_are_kept(read):
    waiting = {"phase": "Pending", "startTime": None}
    pods = [dumped(name, "01T00:00:00", waiting) for name in ("zzz", "b", "aa")]
    jobs = read(dumped("late", "01T00:00:09", waiting), *pods).jobs
    assert jobs["job_id"].str.removeprefix("default/").tolist() == ["zzz", "b", "aa", "late"]
    assert jobs["duration"].tolist() == [11, 11, 11, 2]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-be", "utf-8-sig", "utf-32"])
@pytest.mark.parametrize(("name", "text"), [("a.json", json.dumps), ("a.yaml", yaml.safe_dump)])
def test_any_encoding_of_unicode(write, encoding, name, text):
    assert load(write(text(pod("é")).encode(encoding), name)).jobs["job_id"][0] == "default/é"
    with pytest.raises(InputError, match=r"containers is '?7"):
        load(write(text(pod(containers=7)).encode(encoding), name))


def test_cluster_info_dump(write):
    nodes, pods = (json.dumps({"items": [one]}) for one in (node(), dumped("a", "01T00:00:00")))
    folder = write(nodes, "dump/nodes.json").parent
    write(pods, "dump/shop/pods.json")
    write("{ a log", "dump/shop/a/logs.txt")
    logs = "==== START logs for container c of pod a ====\n{ a log\n==== END logs for c ====\n"
    for path in (folder, write(f"{nodes}\n{logs}{pods}\n{logs}", "printed.json")):
        result = run(load(path), {"cluster.machines_file": path})
        assert result.containers[["job_id", "machine"]].to_numpy().tolist() == [["default/a", "n"]]


@pytest.mark.filterwarnings("ignore:.*the cell is invented")
def test_an_invented_cell_has_what_pods_ask_for(read):
    arm = requiring({"matchExpressions": [rule("arch", "In", "arm", "x86")]})
    result = run(read(pod(nodeName="n7"), pod("b", **arm), pod("c", **spreading())))
    assert (result.summary["finished_jobs"], result.containers["machine"][0]) == (3, "n7")
