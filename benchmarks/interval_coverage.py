"""How often the intervals of `conflict-sched game` hold, on gains that were really simulated.

    python benchmarks/interval_coverage.py GAINS.csv [--simulate SCENARIO ...] [--seeds 300]

With --simulate it adds to the file what one scheduler gains by switching, on each seed. Those seeds
then stand for all seeds: samples are drawn from them, and each interval should hold their mean.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.game.empirical.intervals import skewed_interval
from conflict_sched.game.student import interval

#: What all eight play, and what the first switches to.
SWITCHES = {
    "cap:512": ("max", "cap:128", "nash"),
    "fraction:0.5": ("cap:512", "cap:128"),
    "nash": ("cap:512", "max"),
}
SIZES, SAMPLES = (20, 50, 200), 2000


def simulate(scenario: str, seeds: int) -> dict[str, np.ndarray]:
    runner = Runner(scenario, None, None)

    def costs(common: str, own: str) -> np.ndarray:
        keys = {"schedulers.sizing": common, "schedulers.each.s0.sizing": own}
        summaries = runner.summaries([keys | {"seed": seed} for seed in range(seeds)])
        return np.array([one["schedulers"]["s0"]["mean_response_time"] for one in summaries])

    return {
        f"{Path(scenario).stem} | {common} | {own}": costs(common, common) - costs(common, own)
        for common, switches in SWITCHES.items()
        for own in switches
    }


def coverage(gains: pd.DataFrame, size: int, method: object) -> dict[str, float]:
    """Of each column's interval, and of the bound on the largest of the columns' means."""
    draws = np.random.default_rng(size).integers(len(gains), size=(SAMPLES, size))
    truth = gains.mean().to_numpy()
    _, low, high = np.transpose(
        [list(map(method, gains.to_numpy()[rows].T)) for rows in draws], (2, 0, 1)
    )
    held = dict(zip(gains, ((low <= truth) & (truth <= high)).mean(axis=0), strict=True))
    return held | {
        f"{gains.columns[0].rpartition(' | ')[0]} | bound": (high.max(axis=1) >= truth.max()).mean()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("gains", type=Path)
    parser.add_argument("--simulate", nargs="+", default=[])
    parser.add_argument("--seeds", type=int, default=300)
    options = parser.parse_args()
    gains = pd.read_csv(options.gains) if options.gains.exists() else pd.DataFrame()
    for scenario in options.simulate:
        gains = gains.assign(**simulate(scenario, options.seeds))
        gains.to_csv(options.gains, index=False)
    profiles = [one.T for _, one in gains.T.groupby(lambda name: name.rpartition(" | ")[0])]
    table = {
        (name, size): {k: v for one in profiles for k, v in coverage(one, size, method).items()}
        for name, method in (("Student", interval), ("game", skewed_interval))
        for size in SIZES
    }
    table = pd.DataFrame(table)
    print(pd.concat([table, table.min().to_frame("least").T]).round(3).to_string())


if __name__ == "__main__":
    main()
