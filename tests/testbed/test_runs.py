"""Runs on real servers, where nothing goes wrong."""

import shlex
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import conflict_sched
from conflict_sched.experiments.report.report import write_report
from tests.testbed.cluster import RIVALS, jobs, until


def test_four_actors_schedule_500_jobs_on_100_nodes(cluster, local_ray, tmp_path):
    for name in cluster.nodes:
        cluster.admin.request("DELETE", f"/api/v1/nodes/{name}")
    result = conflict_sched.run("cluster", cluster.bed.overrides, out=tmp_path / "run")
    assert (len(result.jobs), len(result.machines), len(result.summary["schedulers"])) == (
        500,
        100,
        4,
    )
    cluster.checked(conflict_sched.Result.load(tmp_path / "run"), None)
    assert result.summary["conflicts"] > 0
    assert result.scenario["live"]["speed"] == 1
    assert set(result.containers["pod_name"]) <= cluster.watcher.deleted
    assert not cluster.overfilled(cluster.watcher.bound)
    assert max(held["cpu"] for held in cluster.watcher.bound.values()) == 4
    assert "mean response" in write_report(str(tmp_path / "run")).read_text("utf-8").lower()
    assert "wall clock" in str(result.explain(result.jobs["job_id"][0]))
    twin = conflict_sched.run(conflict_sched.calibrate(tmp_path / "run", tmp_path / "twin"))
    assert twin.jobs["job_id"].equals(result.jobs["job_id"])
    assert twin.scenario["jobs"]["startup"] == pytest.approx(result.summary["mean_start_lag"])


def test_a_kube_scheduler_places_its_share_of_the_jobs(cluster):
    result = cluster.run(jobs(30, apart=0.02), **{"kubernetes.rivals.s1": RIVALS[0]})
    pods = result.containers.merge(result.jobs[["job_id", "scheduler"]]).dropna(subset="pod_name")
    specs = pods["pod_name"].map(lambda name: cluster.watcher.seen[name]["spec"])
    is_handed_over = specs.map(lambda spec: spec["preemptionPolicy"] == "Never")
    assert is_handed_over.equals(pods["scheduler"] == "s1")
    assert 0 < is_handed_over.sum() < len(pods)


def test_a_kube_scheduler_keeps_off_a_node_that_joins_later(cluster):
    def join():
        until(cluster.own_pods)
        cluster.add_node({"cpu": "400"})  # the emptiest, which it would always choose

    rival = {"schedulers.count": 1, "kubernetes.rivals.s0": RIVALS[0]}
    assert len(cluster.run(jobs(6, tasks=1, apart=0.3), join, **rival).machines) == 3


def test_only_its_own_pods_are_evicted(cluster):
    work = jobs(2, tasks=[9, 4], duration=[1.5, 0.2], apart=0.5, priority=[0, 5])
    result = cluster.run(work, **{"commit.preempt": "kubernetes"})
    assert result.summary["evicted_containers"] == 4
    assert not cluster.overfilled(cluster.watcher.bound)


def test_requests_taints_and_the_limit_on_pods_reach_the_kubelet_as_the_cell_has_them(cluster):
    taint = {"key": "kept", "value": "yes", "effect": "NoExecute"}
    cluster.add_node({"pods": "3", "nvidia.com/gpu": "8"}, taints=[taint])
    work = jobs(5, tasks=1, apart=0, cpu=4 / 3, memory=16 / 3, gpu=1, tolerations="kept")
    small = work.replace(jobs=work.jobs.assign(cpu=0.0004, memory=0))
    for one, cpu in ((work, "1333m"), (small, "0")):
        result = cluster.run(one)
        assert result.summary["conflicts_by_cause"]["kubelet"] == 0
        assert cluster.watcher.bound[cluster.nodes[-1]]["pods"] == 3
        spec = cluster.watcher.seen[result.containers["pod_name"][0]]["spec"]
        assert spec["containers"][0]["resources"]["requests"]["cpu"] == cpu
        assert spec["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] == "1"
        assert "kept" in [one["key"] for one in spec["tolerations"]]


def test_the_stand_in_ends_a_pod_that_sleeps_and_one_that_is_deleted_gracefully(cluster):
    path = "/api/v1/namespaces/default/pods"
    for name, seconds in (("short", "0.1"), ("long", "600")):
        container = {"name": "c", "image": "c", "command": ["sleep"], "args": [seconds]}
        spec = {"containers": [container], "nodeName": cluster.nodes[2]}
        cluster.admin.request("POST", path, {"metadata": {"name": name}, "spec": spec})
    assert until(lambda: cluster.own_pods("Succeeded"))[0]["metadata"]["name"] == "short"
    until(lambda: cluster.own_pods("Running"))
    for name in ("short", "long"):
        cluster.admin.request("DELETE", f"{path}/{name}")
    until(lambda: not cluster.own_pods(), 20)  # its grace period is 30 s


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_one_command_starts_a_test_bed_on_loopback_and_nothing_outlasts_it(programs, stop):
    words = [sys.executable, "-m", "conflict_sched", "kubernetes", "testbed", "--nodes", "2"]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as bed:
        try:
            _, keys, admin = (bed.stdout.readline() for _ in range(3))
            children = psutil.Process(bed.pid).children()
            sockets = [one for child in children for one in child.net_connections()]
            assert {one.laddr.ip for one in sockets} == {"127.0.0.1"}
            assert "kubernetes.context=testbed" in shlex.split(keys)
            folder = Path(shlex.split(admin)[-1]).parent
            assert folder.stat().st_mode & 0o077 == 0
        finally:
            bed.send_signal(stop)
    assert bed.returncode == (0 if stop == signal.SIGTERM else -stop)
    until(lambda: all(not one.is_running() or one.status() == "zombie" for one in children))
    assert not folder.exists()
