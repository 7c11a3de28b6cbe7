"""The figures of docs/league.md: `nash`, `best-response` and `solo` against tuned simple rules.

    python benchmarks/nash_study.py GOOGLE_2011_FOLDER GOOG_subtrace.tr --out runs/league

It takes about half an hour on two cores, and resumes.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import conflict_sched

POLICIES = ["nash", "best-response", "solo"]


def held_out(google: Path, tr: Path) -> dict[str, dict]:
    """Scenarios that were first run after the model and its constants were settled."""
    trace = {"workload.format": "google-2011", "workload.path": google, "workload.parts": "0-13"}
    cell = trace | {"cluster.background": 0.6, "schedulers.container_time": 0.1}
    slots = {"workload.format": "tr", "workload.path": tr, "cluster.cpu": 4.0}
    return {
        "google-early": cell | {"cluster.share": 0.2, "workload.end": 36_000},
        "google-late": cell | {"cluster.share": 0.25, "workload.start": 36_000},
        "google-faster": cell | {"cluster.share": 0.4, "workload.load_scale": 2.0},
        "google-32-schedulers": cell | {"cluster.share": 0.3, "schedulers.count": 32},
        "google-tight-deadlines": cell | {"cluster.share": 0.35, "workload.deadline_factor": 2.0},
        "tr-roomy": slots | {"cluster.machines": 2000, "schedulers.container_time": 0.05},
        "tr-half": slots | {"cluster.machines": 600, "workload.sample": 0.5},
    }


def slowdowns(google: Path) -> pd.DataFrame:
    """Mean response time and bounded slowdown on the contended cell, over ten seeds."""

    def figures(sizing: str, seed: int) -> tuple[float, float]:
        changes = {"workload.path": google, "schedulers.sizing": sizing, "seed": seed}
        jobs = conflict_sched.run("google-contended", changes).jobs
        slowdown = (jobs["response_time"] / jobs["longest_task"].clip(10)).clip(1)
        return jobs["response_time"].mean(), slowdown.mean()

    sizings = ("nash", "cap:200", "max")
    means = [np.mean([figures(sizing, seed) for seed in range(10)], axis=0) for sizing in sizings]
    return pd.DataFrame(means, sizings, ["response time (s)", "bounded slowdown"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("google", "tr", "--out"):
        parser.add_argument(name, type=lambda text: Path(text).resolve())
    given = parser.parse_args()
    print(slowdowns(given.google), flush=True)
    for name, scenarios in (("held-out", held_out(given.google, given.tr)), ("league", None)):
        traces, out = (given.google, given.tr), given.out and given.out / name
        done = conflict_sched.league(POLICIES, scenarios, traces=traces, out=out)
        own = done.table.query("policy == 'nash' and conflicts > 1000").set_index("scenario")
        print(done, (own["predicted_conflicts"] / own["conflicts"]).round(2), sep="\n", flush=True)


if __name__ == "__main__":
    main()
