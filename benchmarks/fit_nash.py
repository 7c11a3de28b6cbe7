"""Fits the constants of `nash` on generated workloads. None of them is in the league's results.

    python benchmarks/fit_nash.py

It takes about two minutes on two cores. Each constant in turn is doubled or halved for as long as
that gains enough. The optimum is flat, so finer steps would fit only noise.
"""

from functools import cache
from multiprocessing import get_context

import numpy as np

import conflict_sched
from conflict_sched.experiments.league.drawn import ROUND, draw_cell
from conflict_sched.game.stage.constants import CONSTANTS
from conflict_sched.workload import load
from conflict_sched.workload.model.workload import Workload

SEEDS, FIRST_CELL = (100, 101), 1000
START = {"price": 0.3, "horizon": 4.0, "caution": 3.0, "miss": 3.0, "doubt": 0.3}
FOR_DEADLINES = ("miss", "doubt")
#: The least gain in the geometric mean that moves a constant.
WORTH = 0.005
#: Added to a count of missed deadlines, since the ratio of two small counts is mostly luck.
FEW = 10

CELL = {"cluster.background": 0.5, "schedulers.count": 6, "schedulers.container_time": 0.05}
#: Jobs like Google's: how many, on how many machines, and further settings of the workload.
GOOGLE_LIKE = (
    (9000, 1500, {}),
    (1500, 1500, {}),
    (600, 1200, {}),
    (2500, 3000, {"load_scale": 6.0}),
    (6000, 1800, {"estimate_error": 3.0}),
    (9000, 1700, {"deadline_factor": 3.0}),
    (6000, 1400, {"deadline_factor": 2.0}),
    (14_000, 1700, {"deadline_factor": 5.0, "load_scale": 1.2}),
)


def with_deadlines(workload: Workload, factor: float) -> Workload:
    jobs = workload.jobs
    allowed = factor * jobs["duration"] + 10
    return workload.replace(jobs=jobs.assign(deadline=jobs["submit_time"] + allowed))


@cache
def cases(seed: int) -> list[tuple[dict, Workload]]:
    """Each seed has cells of its own. A quarter of the drawn ones are played with deadlines too."""
    first = FIRST_CELL + SEEDS.index(seed) * ROUND
    cells = [draw_cell(number) for number in range(first, first + ROUND)]
    found = [(cell.scenario, cell.workload(seed)) for cell in cells]
    found += [(keys, with_deadlines(workload, 3.0)) for keys, workload in found[: ROUND // 4]]
    for offset, (jobs, machines, settings) in enumerate(GOOGLE_LIKE):
        found.append(
            (CELL, load(jobs=jobs, machines=machines, seed=seed * 10 + offset, **settings))
        )
    return found


def log_scores(constants: dict[str, float], seed: int, deadlines: bool) -> list[float]:
    CONSTANTS.update(constants)
    scores = []
    for keys, workload in cases(seed):
        if ("deadline" in workload.jobs) == deadlines:
            summary = conflict_sched.run(keys, {"seed": seed}, workload=workload).summary
            score = (
                summary["missed_deadlines"] + FEW if deadlines else summary["mean_response_time"]
            )
            scores.append(np.log(score))
    return scores


def main() -> None:
    with get_context("spawn").Pool(len(SEEDS)) as pool:

        @cache
        def loss(values: tuple[float, ...], deadlines: bool) -> float:
            work = [(dict(zip(START, values, strict=True)), seed, deadlines) for seed in SEEDS]
            return float(np.concatenate(pool.starmap(log_scores, work, 1)).mean())

        best = dict(START)
        for name in START:
            deadlines = name in FOR_DEADLINES
            for factor in (2, 0.5):
                while True:
                    tried = best | {name: best[name] * factor}
                    change = loss(tuple(tried.values()), deadlines)
                    change -= loss(tuple(best.values()), deadlines)
                    print(f"{name} {tried[name]:g}: {np.expm1(change):+.1%}", flush=True)
                    if change > -WORTH:
                        break
                    best = tried
    print(best)


if __name__ == "__main__":
    main()
