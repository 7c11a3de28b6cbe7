"""The keys whose defaults depend on the workload, or on other keys."""

from collections import defaultdict
from typing import Any

from conflict_sched.errors import InputError
from conflict_sched.scenario.loading import Scenario, values_of
from conflict_sched.workload.model.priorities import priority_column
from conflict_sched.workload.model.production import production_priority
from conflict_sched.workload.model.workload import PRIORITY, Workload

_DEPENDENT = (("schedulers", "count"), ("commit", "production_priority"))


def for_workload(scenario: Scenario, workload: Workload) -> Scenario:
    """The scenario with the defaults that this workload decides. Its result stores this one."""
    _check_priorities(scenario, workload)
    jobs = workload.jobs
    if "scheduler" in jobs and len(jobs) and "count" not in scenario.schedulers.model_fields_set:
        scenario = _with(scenario, "schedulers", count=int(jobs["scheduler"].nunique()))
    if scenario.commit.preempt == "borg" and scenario.commit.production_priority is None:
        scenario = _with(scenario, "commit", production_priority=_boundary(workload))
    return scenario


def _with(scenario: Scenario, table: str, **values: Any) -> Scenario:
    return scenario.model_copy(update={table: getattr(scenario, table).model_copy(update=values)})


def _check_priorities(scenario: Scenario, workload: Workload) -> None:
    if priority_column(workload.jobs):
        return
    if scenario.commit.preempt in ("borg", "kubernetes"):
        setting = f'commit.preempt = "{scenario.commit.preempt}"'
    elif "priority" in values_of(scenario, "schedulers.queue"):
        setting = 'schedulers.queue = "priority"'
    else:
        return
    remedy = "Give the jobs a column priority, or name another in workload.priority."
    if PRIORITY in workload.jobs:
        remedy = "Its column priority must hold whole numbers, or workload.priority name another."
    raise InputError(f"{setting} needs priorities, but {workload.name} has none. {remedy}")


def _boundary(workload: Workload) -> int:
    boundary = production_priority(workload)
    if boundary is None:
        low, high = workload.priority.min(initial=2**62), workload.priority.max(initial=-(2**62))
        span = f" Its priorities run from {low} to {high}." if low <= high else ""
        raise InputError(
            'commit.preempt = "borg" needs commit.production_priority, the least priority that is '
            f"never evicted, and {workload.name} does not say which that is.{span}"
        )
    return boundary


class DefaultsTaken:
    """The defaults that the variants of one scenario took, for the scenario that is stored."""

    def __init__(self) -> None:
        self._taken: dict[tuple[str, str], set[Any]] = defaultdict(set)

    def add(self, given: Scenario, complete: Scenario) -> None:
        """`complete` is what `for_workload` made of the variant that was `given`."""
        for table, key in _DEPENDENT:
            if key not in getattr(given, table).model_fields_set:
                self._taken[table, key].add(getattr(getattr(complete, table), key))

    def resolved(self, scenario: Scenario) -> dict[str, Any]:
        """All keys with their values, less those whose defaults differed between the variants.

        Any one value of such a key would change some variants if they were run again from this.
        """
        values = scenario.resolved()
        for (table, key), taken in self._taken.items():
            if key in getattr(scenario, table).model_fields_set:
                continue
            if len(taken) > 1 or None in taken:
                values[table].pop(key, None)
            else:
                (values[table][key],) = taken
        return values
