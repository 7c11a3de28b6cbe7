"""Pods placed per CPU second by ScheduleSimPy's six policies, on one of that simulator's workloads.

    python benchmarks/ranking_pods.py pods-300-nodes.json.gz

The file holds "nodes" and "tasks" in ScheduleSimPy's fields. One scheduler takes a pod each
millisecond. The time is the best of nine whole runs, set-up and summary included, once the kernels
are compiled. The script fails if a policy drops a pod that a node could hold, or fails its audit.
"""

import argparse
import gzip
import json
import sys
import time

import pandas as pd

import conflict_sched

#: The original's pods per CPU second on 44,000 pods and 300 nodes, measured on 2 shared cores.
ORIGINAL = {"lrp": 5700, "bra": 4400, "dics": 500, "kcss": 410, "odcs": 3700, "rccs": 2400}
SCHEDULERS = {"count": 1, "sizing": "max", "job_time": 0.001, "container_time": 0.0}


def read(path):
    with gzip.open(path) as file:
        document = json.load(file)
    nodes, tasks = pd.DataFrame(document["nodes"]), pd.DataFrame(document["tasks"])
    names = {"submit": "submit_time", "transmit": "transfer_time", "mem": "memory", "gpus": "gpu"}
    jobs = tasks.rename(columns=names).drop(columns=["id", "models"])
    jobs = jobs.assign(job_id=jobs.index, tasks=1, gpu_models=tasks["models"].str.join("|"))
    machines = pd.DataFrame(
        {
            "cpu": nodes["cpu_free"],
            "memory": nodes["mem_free"],
            "gpu": nodes["gpu_capacity"],
            "gpu_model": nodes["models"].str.join("|"),
        }
    )
    return conflict_sched.workload.from_pandas(jobs, machines)


def could_be_held(workload):
    shapes, sizes = (
        table[list(workload.resources)].to_numpy() for table in (workload.jobs, workload.machines)
    )
    return (shapes[:, None] <= sizes).all(axis=2).any(axis=1)


def timed(workload, placement):
    start = time.process_time()
    scenario = {"schedulers": SCHEDULERS | {"placement": placement}}
    result = conflict_sched.run(scenario, workload=workload)
    return time.process_time() - start, result


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    workload = read(parser.parse_args().file)
    holdable, sound = could_be_held(workload), True
    print(f"{holdable.sum():,} of {len(holdable):,} pods fit some node")
    print("policy   placed  dropped  attempts  mismatched  response   pods/s  x original")
    for placement, original in ORIGINAL.items():
        runs = (timed(workload, placement) for _ in range(9))
        seconds, result = min(runs, key=lambda run: run[0])
        summary, placed = result.summary, (result.jobs["status"] == "finished").to_numpy()
        dropped, rate = (holdable & ~placed).sum(), placed.sum() / seconds
        print(
            f"{placement:6} {placed.sum():8,} {dropped:8} {summary['attempts']:9,} "
            f"{summary['mismatched_containers']:11,} {summary['mean_response_time']:9.2f} "
            f"{rate:8,.0f} {rate / original:11.0f}"
        )
        sound &= not dropped and not result.audit()
    return not sound


if __name__ == "__main__":
    sys.exit(int(main()))
