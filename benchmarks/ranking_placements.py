"""Every built-in placement with 1 and with 8 schedulers, and what `ranking.top` does to conflicts.

    python benchmarks/ranking_placements.py [--seeds 3] [--placement A,B,...]

It prints the two tables of docs/placement.md. Each seed draws its own made-up workload, which all
placements share. The script fails if any run fails its audit. The pods placements plan in Python,
and take most of its time.
"""

import argparse

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched.cluster.labels.wishes import NODE, PREFERRED
from conflict_sched.experiments.batch.statistics import interval
from conflict_sched.scenario.policies import PLACEMENT

JOBS, LOAD = 3000, 0.85
COUNTRIES = np.array(["PT", "ES", "DE", "JP"])
SCORING = ("lrp", "bra", "dics", "kcss", "odcs", "rccs", "ahp", "topsis")
TOPS = (1, 4, 16, 64)


def made_up(seed):
    random = np.random.default_rng(seed)
    cores = random.permutation(np.repeat([16, 32, 64], [80, 80, 40]))
    labels = f"{NODE}/country=" + random.choice(COUNTRIES, len(cores))
    machines = pd.DataFrame({"cpu": cores, "memory": 4 * cores, "labels": labels})
    tasks, cpu = random.geometric(1 / 4, JOBS), random.choice([1, 2, 4, 8], JOBS)
    duration = random.permutation(np.linspace(30, 90, JOBS))
    span = (tasks * cpu * duration).sum() / (LOAD * cores.sum())
    jobs = {
        "job_id": range(JOBS),
        "submit_time": np.sort(random.uniform(0, span, JOBS)),
        "tasks": tasks,
        "duration": duration,
        "cpu": cpu,
        "memory": cpu * random.choice([2, 4, 6], JOBS),
        "labels": f"{PREFERRED}=-" + random.choice(COUNTRIES, JOBS) + "-",
    }
    return conflict_sched.workload.from_pandas(pd.DataFrame(jobs), machines)


def measure(workloads, placement, count, top=1):
    """A row of figures for each seed."""
    scenario = {
        "schedulers": {"count": count, "sizing": "max", "placement": placement},
        "ranking": {"top": top},
        # Online admission would reject every job that finds no room at once.
        "pods": {"admission": "offline"},
    }
    rows = []
    for seed, workload in enumerate(workloads):
        result = conflict_sched.run(scenario, {"seed": seed}, workload=workload)
        if faults := result.audit():
            raise SystemExit(f"{placement}, {count} schedulers, seed {seed}: {faults}")
        rows.append(result.summary)
    return pd.DataFrame(rows)


def cells(runs):
    mean, _, high = interval(runs["mean_response_time"])
    conflicts, utilisation = runs[["conflicts", "utilisation_during_arrivals"]].mean()
    margin = f" ± {high - mean:,.1f}" if len(runs) > 1 else ""
    return [f"{mean:,.1f}{margin}", f"{conflicts:,.0f}", f"{utilisation:.1%}"]


def show(*row):
    print("|", " | ".join(row), "|", flush=True)


def heading(*names):
    print()
    show(*names)
    show("---", *["--:"] * (len(names) - 1))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--placement", default=",".join(policy.name for policy in PLACEMENT))
    options = parser.parse_args()
    workloads = [made_up(seed) for seed in range(options.seeds)]
    placements = options.placement.split(",")

    figures = ("response (s)", "conflicts", "utilisation")
    heading("Placement", *(f"{n}: {name}" for n in (1, 8) for name in figures), "Unfinished")
    eights = {}
    for placement in placements:
        one, eight = (measure(workloads, placement, count) for count in (1, 8))
        eights[placement] = eight
        unfinished = one["unfinished_jobs"].sum() + eight["unfinished_jobs"].sum()
        show(f"`{placement}`", *cells(one), *cells(eight), f"{unfinished:,}")

    heading("Placement", *(f"`top = {top}`" for top in TOPS))
    for placement in filter(SCORING.__contains__, placements):
        runs = [eights[placement], *(measure(workloads, placement, 8, top) for top in TOPS[1:])]
        means = (each[["conflicts", "mean_response_time"]].mean() for each in runs)
        show(f"`{placement}`", *(f"{lost:,.0f} ({seconds:.1f} s)" for lost, seconds in means))


if __name__ == "__main__":
    main()
