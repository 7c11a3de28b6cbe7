"""Small dumps and manifests, replayed with no other key, against what a cluster would do."""

import json
from datetime import UTC, datetime

import pytest

import conflict_sched
from conflict_sched.result.display import headline
from conflict_sched.result.lead import lead

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*pods have no end", "ignore:.*manifests have none", "ignore:.*not modelled"
)
MONTH = 30 * 86_400


def stamp(seconds):
    return datetime.fromtimestamp(1.7e9 + seconds, UTC).isoformat()


def node(name, cpu, labels=None, **spec):
    status = {"allocatable": {"cpu": cpu, "memory": "64Gi"}}
    about = {"name": name, "labels": labels}
    return {"kind": "Node", "metadata": about, "spec": spec, "status": status}


def asking(cpu=1, **spec):
    return {"containers": [{"resources": {"requests": {"cpu": cpu}}}], **spec}


def pod(name, created=0, waited=0, owner="ReplicaSet", **spec):
    started = {} if waited is None else {"phase": "Running", "startTime": stamp(created + waited)}
    about = {"creationTimestamp": stamp(created), "ownerReferences": [{"kind": owner}]}
    status = {"phase": "Pending"} | started
    return {"metadata": {"name": name} | about, "spec": asking(**spec), "status": status}


def replicas(name, count, kind="Deployment", **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": asking(**spec)}
    spec = {"replicas": count, "template": template}
    return {"kind": kind, "metadata": {"name": name}, "spec": spec}


@pytest.fixture
def replay(write):
    def run(*objects, keys=None):
        path = write(json.dumps(objects), "cluster.json")
        result = conflict_sched.run({"workload": {"format": "kubernetes", "path": path}}, keys)
        assert result.audit() == []
        return result

    return run


def test_pending_pods_stay_pending_and_the_run_ends_with_the_dump(replay):
    waiting = [pod(f"p{number}", 10, None) for number in range(100)]
    result = replay(node("a", 1), pod("old", waited=5), *waiting, pod("new", MONTH, cpu=0))
    summary, fit = result.summary, result.summary["fit"]
    assert (summary["finished_jobs"], summary["pending_jobs"]) == (2, 100)
    assert summary["span"] == pytest.approx(MONTH, abs=3)
    assert (fit["verdict"], fit["recorded_pending"], fit["simulated_pending"]) == ("good", 100, 100)
    printed = str([*lead(result), *headline(result)])
    assert "100 in the log, and 100 here" in printed
    assert "was still pending when it expired; machines refused by insufficient_cpu 1" in printed


def test_the_fit_is_poor_if_a_pending_pod_finds_room(replay):
    fit = replay(node("a", 2), pod("old"), pod("p", 10, None)).summary["fit"]
    assert (fit["verdict"], fit["recorded_pending"], fit["simulated_pending"]) == ("poor", 1, 0)


def test_replicas_beyond_the_cell_stay_pending(replay):
    summary = replay(node("a", 8), replicas("web", 10)).summary
    assert (summary["finished_jobs"], summary["pending_jobs"]) == (8, 2)


@pytest.mark.parametrize("architecture", ["shared", "monolithic", "partitioned"])
def test_an_evicted_replica_stays_pending(replay, architecture):
    objects = node("a", 11), replicas("web", 11), replicas("urgent", 1, priority=9)
    summary = replay(*objects, keys={"commit.architecture": architecture}).summary
    assert (summary["evicted_containers"], summary["pending_jobs"]) == (1, 1)


def test_the_reason_names_each_filter(replay):
    rule = {"topologyKey": "zone", "labelSelector": {"matchLabels": {"app": "web"}}}
    nodes = node("a", 8, {"zone": "a"}), node("b", 8, {"zone": "b"}, unschedulable=True)
    jobs = replay(*nodes, replicas("web", 3, topologySpreadConstraints=[rule])).jobs
    assert list(jobs["status_reason"].str.endswith("by cordon 1, spread 1")) == [False, True, True]


def test_jobs_wait_for_each_other(replay):
    jobs = [replicas(name, 1, "Job", restartPolicy="Never") for name in "ab"]
    assert replay(node("a", 1), *jobs).summary["finished_jobs"] == 2


@pytest.mark.parametrize("effect", ["NoSchedule", "NoExecute"])
def test_a_static_pod_runs_on_its_tainted_node(replay, effect):
    nodes = node("control", 4, taints=[{"key": "control-plane", "effect": effect}]), node("w", 4)
    result = replay(*nodes, pod("api", owner="Node", nodeName="control"), pod("web", 9))
    assert list(result.containers["machine"]) == ["control", "w"]


@pytest.mark.parametrize("key", ["dataset", "workload.geolocate.io/requiredLocation", "region"])
def test_a_node_selector_binds_whatever_its_key(replay, key):
    nodes = node("a", 1, {key: "x"}), node("b", 8, {key: "y"})
    result = replay(*nodes, replicas("web", 2, nodeSelector={key: "x"}))
    assert list(result.containers["machine"]) == ["a"]


@pytest.mark.parametrize("kind", ["Deployment", " deployment ", "DEPLOYMENT"])
def test_new_manifests_arrive_at_the_time_of_a_dump(replay, kind):
    applied = replicas("old", 1) | {"status": {"replicas": 1}}
    bare = {"kind": "Pod", "metadata": {"name": "bare"}, "spec": asking()}
    result = replay(
        node("a", 4), pod("old"), pod("z", 999), applied, bare, replicas("new", 3, kind)
    )
    assert list(result.jobs["submit_time"]) == [0, 999, 1000, 1001, 1001, 1001]
    assert list(result.jobs["status"]) == ["finished"] * 4 + ["unschedulable"] * 2
    assert (result.jobs["duration"][2], result.summary["fit"]["verdict"]) == (3600, "good")


@pytest.mark.parametrize("refused", [False, True])
def test_a_scheduler_that_bound_no_pod_is_named(replay, refused):
    waiting = pod("p", 0, None, schedulerName="typo")
    waiting["status"]["conditions"] = [{"type": "PodScheduled", "status": "False"}] * refused
    with pytest.warns(UserWarning, match=r"bound no pod: typo \(1\)"):
        result = replay(node("a", 4), pod("old"), waiting)
    assert len(result.summary["schedulers"]) == 1 + refused
    assert "typo (1)" in str(list(headline(result)))


def test_a_run_with_no_attempt_passes_the_audit(replay):
    assert replay(node("a", 1), replicas("web", 1, cpu=2)).summary["attempts"] == 0


def test_the_audit_knows_of_a_schedulers_own_evictions_in_flight(replay):
    """The second urgent pod is decided while the first is on its way to the best victim."""
    low = [replicas(f"low{rank}", 1, priority=rank) for rank in (0, 1)]
    keys = {"commit.lag": 0.5}
    result = replay(node("a", 1), node("b", 1), *low, replicas("both", 2, priority=5), keys=keys)
    assert result.summary["evicted_containers"] == 2
