"""All the checks. Each module has `check(record)`, which yields a sentence for each fault."""

import warnings

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.result.audit import (
    bandwidth,
    capacity,
    charges,
    commits,
    devices,
    evictions,
    expiry,
    idle,
    jobs,
    labels,
    nodes,
    pod_rules,
    pods,
    precedence,
    queues,
    quotas,
    sizes,
    summary,
    unschedulable,
    victims,
)
from conflict_sched.result.record import Record
from conflict_sched.result.settings import has_earlier_rules

_CHECKS = (
    bandwidth,
    capacity,
    charges,
    commits,
    devices,
    evictions,
    expiry,
    idle,
    jobs,
    labels,
    nodes,
    pod_rules,
    pods,
    precedence,
    queues,
    quotas,
    sizes,
    summary,
    unschedulable,
    victims,
)
#: These hold a run to rules that have changed, so an earlier release's run may rightly differ.
_OF_CHANGED_RULES = (idle, queues, sizes, victims)
_MALFORMED = (LookupError, TypeError, ValueError, pd.errors.InvalidIndexError)


def find_faults(record: Record) -> list[str]:
    found: list[str] = []
    differences: list[str] = []
    for module in _CHECKS:
        is_excused = module in _OF_CHANGED_RULES and has_earlier_rules(record)
        try:
            (differences if is_excused else found).extend(module.check(record))
        except InputError:
            raise
        except _MALFORMED as error:
            name = module.__name__.rpartition(".")[2]
            found.append(f"The {name} check met a missing or malformed field: {error}.")
    if differences:
        warnings.warn(
            "An earlier release made this run, under other rules for queues, preemption and sizes. "
            f"Run it again for today's, by which this would be a fault. {' '.join(differences)}",
            stacklevel=3,
        )
    return found
