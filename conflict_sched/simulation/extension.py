"""How an architecture, machine failures or a family of policies adds to a run."""

from collections.abc import Mapping
from typing import Any

from conflict_sched.compiled.state import Floats
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.setup import Setup


class Extension:
    """Subclass this, override what is needed, and list it in `assembly`."""

    #: Arrays for whatever else schedulers share. Only the cell writes to them, and actors' copies
    #: follow. One that is named "estimate" takes the place of `Jobs.estimate`.
    published: Mapping[str, Any] = {}
    #: Those that are as old as a scheduler's view. One whose view is stale has its own, in
    #: `SchedulerState.published`. They start as zeros, and the extension brings them up to date.
    in_view: tuple[str, ...] = ()
    #: Further resources, each with every machine's capacity and every job's need.
    resources: Mapping[str, tuple[Floats, Floats]] = {}

    def install(self, run: Run, setup: Setup) -> None:
        """Add observers, a kind of room, checks at commit, or handlers of events."""

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        """Add or replace tables, and add fields. The usual summary is then made from the tables."""
