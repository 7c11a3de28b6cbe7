"""Pods, virtual links and the queue orders, for the scenarios that use them."""

from typing import TYPE_CHECKING

from conflict_sched.errors import InputError
from conflict_sched.scenario.policies import PLACEMENT, places_pods
from conflict_sched.schedulers.order.keys import queue_keys
from conflict_sched.simulation.extension import Extension

if TYPE_CHECKING:
    from conflict_sched.simulation.setup import Draft


def extend(draft: "Draft") -> Extension | None:
    schedulers = draft.scenario.schedulers
    others = [name for name in draft.names if not places_pods(schedulers.of(name).placement)]
    if not others:
        from conflict_sched.simulation.extensions.bookings import Pods

        _check_supported(draft)
        extension: Extension = Pods(draft)
    else:
        _check_unused(draft, others)
        if draft.scenario.pods.queue == "fcfs":
            return None
        extension = Extension()
    extension.queue_keys = queue_keys(draft.scenario.pods.queue, draft.workload)
    return extension


def _check_unused(draft: "Draft", others: list[str]) -> None:
    choices = ", ".join(policy.name for policy in PLACEMENT if policy.books)
    if "pods" in draft.workload.extras:
        raise InputError(
            f"{draft.workload.name} has pods and links, which only these placements can place: "
            f"{choices}. Set schedulers.placement to one of them."
        )
    if len(others) < len(draft.names):
        raise InputError(
            f"Some schedulers book pods, but {others[0]} does not, and would ignore their "
            f"bookings. Give every scheduler one of these placements, or none: {choices}."
        )


def _check_supported(draft: "Draft") -> None:
    scenario = draft.scenario
    faults = {
        "machine failures. Remove the [failures] table": scenario.failures.enabled,
        "stale views. Set schedulers.refresh to 0": any(
            scenario.schedulers.of(name).refresh for name in draft.names
        ),
        'releasing pods one by one. Set jobs.release to "job"': scenario.jobs.release != "job",
    }
    for fault, found in faults.items():
        if found:
            raise InputError(f"The pods placements do not support {fault}.")
