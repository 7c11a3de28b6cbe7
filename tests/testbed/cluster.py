"""What a test does to the test bed as its administrator, and how it runs a scenario there."""

import secrets
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress

import pandas as pd

import conflict_sched
from conflict_sched.apiserver.client import Refusal
from conflict_sched.engine.kubernetes.driver import run_on_cluster
from conflict_sched.engine.running import inputs
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.testbed.bed import NAMESPACE, create, node
from tests.in_process import nearby
from tests.testbed.watcher import Watcher

RIVALS = ("default-scheduler",)
PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
ROOM = {"cpu": 4, "memory": 16 * 2**30, "pods": 110}
QUICK = {
    "schedulers.count": 2,
    "schedulers.sizing": "max",
    "schedulers.job_time": 0.01,
    "schedulers.container_time": 0.0,
    "commit.retry_delay": 0.05,
    "jobs.release": "container",  # or jobs that each hold a part could fill the pool, and wait
    "live.speed": 1.0,
    "kubernetes.max_seconds": 100,
}


def jobs(count=12, tasks=2, duration=0.3, apart=0.08, **columns):
    table = pd.DataFrame({"job_id": range(count), "tasks": tasks, "duration": duration, "cpu": 1})
    table = table.assign(submit_time=table.index * apart, memory=1).assign(**columns)
    return conflict_sched.workload.from_pandas(table)


def run_here(settings, workload):
    """With threads in place of Ray's actors, which take seconds to start."""
    given = inputs(load_scenario(settings), workload)
    record = run_on_cluster(*given, lambda setup: nullcontext(nearby(setup, True)))
    return conflict_sched.Result(**vars(record))


def until(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.02)
    return found


class Cluster:
    """A pool of three nodes for one test. Strangers' pods take 3 of its 12 CPUs."""

    def __init__(self, bed, admin):
        self.bed, self.admin, self._pool = bed, admin, secrets.token_hex(4)
        self.watcher, self.nodes, self._strangers = Watcher(bed.admin_kubeconfig), [], {}
        for _ in range(3):
            self.add_node()
        self.add_stranger("neighbour", "default", 0, 1)
        # It is as like one of a run's own as a pod can be, short of the run's id in its label.
        self.add_stranger("conflict-sched-0123456789-0", NAMESPACE, 1, 2)

    def add_node(self, room=(), **spec):
        name = f"pool-{self._pool}-{len(self.nodes)}"
        made = node(name, {"cpu": "4", "memory": "16Gi", **dict(room)}) | {"spec": spec}
        made["metadata"]["labels"]["pool"] = self._pool
        create(self.admin, made)
        self.nodes.append(name)
        return made

    def add_stranger(self, name, namespace, machine, cpu, **labels):
        container = {"name": "own", "image": "own", "resources": {"requests": {"cpu": str(cpu)}}}
        container["env"] = [{"name": "PASSWORD", "value": "a-strangers-secret"}]
        about = {"name": name, "namespace": namespace}
        pod = {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": about | {"labels": {"conflict-sched/run": "x"} | labels},
            "spec": {"containers": [container], "nodeName": self.nodes[machine]},
        }
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        self._strangers[path] = create(self.admin, pod)["metadata"]["uid"]
        until(lambda: self.admin.request("GET", path)["status"]["phase"] == "Running")

    def own_pods(self, phase=None):
        selector = f"status.phase={phase}" if phase else ""
        pods = self.admin.items("/api/v1/pods", fieldSelector=selector)
        return [pod for pod in pods if pod["metadata"]["uid"] not in self._strangers.values()]

    def delete(self, pod):
        self.admin.request("DELETE", f"{PODS}/{pod['metadata']['name']}")

    def settings(self, **changes):
        return QUICK | self.bed.overrides | {"kubernetes.nodes.pool": self._pool} | changes

    def run(self, workload, meanwhile=lambda: None, **changes):
        with ThreadPoolExecutor(1) as pool:
            side = pool.submit(meanwhile)
            result = run_here(self.settings(**changes), workload)
            side.result()
        return self.checked(result, workload)

    def checked(self, result, workload):
        """No job is lost, no pod is bound twice, and no node runs more than it has."""
        assert result.summary["unfinished_jobs"] == 0
        assert result.audit() == []
        assert conflict_sched.replay(result, workload=workload).jobs.equals(result.jobs)
        self.catch_up()
        for pod in result.containers.dropna(subset="pod_name").itertuples():
            assert len(self.watcher.uids[pod.pod_name]) <= 1
            assert self.watcher.nodes[pod.pod_name] <= {pod.machine}
        assert not self.overfilled(self.watcher.running)
        return result

    def catch_up(self):
        """Returns once the watcher has seen all that has happened so far."""

        def is_seen():
            spec = {"containers": [{"name": "c", "image": "c"}], "schedulerName": "nobody"}
            mark = self.admin.request("POST", PODS, {"metadata": {"name": name}, "spec": spec})
            self.delete(mark)
            time.sleep(0.05)
            return name in self.watcher.deleted

        name = f"mark-{secrets.token_hex(4)}"
        until(is_seen)

    def overfilled(self, most):
        return [name for name, held in most.items() if any(held[r] > ROOM[r] for r in ROOM)]

    def assert_clean(self):
        assert [pod["metadata"]["name"] for pod in self.own_pods()] == []
        for path, uid in self._strangers.items():
            pod = self.admin.request("GET", path)
            assert (pod["metadata"]["uid"], pod["status"]["phase"]) == (uid, "Running")
            assert "deletionTimestamp" not in pod["metadata"]

    def tidy(self):
        self.watcher.stop()
        for namespace in ("default", NAMESPACE):
            path = f"/api/v1/namespaces/{namespace}/pods"
            self.admin.request("DELETE", path, gracePeriodSeconds=0)
        for name in self.nodes:
            with suppress(Refusal):
                self.admin.request("DELETE", f"/api/v1/nodes/{name}")
