"""Binds a second on the test bed: the `kubernetes` engine beside a real kube-scheduler.

    python benchmarks/kubernetes_binds.py [PODS] [ROUNDS]

Each binds a burst of the same pods on 100 nodes, with one decision for each pod, while the stand-in
for the kubelet starts them. A watch times the binds. The engine creates a pod with its node, so its
time includes the creation. A kube-scheduler needs the pod first, and is timed both with that and
without: for the second, it is paused until all the pods exist.
"""

import io
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager, redirect_stdout

import pandas as pd

import conflict_sched
from conflict_sched.apiserver.client import ALL_PODS, CONNECTIONS, ApiServer
from conflict_sched.apiserver.own_pods import OwnPods
from conflict_sched.apiserver.watch import Watch
from conflict_sched.testbed.bed import CONTEXT, NAMESPACE

RIVAL = "default-scheduler"
BASELINE = "kube-scheduler, with the pods' creation"


class Binds:
    """When a watch first showed any pod, and when it had shown them all as bound."""

    def __init__(self, count):
        self.count, self.bound, self.done = count, set(), threading.Event()
        self.first = self.last = self.spec = None

    def hear(self, news):
        for pod in news.present:
            self.first, self.spec = self.first or time.monotonic(), pod["spec"]
            if "nodeName" in pod["spec"] and not self.done.is_set():
                self.bound.add(pod["metadata"]["uid"])
                self.last = time.monotonic()
            if len(self.bound) == self.count:
                self.done.set()

    def rate(self):
        if not self.done.wait(600):
            sys.exit(f"Only {len(self.bound)} of {self.count} pods were bound.")
        return self.count / (self.last - self.first)


@contextmanager
def watched(bed, count):
    with closing(ApiServer(bed.admin_kubeconfig, CONTEXT, 60)) as server:
        binds, watch = Binds(count), Watch(server, ALL_PODS)
        watch.list()
        watch.start(binds.hear, print)
        yield binds


def engine(bed, count, schedulers):
    """The pods outlast the burst, so that no deletion competes with it."""
    jobs = pd.DataFrame({"job_id": range(count), "submit_time": 0, "duration": count / 80})
    workload = conflict_sched.workload.from_pandas(jobs.assign(tasks=1, cpu=0.1, memory=0.1))
    scenario = {
        "schedulers.count": schedulers,
        "schedulers.sizing": "max",
        "schedulers.placement": "kubernetes",
        "schedulers.job_time": 0.0,
        "schedulers.container_time": 0.0,
        "live.speed": 1.0,
    }
    with watched(bed, count) as binds, redirect_stdout(io.StringIO()):
        result = conflict_sched.run(scenario, bed.overrides, workload=workload)
        if faults := result.audit():
            sys.exit("\n".join(faults))
        if result.containers["end_time"].min() < result.containers["bound_time"].max():
            print("Some pods ended within the burst, which slowed the engine.", file=sys.stderr)
        return binds.rate(), binds.spec


def kube_scheduler(bed, count, spec, paused):
    spec = {key: value for key, value in spec.items() if key != "nodeName"}
    process = bed._processes[f"scheduler-{RIVAL}"]
    with closing(ApiServer(bed.kubeconfig, CONTEXT, 60)) as server, watched(bed, count) as binds:
        pods = OwnPods(server, NAMESPACE)
        if paused:
            process.send_signal(signal.SIGSTOP)
        with ThreadPoolExecutor(CONNECTIONS) as pool:
            list(
                pool.map(lambda n: pods.create(pods.manifest(pods.name(n), "", spec)), range(count))
            )
        if paused:
            binds.first = time.monotonic()
            process.send_signal(signal.SIGCONT)
        rate = binds.rate()
        pods.delete_all()
    return rate


def main(count=1000, rounds=3):
    rows = []
    with conflict_sched.Testbed(100, kube_schedulers=[RIVAL]) as bed:
        for _ in range(rounds):
            row = {}
            for actors in (1, 4):
                row[f"the engine, with {actors} actor{'s' * (actors > 1)}"], spec = engine(
                    bed, count, actors
                )
            row[BASELINE] = kube_scheduler(bed, count, spec, False)
            row["kube-scheduler, on pods that exist"] = kube_scheduler(bed, count, spec, True)
            rows.append(row)
    table = pd.DataFrame(rows).agg(["median", "min", "max"]).T
    print(f"Binds a second, over {rounds} bursts of {count:,} pods")
    print(table.assign(ratio=table["median"] / table["median"][BASELINE]).round(2).to_string())


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
