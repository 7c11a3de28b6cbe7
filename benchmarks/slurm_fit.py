"""How far replays are from real Slurm: `python benchmarks/slurm_fit.py [FOLDER ...]`.

Each folder has a log.sacct and a slurm.conf, and nothing else is set. With no folders, it takes
the runs in tests/cases/slurm and any in a folder named shared beside the checkout.
"""

import sys
from pathlib import Path

import numpy as np

import conflict_sched

ROOT = Path(__file__).resolve().parents[1]


def errors(folder: Path, keys: dict[str, str]) -> tuple[float, float, float]:
    """The recorded mean wait, the replay's error in that, and its mean error in a start."""
    scenario = {
        "workload": {"format": "sacct", "path": folder / "log.sacct"},
        "cluster": {"machines_file": folder / "slurm.conf"},
    }
    fit = conflict_sched.run(scenario, keys).summary["fit"]
    return fit["recorded_mean_wait"], fit["relative_error"], fit["mean_start_error"]


if __name__ == "__main__":
    usual = [*ROOT.glob("tests/cases/slurm/*/"), *ROOT.parent.glob("shared/cases/real/slurm-*")]
    folders = list(map(Path, sys.argv[1:])) or sorted(usual)
    for keys in ({}, {"schedulers.system": "batch"}):
        print(f"With {keys or 'no keys'}: the recorded mean wait, its error, a start's mean error")
        found = [errors(folder, keys) for folder in folders]
        rows = [*zip((f.name for f in folders), found, strict=True)]
        for name, (wait, error, start) in [*rows, ("mean size", np.abs(found).mean(axis=0))]:
            print(f"  {name:26}{wait:6.1f} s {error:+7.1%} {start:6.1f} s")
