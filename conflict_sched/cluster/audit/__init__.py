"""Checks a result from its tables alone. Nothing here is shared with the engine.

Every module of this package has `check(record)`, which yields a sentence for each fault found.
"""

from collections.abc import Iterator, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Protocol

import pandas as pd

from conflict_sched.errors import InputError

STATUSES = ("finished", "abandoned", "rejected", "unschedulable")
_MALFORMED = (LookupError, TypeError, ValueError, pd.errors.InvalidIndexError)


class Record(Protocol):
    """What a result or its folder holds."""

    @property
    def summary(self) -> Mapping[str, Any]: ...
    @property
    def scenario(self) -> Mapping[str, Any]: ...
    @property
    def tables(self) -> Mapping[str, pd.DataFrame]: ...


def find_faults(record: Record) -> list[str]:
    found: list[str] = []
    for module in iter_modules(__path__):
        try:
            found.extend(import_module(f"{__name__}.{module.name}").check(record))
        except InputError:
            raise
        except _MALFORMED as error:
            found.append(f"The {module.name} check met a missing or malformed field: {error}.")
    return found


def fault(rows: pd.DataFrame, key: str, what: str) -> Iterator[str]:
    """One sentence for all the rows that are wrong in one way, if there are any."""
    if len(rows):
        names = rows[key].drop_duplicates()
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        yield f"{what}: {key} {', '.join(map(str, names[:3]))}{more}."
