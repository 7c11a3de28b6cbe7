"""The figures of docs/league.md: the placement game against other ways to avoid conflicts.

    python benchmarks/placement_game.py [--cells 36]

Sizing is `nash` throughout. Rivals are tuned on seed 3, and all are scored on seeds 0 to 2.
"""

import argparse
import math
from collections.abc import Callable, Iterable
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd

import conflict_sched
from conflict_sched.experiments.league.drawn import draw_cell
from conflict_sched.experiments.league.placements import best_placements, opponent_keys
from conflict_sched.game.student import interval

SEEDS, TUNING = (0, 1, 2), (3,)
GAME, CANDIDATES = {"schedulers.placement_game": True}, "commit.candidates"
#: `ranking.top` does nothing for random and best-fit, so it is tuned for a placement that spreads
#: and for one that packs.
SCORING = ("lrp", "kubernetes:most")
LEAVING = {
    "game off": {"schedulers.each.s0.placement_game": False},
    "game off, worst-fit": {
        "schedulers.each.s0.placement_game": False,
        "schedulers.each.s0.placement": "worst-fit",
    },
}


def scores(scenario: dict[str, Any], workload: Callable[[int], Any]) -> dict[str, Any]:
    """The mean response time of each contender on one cell. `workload` takes a seed."""
    workload = cache(workload)

    @cache
    def response(seed: int, **keys: Any) -> float:
        keys["seed"] = seed
        summary = conflict_sched.run(scenario, keys, workload=workload(seed)).summary
        return math.inf if summary["unfinished_jobs"] else summary["mean_response_time"]

    def mean(keys: dict[str, Any], seeds: Iterable[int] = SEEDS) -> float:
        return float(np.mean([response(seed, **keys) for seed in seeds]))

    finalists = best_placements(lambda all: [mean(opponent_keys(o), TUNING) for o in all], SCORING)
    counts = sorted((2, 3, 4, 6, 10), key=lambda count: mean({CANDIDATES: count}, TUNING))
    # As in the league, the last choice is in hindsight, which leaves luck on the rivals' side.
    top, which = min((mean(opponent_keys(one)), one) for one in finalists)
    tuned, count = min((mean({CANDIDATES: count}), count) for count in {2, 3, counts[0]})
    return {
        "game": mean(GAME),
        "game, 2 candidates": mean(GAME | {CANDIDATES: 2}),
        "no game": mean({}),
        "top tuned": top,
        "2 candidates": mean({CANDIDATES: 2}),
        "3 candidates": mean({CANDIDATES: 3}),
        "candidates tuned": tuned,
        "tuned to": f"{which}, {count}",
    }


def standings(table: pd.DataFrame) -> pd.DataFrame:
    """From a row of `scores` for each cell, with its `mode`. Within 2% is a draw."""
    rows = {}
    for ours in ("game", "game, 2 candidates"):
        for theirs in ("no game", "top tuned", "2 candidates", "3 candidates", "candidates tuned"):
            ratio = table[ours] / table[theirs]
            lost = table["mode"][ratio > 1.02].value_counts()
            rows[ours, theirs] = {
                "geometric mean": np.exp(np.log(ratio).mean()),
                "worst": ratio.max(),
                "in cell": ratio.idxmax(),
                "wins": (ratio < 0.98).sum(),
                "losses": lost.sum(),
                "lost in": ", ".join(f"{mode} {count}" for mode, count in lost.items()),
            }
    return pd.DataFrame(rows.values(), pd.MultiIndex.from_tuples(rows))


def leaving(scenario: Any, workload: Callable[[int], Any] | None, seeds: int) -> dict[str, str]:
    """The mean response of s0's jobs when it alone leaves the game, over that when it stays."""

    def own(keys: dict[str, Any], seed: int) -> float:
        given = workload(seed) if workload else None
        jobs = conflict_sched.run(scenario, GAME | keys | {"seed": seed}, workload=given).jobs
        return jobs["response_time"][jobs["scheduler"] == "s0"].mean()

    staying, shown = np.array([own({}, seed) for seed in range(seeds)]), {}
    for name, keys in LEAVING.items():
        left = np.array([own(keys, seed) for seed in range(seeds)])
        mean, low, high = np.exp(interval(np.log(left / staying)))
        shown[name] = f"{mean:.3f} ({low:.3f} to {high:.3f})"
    return shown


def report(rows: dict[int, dict[str, Any]]) -> None:
    table = pd.DataFrame.from_dict(rows, orient="index")
    for shown in (table.round(1), standings(table).round(3)):
        print(shown.to_string(), end="\n\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=36)
    cells = list(map(draw_cell, range(parser.parse_args().cells)))
    rows = {
        cell.number: {"mode": cell.mode, **scores(cell.scenario, partial(cell.workload, jobs=1000))}
        for cell in cells
    }
    report(rows)
    print("One scheduler leaves the game. Below 1, it gains by that.")
    print("short-tasks", leaving("short-tasks", None, 20), flush=True)
    # Leaving can only matter where the game does: the cells that it changes most, either way.
    cells.sort(key=lambda cell: rows[cell.number]["game"] / rows[cell.number]["no game"])
    for cell in [*cells[:3], cells[-1]]:
        workload = partial(cell.workload, jobs=1000)
        print(cell.number, cell.mode, leaving(cell.scenario, workload, 12), flush=True)


if __name__ == "__main__":
    main()
