"""Under the congestion price, what one scheduler gains by leaving `nash`, on drawn cells.

    python benchmarks/price_switches.py [--cells 10] [--fresh-seeds 20]

The price's formula was chosen on other cells. Each cell keeps the jobs of one draw. The switch is
the best of every family of rules on two seeds, and is then measured on fresh ones.
"""

import argparse

import conflict_sched
from conflict_sched.experiments.league.drawn import draw_cell

PRICED = {"commit.price": "congestion"}


def row(number: int, fresh_seeds: int, workers: int | None) -> list[str]:
    cell = draw_cell(number)
    workload = cell.workload(0)
    found = conflict_sched.empirical_game(
        cell.scenario | PRICED,
        ["nash"],
        search="all",
        seeds=2,
        fresh_seeds=fresh_seeds,
        extra_runs=0,
        workload=workload,
        workers=workers,
    ).equilibrium
    best = max(found.deviations, key=lambda switch: switch.gain.mean)
    gain = (value / found.mean_cost for value in (best.gain.mean, best.gain.low, best.gain.high))
    priced, free = (
        sum(
            conflict_sched.run(cell.scenario | keys, {"seed": seed}, workload=workload).summary[
                "mean_response_time"
            ]
            for seed in range(3)
        )
        for keys in (PRICED, {})
    )
    return [
        f"{number}: {cell.mode}, {cell.arrivals}",
        f"{priced / free:.2f}",
        f"{found.mean_charge / found.mean_response_time.mean:.2f}",
        f"`{best.sizing}`",
        "{:+.1%} ({:+.1%} to {:+.1%})".format(*gain),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=10)
    parser.add_argument("--fresh-seeds", type=int, default=20)
    parser.add_argument("--workers", type=int)
    given = parser.parse_args()
    print(
        "| Cell | Response, over that with no price | Charge, over response | Best switch | Gain |"
    )
    print("|---|--:|--:|---|--:|")
    for number in range(given.cells):
        print("|", " | ".join(row(number, given.fresh_seeds, given.workers)), "|", flush=True)
