"""Time `actors` against `local` for two busy schedulers whose Python policy computes for 20 ms.

    python benchmarks/actors_overlap.py

Start-up is left out. The script fails below 1.6 times, or if the results differ.
"""

import sys
import time

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched.engine.actors.cell import SteppedCell
from conflict_sched.engine.actors.driver import started
from conflict_sched.scenario.loading import load_scenario

JOBS = 400


def laborious(job, view):
    # By the thread's CPU time, so that two of these on one core take twice as long.
    end = time.thread_time() + 0.02
    while time.thread_time() < end:
        pass
    return 1


def single_tasks(jobs):
    alike = {"submit_time": 0.0, "tasks": 1, "duration": 100.0, "cpu": 1.0, "memory": 1.0}
    names = np.resize(["s0", "s1"], jobs)
    table = pd.DataFrame({"job_id": np.arange(jobs), "scheduler": names} | alike)
    return conflict_sched.workload.from_pandas(table)


def main():
    overrides = {"cluster.machines": 200, "schedulers.sizing": laborious}
    workload = single_tasks(JOBS)
    conflict_sched.run(None, overrides, workload=single_tasks(2))  # loads the kernels
    began = time.perf_counter()
    expected = conflict_sched.run(None, overrides, workload=workload)
    alone = time.perf_counter() - began

    scenario = load_scenario(None, overrides | {"run.engine": "actors"})
    with started(SteppedCell, scenario, workload) as actors:
        began = time.perf_counter()
        list(actors.turns())
        result = actors.result()
        together = time.perf_counter() - began

    same = all(table.equals(result.tables[name]) for name, table in expected.tables.items())
    print(f"{len(result.attempts)} decisions: local {alone:.2f} s, actors {together:.2f} s")
    print(f"{alone / together:.2f} times as fast, with {'the same' if same else 'other'} tables")
    return alone / together < 1.6 or not same


if __name__ == "__main__":
    sys.exit(int(main()))
