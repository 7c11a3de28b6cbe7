"""All the checks. Each module has `check(record)`, which yields a sentence for each fault."""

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
    precedence,
    queues,
    quotas,
    sizes,
    summary,
    unschedulable,
    victims,
)
from conflict_sched.result.record import Record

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
    precedence,
    queues,
    quotas,
    sizes,
    summary,
    unschedulable,
    victims,
)
_MALFORMED = (LookupError, TypeError, ValueError, pd.errors.InvalidIndexError)


def find_faults(record: Record) -> list[str]:
    found: list[str] = []
    for module in _CHECKS:
        try:
            found.extend(module.check(record))
        except InputError:
            raise
        except _MALFORMED as error:
            name = module.__name__.rpartition(".")[2]
            found.append(f"The {name} check met a missing or malformed field: {error}.")
    return found
