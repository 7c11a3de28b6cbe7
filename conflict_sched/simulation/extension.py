"""How a policy family, an architecture or machine failures add to a run."""

from collections.abc import Mapping
from importlib import import_module
from typing import TYPE_CHECKING, Any

from conflict_sched.compiled.state import Floats
from conflict_sched.simulation import extensions
from conflict_sched.simulation.state import Rules, Run

if TYPE_CHECKING:
    from conflict_sched.result.record import Tables
    from conflict_sched.simulation.setup import Draft, Setup


class Extension:
    """Subclass this, and override what is needed."""

    #: Arrays for whatever else schedulers share. Only the cell writes to them, and actors' copies
    #: follow. One that is named "estimate" takes the place of `Jobs.estimate`.
    ledgers: Mapping[str, Any] = {}
    #: Further resources, each with every machine's capacity and every job's need.
    resources: Mapping[str, tuple[Floats, Floats]] = {}
    #: For each job. Queues are in order of ready time, then of this key, then of arrival.
    queue_keys: Floats | None = None
    #: Whether a job's shape need not fit one machine, so that the extension must judge what can.
    judges_fit = False

    def install(self, run: Run, setup: "Setup", index: int) -> Rules | None:
        """`index` is the place that the rules will have in `run.rules`, for `events.set_timer`."""
        return None

    def report(self, run: Run, setup: "Setup", tables: "Tables", summary: dict[str, Any]) -> None:
        """Add or replace tables, and add fields. The usual summary is then made from the tables."""


def find_extensions(draft: "Draft") -> list[Extension]:
    """Ask every module in `extensions` that has an `extend` whether the run needs it."""
    names = ("container_counts", "gpu_models", "shapes", "estimates", "quotas", "pods_choice")
    modules = (import_module(f"{extensions.__name__}.{name}") for name in names)
    made = (module.extend(draft) for module in modules if hasattr(module, "extend"))
    return [extension for extension in made if extension is not None]
