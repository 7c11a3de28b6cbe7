"""`nash` on workflows, against the best simple rule under the same queue and load.

    python benchmarks/nash_stages.py FOLDER_OF_ALIBABA_2018

It prints `nash`'s mean workflow response over the rule's, on that trace and on synthetic workflows.
The rules are tuned on one seed, and the finalists then meet `nash` on three others.
"""

import sys

import numpy as np

import conflict_sched
from conflict_sched.experiments.league.tuning import best_rules

LOADS, QUEUES = (0.3, 0.7, 1.1), ("ready", "critical-path", "least-work")
SEEDS, CORES = (1, 2, 3), 96


def ratio(workload: conflict_sched.Workload, load: float, queue: str) -> str:
    machines = round(workload.offered_load()["cpu"] / load / CORES)

    def response(sizing: str, seeds: tuple[int, ...] = SEEDS) -> float:
        cell = {"machines": machines, "cpu": float(CORES), "memory": 100.0}
        keys = {"cluster": cell, "schedulers": {"queue": queue, "sizing": sizing}}
        runs = (conflict_sched.run(keys, {"seed": seed}, workload=workload) for seed in seeds)
        return float(np.mean([result.summary["mean_workflow_response_time"] for result in runs]))

    finalists = best_rules(lambda rules: [response(rule, (0,)) for rule in rules])
    theirs, rule = min((response(rule), rule) for rule in finalists)
    return f"{response('nash') / theirs:.2f} (`{rule}`)"


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    real = conflict_sched.workload.load(sys.argv[1], format="alibaba-2018")
    rows = [("Alibaba", real, load) for load in LOADS]
    rows.append(("Synthetic", conflict_sched.workload.load(workflows=2000, seed=1), 0.9))
    print("| Workflows | Load |", " | ".join(f"`{queue}`" for queue in QUEUES), "|")
    print("|---|--:|" + "---|" * len(QUEUES))
    for name, workload, load in rows:
        ratios = (ratio(workload, load, queue) for queue in QUEUES)
        print(f"| {name} | {load:.0%} |", " | ".join(ratios), "|", flush=True)
