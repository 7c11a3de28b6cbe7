"""A run whose decisions and containers end when the outside world says so.

All else follows from those times, so a race that is told the same again ends the same.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from conflict_sched.commit.bookings.plans import encode
from conflict_sched.engine.actors.messages import PLAN_ARRAYS, write_answer
from conflict_sched.engine.live.containers import Command, RealContainers
from conflict_sched.result.record import Record
from conflict_sched.scenario.tables.live import SIMULATED
from conflict_sched.schedulers.decision import MACHINES
from conflict_sched.simulation.simulation import Simulation


class World(NamedTuple):
    """What a race has the outside world do."""

    ask: Callable[[int], None]  # a scheduler, whose answer comes later by `Race.submit`
    ask_and_wait: Callable[[int], None]  # returns once its decision holds the answer
    launch: Command
    cancel: Command


class Race:
    def __init__(self, simulation: Simulation, world: World) -> None:
        self._simulation, self._run, self._world = simulation, simulation.run, world
        real = simulation.setup.scenario.live.containers != SIMULATED
        self.containers = RealContainers(simulation, world.launch, world.cancel) if real else None
        self._times: list[float] = []
        self._answers: list[Any] = []

    def advance(self, until: float) -> float:
        """Handle all events up to a time. Returns the next one's time, or infinity."""
        while True:
            upcoming = self._simulation.advance(until)
            if (scheduler := self._simulation.question()) is None:
                return upcoming
            if self._simulation.decision(scheduler).question == MACHINES:
                self._place(scheduler)
            else:
                self._world.ask(scheduler)

    def _place(self, scheduler: int) -> None:
        """The monolithic scheduler places on the live cell, which therefore stands still."""
        self._world.ask_and_wait(scheduler)
        self._answers[-1] = write_answer(self._simulation.decision(scheduler))
        self._simulation.answer(scheduler)

    def submit(self, scheduler: int, time: float) -> None:
        """The scheduler's decision holds an answer, which has reached the cell at this time."""
        self._times.append(time)
        self._answers.append(write_answer(self._simulation.decision(scheduler)))
        self._simulation.answer(scheduler, time)

    def report(self, result: Record) -> None:
        result.tables["commits"] = self._log(result.attempts)
        jobs, attempts = self._run.jobs, self._run.attempts.columns()
        job = attempts["job"]
        planned = jobs.job_time[job] + jobs.container_time[job] * attempts["requested"]
        overrun = attempts["decided"] - attempts["start"] - planned
        result.summary["mean_decision_overrun"] = float(overrun.mean()) if len(job) else None
        if self.containers:
            self.containers.report(result)

    def _log(self, attempts: pd.DataFrame) -> pd.DataFrame:
        answers = self._answers
        rows = np.array([answer.attempt for answer in answers], np.int64)
        log = attempts[["job_id", "scheduler", "containers", "requested"]].take(rows)
        lists = {
            name: pd.Series([np.frombuffer(getattr(a, name), kind) for a in answers], dtype=object)
            for name, kind in PLAN_ARRAYS.items()
        }
        bookings = [encode(a.booking) if a.booking else np.zeros(0) for a in answers]
        return log.reset_index(drop=True).assign(
            time=np.array(self._times),
            attempt=rows,
            whole=np.array([answer.whole for answer in answers], np.bool_),
            searched=np.array([answer.searched for answer in answers], np.bool_),
            wait=np.array([answer.wait for answer in answers], float),
            **lists,
            extra=pd.Series(bookings, dtype=object),
        )
