"""Fits the constants of `nash` on generated workloads. None of them is in the league.

    python benchmarks/fit_nash.py

It takes about ten minutes on two cores. The search is the cross-entropy method: draw candidates
around a centre, and move the centre to the best of them.
"""

from dataclasses import replace
from functools import cache
from multiprocessing import get_context

import numpy as np

import conflict_sched
from conflict_sched.experiments.league.generated import equal_slots, short_tasks
from conflict_sched.experiments.league.tuning import best_rules
from conflict_sched.game.stage.constants import CONSTANTS
from conflict_sched.workload import load
from conflict_sched.workload.model.workload import Workload

SEEDS = (100, 101)
#: The published constants were fitted with jobs that poll for room, so only that gives them again.
POLLING = {"jobs.retry": "backoff"}
ROUNDS, CANDIDATES, KEPT = 8, 16, 5
#: Where the search starts, and the spread of its first steps in the logarithm.
START = {
    "price": (2.0, 0.6),
    "scarcity": (2.0, 0.2),
    "steepness": (3.0, 0.3),
    "rebate": (0.8, 0.15),
    "horizon": (1.0, 0.5),
    "caution": (5.0, 0.4),
    "miss": (50.0, 0.5),
    "doubt": (0.3, 0.3),
}


def bent(workload: Workload, power: float) -> Workload:
    """The same jobs over the same time, ever faster below a power of 1 and ever slower above it."""
    times = workload.jobs["submit_time"]
    moved = times.max() * (times / times.max()) ** power
    return replace(workload, jobs=workload.jobs.assign(submit_time=moved))


@cache
def scenarios() -> dict[str, tuple[dict, Workload]]:
    cell = {"cluster.background": 0.5, "schedulers.count": 6, "schedulers.container_time": 0.05}
    found = {}
    for seed, (name, jobs, machines, keys, workload) in enumerate(
        [
            ("tight", 9000, 1900, {}, {}),
            ("tighter", 9000, 1500, {}, {}),
            ("roomy", 5000, 5000, {}, {}),
            ("brief", 1500, 1500, {}, {}),
            ("briefer", 800, 2000, {}, {}),
            ("briefest", 600, 1200, {}, {}),
            ("burst", 2500, 3000, {}, {"load_scale": 6.0}),
            ("pull", 6000, 1800, {"jobs.tasks": "pull", "jobs.release": "container"}, {}),
            ("wrong", 6000, 1800, {}, {"estimate_error": 3.0}),
            ("deadlines", 9000, 1700, {}, {"deadline_factor": 3.0}),
            ("crowded", 14_000, 1700, {}, {"load_scale": 1.2}),
            ("crowded-deadlines", 14_000, 1700, {}, {"deadline_factor": 5.0, "load_scale": 1.2}),
        ],
        start=100,
    ):
        found[name] = cell | keys, load(jobs=jobs, machines=machines, seed=seed, **workload)
    for seed, (name, offered, power) in enumerate(
        [("slots", 1.0, 1), ("ramp", 0.8, 0.5), ("ramp-over", 1.4, 0.6), ("fade", 1.2, 1.5)], 150
    ):
        keys = {"cluster.machines": round(1000 / offered), "cluster.cpu": 4.0}
        keys["schedulers.container_time"] = 0.03
        found[name] = keys, bent(equal_slots(5000, 4000, seed), power)
    keys = {"cluster.machines": 500, "schedulers.count": 12, "schedulers.container_time": 0.03}
    found["short"] = keys, short_tasks(1200, 1400, 120, tasks=30, seconds=8)
    return found


def score(name: str, sizing: str, seeds: tuple[int, ...] = SEEDS) -> np.ndarray:
    """The league's score, and the mean bounded slowdown, which speaks for the small jobs."""
    keys, workload = scenarios()[name]
    metric = "missed_deadlines" if "deadline" in workload.jobs else "mean_response_time"
    rows = []
    for seed in seeds:
        result = conflict_sched.run(
            keys | POLLING, {"schedulers.sizing": sizing, "seed": seed}, workload=workload
        )
        slowdown = (result.jobs["response_time"] / result.jobs["longest_task"].clip(10)).clip(1)
        rows.append((max(result.summary[metric], 1), slowdown.mean()))
    return np.mean(rows, axis=0)


def rule_score(name: str) -> np.ndarray:
    return score(name, best_rules(lambda rules: [score(name, rule)[0] for rule in rules])[0])


def constants(logs: np.ndarray) -> dict[str, float]:
    found = dict(zip(START, np.exp(logs).tolist(), strict=True))
    return found | {"rebate": min(found["rebate"], 1.0)}  # above 1, room would pay its holder


def scores(logs: np.ndarray, seeds: tuple[int, ...]) -> list[np.ndarray]:
    CONSTANTS.update(constants(logs))
    return [score(name, "nash", seeds) for name in scenarios()]


def loss(ratios: np.ndarray) -> np.ndarray:
    """The mean logarithm of the score's ratios, and of any defeat on either figure again."""
    logs = np.log(ratios)
    return (logs[..., 0] + 2 * logs.clip(0).sum(axis=-1)).mean(axis=-1)


def main() -> None:
    random = np.random.default_rng(0)
    centre, spread = np.array(list(START.values())).T
    centre = np.log(centre)
    with get_context("spawn").Pool() as pool:
        rules = np.array(pool.map(rule_score, scenarios(), 1))
        for turn in range(ROUNDS):
            drawn = random.normal(centre, spread, (CANDIDATES, len(centre)))
            losses = loss(pool.starmap(scores, [(one, (102 + turn,)) for one in drawn], 1) / rules)
            best = drawn[losses.argsort()[:KEPT]]
            centre, spread = best.mean(axis=0), 0.7 * spread + 0.3 * best.std(axis=0)
            print({name: round(value, 2) for name, value in constants(centre).items()}, flush=True)
    for name, ratio in zip(scenarios(), scores(centre, SEEDS) / rules, strict=True):
        print(f"{name:10} score {ratio[0]:.3f} and slowdown {ratio[1]:.3f} times the best rule's")


if __name__ == "__main__":
    main()
