"""The cell's actor on the wall clock. It commits transactions in the order that they reach it."""

import math
import time
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

from conflict_sched.engine.actors.cell import TURN_SECONDS, CellActor
from conflict_sched.engine.live.clock import Clock
from conflict_sched.engine.live.containers import ContainerWork
from conflict_sched.engine.live.launcher import Launcher
from conflict_sched.engine.live.race import Race, World
from conflict_sched.result.record import Record


class LiveCell(CellActor):
    def install(self) -> None:
        self._settings = self.simulation.setup.scenario.live
        world = World(self._ask, self._ask_and_wait, self._launch, self._cancel)
        self._race = self._new_race(world)
        if self._race.containers:
            self._launcher = Launcher(self._settings)
        # What to do about each answer or task that has come back.
        self._inbox: SimpleQueue[Callable[[float], None]] = SimpleQueue()
        self._deciding = 0  # schedulers
        self._tasks: dict[int, Any] = {}  # what is awaited of each that is under way, by number
        self._clock: Clock | None = None

    def take_turn(self) -> int | None:
        # The clock starts only now, when every scheduler is ready.
        clock = self._clock = self._clock or Clock(self.simulation.run.now, self._settings.speed)
        end = time.monotonic() + TURN_SECONDS
        while (left := end - time.monotonic()) > 0:
            upcoming = self._race.advance(clock.read())
            is_idle = not self._awaits_news()
            if is_idle and upcoming == math.inf:
                self._wall_seconds = clock.wall_seconds()
                return None
            if is_idle and self._may_skip():
                clock.jump(upcoming)
                continue
            try:
                receive = self._inbox.get(timeout=min(clock.wall_seconds_until(upcoming), left))
            except Empty:
                continue
            now = clock.read()
            self._race.advance(now)
            receive(now)
        return self.simulation.run.closed

    def result(self) -> Record:
        result = super().result()
        self._race.report(result)
        result.summary["wall_seconds"] = self._wall_seconds
        return result

    def _new_race(self, world: World) -> Race:
        return Race(self.simulation, world)

    def _awaits_news(self) -> bool:
        return bool(self._deciding or self._tasks)

    def _may_skip(self) -> bool:
        return self._settings.skip_idle

    def _expect(self, awaited: Any, receive: Callable[[float], None]) -> None:
        # Unlike `ray.wait`, which favours the front of its list, this keeps the order of arrival.
        awaited.future().add_done_callback(lambda _: self._inbox.put(receive))

    def _ask(self, scheduler: int) -> None:
        self._deciding += 1
        self.links[scheduler].ask()
        self._expect(self.links[scheduler].awaited, partial(self._answered, scheduler))

    def _ask_and_wait(self, scheduler: int) -> None:
        self.links[scheduler].ask()
        while not self.links[scheduler].collect():
            pass

    def _answered(self, scheduler: int, now: float) -> None:
        if self.links[scheduler].collect():
            self._decided(scheduler, now)
        else:
            self._expect(self.links[scheduler].awaited, partial(self._answered, scheduler))

    def _decided(self, scheduler: int, now: float) -> None:
        self._deciding -= 1
        self._race.submit(scheduler, now)

    def _launch(self, task: ContainerWork) -> None:
        awaited = self._tasks[task.number] = self._launcher.launch(task)
        self._expect(awaited, partial(self._returned, task))

    def _cancel(self, task: ContainerWork) -> None:
        self._launcher.cancel(self._tasks.pop(task.number))

    def _returned(self, task: ContainerWork, now: float) -> None:
        assert self._race.containers
        if not task.lost:
            node = self._launcher.node_of(task, self._tasks.pop(task.number))
            self._race.containers.returned(task.number, now, node)
