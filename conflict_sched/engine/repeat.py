"""Repeats a run up to one attempt, to read the game that sized its job."""

import math
from contextlib import closing
from functools import partial

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.game.stage.reading import cost_curve, players_of, setting_of, wait_of
from conflict_sched.result.explanation import SizingGame
from conflict_sched.result.record import Record
from conflict_sched.result.settings import has_raced, machine_mix
from conflict_sched.scenario.loading import Scenario, load_scenario
from conflict_sched.scenario.policies import built_in
from conflict_sched.schedulers.sizing.stage_setup import Nash
from conflict_sched.simulation.core.notices import ANSWERED, in_python, observe
from conflict_sched.simulation.simulation import Simulation
from conflict_sched.workload.loading import workload_for
from conflict_sched.workload.model.workload import Workload

_EVENTS = 1000
#: Another processor may round the game's figures differently.
_are_close = partial(np.allclose, rtol=1e-9, atol=1e-9, equal_nan=True)
_DIFFERS = (
    "Repeating the run gave other decisions, so this one cannot be shown. The toolkit, the "
    "workload or a policy has changed since."
)


def source_of(record: Record, workload: Workload | None) -> tuple[Scenario, Workload]:
    """What a saved run ran. `workload` is the one that it was given, if any."""
    scenario = load_scenario(record.scenario, {"cluster.mix": machine_mix(record)})
    return scenario, workload_for(scenario.workload, workload, scenario.jobs.startup)


def repeat_decision(
    record: Record, row: int, source: tuple[Scenario, Workload] | None, workload: Workload | None
) -> SizingGame | str:
    """The game behind a row of the attempts table, or else why there is none to show."""
    attempt, settings = record.attempts.iloc[row], record.scenario["schedulers"]
    sizing = settings["each"].get(attempt["scheduler"], {}).get("sizing", settings["sizing"])
    policy = built_in("sizing", sizing)
    if "probes" in record.summary:
        return "Each of its tasks probed for a container of its own."
    if not (policy and policy.plays_game):
        return f"Its size is that of the rule {sizing}."
    if has_raced(record):
        return (
            "A run on the wall clock cannot be repeated, so the game that sized it cannot be shown."
        )
    try:
        scenario, workload = source or source_of(record, workload)
        with scenario.importing(), closing(Simulation(scenario, workload)) as simulation:
            game = _run_to(simulation, record.attempts, row)
            # The files of a saved run may have been edited in ways that show only later.
            is_same = source is not None or game is _DIFFERS or _ends_as(simulation, record)
            return game if is_same else _DIFFERS
    except InputError as error:
        return f"The run cannot be repeated to show the game that sized it. {error}"


def _run_to(simulation: Simulation, attempts: pd.DataFrame, row: int) -> SizingGame | str:
    run, found = simulation.run, list[SizingGame | str]()

    def answered(scheduler: int) -> int:
        decision = simulation.decision(scheduler)
        if decision.plan.attempt == row and not found:
            same = decision.containers == attempts["containers"].iloc[row]
            found.append(_read(simulation, scheduler) if same else _DIFFERS)
        return 0

    observe(run, [ANSWERED], in_python({ANSWERED: answered}))
    while not found and simulation.advance(most=_EVENTS) < math.inf:
        pass
    ids = simulation.setup.workload.jobs["job_id"].to_numpy()
    again = run.attempts.columns()
    for name, column in (("job_id", ids[again["job"]]), ("start_time", again["start"])):
        if not found or (attempts[name].to_numpy()[: row + 1] != column[: row + 1]).any():
            return _DIFFERS
    return found[0]


def _ends_as(simulation: Simulation, record: Record) -> bool:
    """Whether every number in its tables is the record's. Releases differ in their columns."""
    while simulation.advance(most=_EVENTS) < math.inf:
        pass
    again = simulation.result()
    for name in ("jobs", "attempts", "containers", "machines"):
        ours, theirs = (one.tables[name].select_dtypes("number") for one in (again, record))
        for column in ours.columns.intersection(theirs.columns):
            numbers = (table[column].to_numpy(float, na_value=np.nan) for table in (ours, theirs))
            if len(ours) != len(theirs) or not _are_close(*numbers):
                return False
    return True


def _read(simulation: Simulation, scheduler: int) -> SizingGame | str:
    """Schedulers share one stage as scratch space, so it must be read before the next decision."""
    setup, target = simulation.setup, simulation.run.schedulers[scheduler].policies.sizing.target
    policy: Nash | None = target and target[1]
    if policy is None or policy.played != policy.decision.plan.attempt:
        return (
            "No game was played: it had no choice of size, no room at all, or it waited for more."
        )
    stage = policy.stage
    players = players_of(stage)
    playing = policy.player_jobs[: stage.players]
    jobs = setup.workload.jobs["job_id"].array
    names = [setup.names[setup.scheduler[job]] if job >= 0 else "later jobs" for job in playing]
    players.insert(0, "job_id", pd.array([jobs[j] if j >= 0 else None for j in playing], object))
    players.index = pd.Index(names, name="scheduler")
    setting = setting_of(stage) | wait_of(policy.wait)
    return SizingGame(players, cost_curve(stage, 0), setting)
