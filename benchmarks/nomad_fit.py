"""Rejected plans, real and simulated: `python benchmarks/nomad_fit.py [FOLDER]`.

FOLDER has a folder nomad-* for each real run, with jobs.csv, machines.csv and a case.json that has
job_type, algorithm, workers, attempt_ms_mean and partly_rejected_plans. The default is cases/real
in a folder named shared beside the checkout.
"""

import json
import sys
from pathlib import Path

import pandas as pd

import conflict_sched

PLACEMENTS = {
    ("service", "binpack"): "nomad",
    ("batch", "binpack"): "nomad:batch",
    ("service", "spread"): "nomad:spread",
}


def compare(folder: Path, seeds: int = 20) -> dict[str, str | float]:
    """A real run's rejected plans, and the mean of as many simulated ones as there are seeds."""
    case = json.loads((folder / "case.json").read_text())
    tables = (pd.read_csv(folder / name) for name in ("jobs.csv", "machines.csv"))
    workload = conflict_sched.workload.from_pandas(*tables)
    keys = {
        "schedulers.system": "nomad",
        "schedulers.count": case["workers"],
        "schedulers.placement": PLACEMENTS[case["job_type"], case["algorithm"]],
        "schedulers.job_time": case["attempt_ms_mean"] / 1000,
    }
    runs = (conflict_sched.run(keys | {"seed": seed}, workload=workload) for seed in range(seeds))
    rejected = sum(len(run.attempts.query("accepted < claims")) for run in runs)
    return {
        "case": folder.name,
        "kind": f"{case['job_type']}, {case['algorithm']}",
        "workers": case["workers"],
        "real": case["partly_rejected_plans"],
        "simulated": rejected / seeds,
    }


if __name__ == "__main__":
    usual = Path(__file__).resolve().parents[2] / "shared/cases/real"
    root = Path(sys.argv[1]) if len(sys.argv) > 1 else usual
    if not (folders := sorted(root.glob("nomad-*/"))):
        sys.exit(f"{root} has no folder named nomad-*.")
    cases = pd.DataFrame(map(compare, folders)).assign(total="all")
    for key in ("case", "kind", "workers", "total"):
        sums = cases.groupby(key)[["real", "simulated"]].sum()
        error = (sums["simulated"] / sums["real"] - 1).map("{:+.0%}".format)
        print(sums.round(1).assign(error=error.where(sums["real"] > 0, "")).to_string(), end="\n\n")
