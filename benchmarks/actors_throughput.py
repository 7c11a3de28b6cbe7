"""Transactions a second under `actors` with 8 schedulers, and the bytes sent for each.

    python benchmarks/actors_throughput.py

The baseline is an empty call from one Ray actor to another, one at a time. Start-up is left out.
The script fails below 1,000 a second with busy schedulers, or if the bytes grow with the cell.
"""

import sys
import time

from conflict_sched.engine.actors.cell import SteppedCell
from conflict_sched.engine.actors.driver import started
from conflict_sched.engine.ray_start import connect
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload.loading import load_workload

SCENARIO = {
    "workload.jobs": 10_000,
    "cluster.cpu": 1.0,
    "cluster.memory": 1.0,
    "schedulers.count": 8,
    "schedulers.sizing": "cap:32",
    "run.engine": "actors",
}
# At the recorded rate of arrival, most decisions end before the next begins.
BUSY, QUIET = 300.0, 1.0


def empty_calls_per_second(calls=3000):
    ray = connect()

    @ray.remote(num_cpus=0, enable_task_events=False)
    class Peer:
        def answer(self):
            pass

        def ask(self, other):
            ray.get(other.answer.remote())
            began = time.perf_counter()
            for _ in range(calls):
                ray.get(other.answer.remote())
            return calls / (time.perf_counter() - began)

    one, other = Peer.remote(), Peer.remote()
    return ray.get(one.ask.remote(other))


def rate_and_bytes(machines, load_scale):
    own = {"cluster.machines": machines, "workload.load_scale": load_scale}
    scenario = load_scenario(None, SCENARIO | own)
    with started(SteppedCell, scenario, load_workload(scenario.workload)) as actors:
        began = time.perf_counter()
        list(actors.turns())
        seconds = time.perf_counter() - began
        sent = actors.cell.__ray_call__.remote(lambda c: sum(link.bytes_sent for link in c.links))
        attempts = actors.result().attempts
        return (attempts["claims"] > 0).sum() / seconds, connect().get(sent) / len(attempts)


def measure():
    """The figures by name. Starts a local Ray, and three times nine actors."""
    busy, small = rate_and_bytes(12_500, BUSY)
    _, large = rate_and_bytes(125_000, BUSY)
    quiet, _ = rate_and_bytes(12_500, QUIET)
    return {
        "transactions_per_second": float(busy),
        "quiet_transactions_per_second": float(quiet),
        "empty_calls_per_second": empty_calls_per_second(),
        "bytes_per_decision": small,
        "bytes_per_decision_tenfold_cell": large,
    }


def main():
    figures = measure()
    busy, quiet, empty, small, large = figures.values()
    print(f"Empty Ray calls, one at a time: {empty:,.0f} a second")
    for name, rate in (("Busy", busy), ("Quiet", quiet)):
        print(f"{name} schedulers: {rate:,.0f} transactions a second, {rate / empty:.2f} of that")
    print(f"Bytes sent a decision: {small:,.0f} on 12,500 machines, {large:,.0f} on 125,000")
    return busy < 1000 or large > 1.1 * small


if __name__ == "__main__":
    sys.exit(int(main()))
