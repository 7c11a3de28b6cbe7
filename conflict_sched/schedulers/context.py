"""What a policy is built from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import pandas as pd

from conflict_sched.compiled.state import Floats
from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.tables.schedulers import SchedulerSettings
from conflict_sched.schedulers.decision import Decision, Scheduler
from conflict_sched.workload.model.workload import Workload

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    """One scheduler's place in a run. A policy's builder takes this and returns its hook."""

    scheduler: Scheduler
    scenario: Scenario
    names: tuple[str, ...]  # of all schedulers
    resources: tuple[str, ...]
    scale: Floats  # integer units in one of the workload's own, for each resource
    #: In the order of the cell's and the jobs' arrays, and in the workload's own units. Capacities
    #: are whole here; the cell has what the background leaves of them.
    machines: pd.DataFrame
    workload: Workload
    #: What this scheduler sees besides machines, by name. Only the cell's extensions write to them.
    published: dict[str, Any]
    common: dict[Any, Any]
    #: A built-in placement that stands in `settings` for the user's own, which calls it.
    placement: str | None = None

    @property
    def jobs(self) -> pd.DataFrame:
        return self.workload.jobs

    @property
    def decision(self) -> Decision:
        return self.scheduler.decision

    @property
    def settings(self) -> SchedulerSettings:
        own = self.scenario.schedulers.of(self.names[self.decision.scheduler])
        return own.model_copy(update={"placement": self.placement}) if self.placement else own

    def for_sizing(self) -> "Context":
        """A sizing takes a user's placement that names just one built-in to behave like that."""
        own, parameters = self.settings.placement, self.settings.parameters
        parts = own.parts("placement", parameters) if isinstance(own, Custom) else []
        return replace(self, placement=parts[0]) if len(parts) == 1 else self

    @property
    def plays(self) -> bool:
        """Whether its placement plays the placement game."""
        return self.scenario.plays_placement_game(self.names[self.decision.scheduler])

    def shared(self, build: Callable[..., T], *arguments: Any) -> T:
        """`build(cell, *arguments)`, made once for all schedulers that read the same cell.

        They share it in one engine and not in another, so it must follow from the cell alone.
        """
        key = (id(self.decision.cell), build, arguments)
        if key not in self.common:
            self.common[key] = build(self.decision.cell, *arguments)
        return self.common[key]
