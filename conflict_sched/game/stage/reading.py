"""Reads a stage from Python, through the very kernels that play it."""

import math

import pandas as pd

from conflict_sched.compiled.kernels import entry
from conflict_sched.game.stage import cost, solver
from conflict_sched.game.stage.state import Stage
from conflict_sched.game.stage.waiting import Wait

PREPARE, SOLVE, COST, CONFLICTS, RESPONSE, REGRET = range(6)


def ask(stage: Stage, question: int, player: int = 0, size: int = 0) -> float:
    return entry(_answer)(stage, question, int(player), int(size))


def sizes_of(tasks: int) -> list[int]:
    sizes = [tasks]
    while sizes[-1] > 1:
        sizes.append(solver.next_smaller(tasks, sizes[-1]))
    return sizes[::-1]


def cost_curve(stage: Stage, player: int) -> pd.DataFrame:
    """A row for each of a player's sizes, against the others' present ones."""
    participant, rows = stage.participants[player], []
    sizes = [participant.size] if participant.fixed else sizes_of(participant.tasks)
    for size in sizes:
        row = {"cost": ask(stage, COST, player, size)}
        terms = dict(zip(cost.TERMS, stage.terms.tolist(), strict=True))
        row |= {"run_time": terms["run_time"], "conflicts": ask(stage, CONFLICTS, player, size)}
        rows.append(row | terms)
    return pd.DataFrame(rows, pd.Index(sizes, name="containers"))


def players_of(stage: Stage) -> pd.DataFrame:
    return pd.DataFrame(
        {
            "tasks": one.tasks,
            "duration": one.duration,
            "slots": round(one.contest.own.slots),
            "containers": one.size,
            "chooses": not one.fixed,
        }
        for one in stage.participants[: stage.players]
    )


def setting_of(stage: Stage) -> dict[str, float]:
    """What the first player's costs were worked out from, under the names of docs/game.md."""
    own = stage.participants[0]
    fields = ("job_time", "container_time", "queue", "arrival_rate", "busy", "share", "price")
    setting = {name: getattr(own, name) for name in fields}
    setting |= {
        "taken": cost.taken_by_rivals(stage, 0),
        "horizon": stage.horizon.item(own.resource),
    }
    setting |= {name: getattr(stage, name) for name in ("dispersion", "wait", "unstarted")}
    if not math.isnan(own.slack):
        setting |= {"slack": own.slack, "miss": stage.miss, "spread": stage.spread}
    return setting


def wait_of(wait: Wait) -> dict[str, float]:
    """The cheapest wait for room that a job considered, if any."""
    fields = ("delay", "freed", "size", "cost")
    return {f"wait_{name}": getattr(wait, name) for name in fields if wait.cost < math.inf}


def _answer(stage: Stage, question: int, player: int, size: int) -> float:
    """One entry for every question, since each entry would compile all the kernels anew."""
    participant = stage.participants[player]
    if question == COST:
        return cost.cost(stage, player, size)
    if question == CONFLICTS:
        seconds = cost.decision_time(participant, size)
        return cost.conflicts(stage, player, cost.claims_of(participant, size), seconds)
    if question == RESPONSE:
        return float(solver.best_response(stage, player)[0])
    if question == REGRET:
        return solver.largest_regret(stage)
    solver.open_play(stage, 0)
    if question == SOLVE:
        solver.solve(stage)
    return 0.0
