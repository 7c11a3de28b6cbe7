"""Amounts with units, as Kubernetes writes them: 500m, 2Gi, 1G. Sizes are kept in GiB."""

import re
from collections.abc import Iterable
from dataclasses import replace

import numpy as np
import pandas as pd
from pandas.api import types

from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.values import Floats

GIB = 2**30
_MULTIPLES = {
    unit: base**power
    for power, letter in enumerate("kmgtpe", 1)
    for unit, base in ((letter, 1000), (f"{letter}i", 1024))
}
_FRACTIONS = {"m": 1e3, "u": 1e6, "n": 1e9}
_QUANTITY = re.compile(r"(\+?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)([mun]|[kKMGTPE]i?)?")
_WITH_UNIT = r"([\d.,]*\d) ?([kmgtpKMGTP][iI]?[bB]?)"


def quantity(written: object) -> float:
    """One of Kubernetes' quantities, in cores, bytes or whatever else it counts."""
    match = _QUANTITY.fullmatch(str(written).strip())
    if match is None or not float(match[1]) < 1e30:
        raise ValueError("It must be a quantity such as 2, 100m or 512Mi, and not negative")
    number, unit = float(match[1]), match[2] or ""
    if unit in _FRACTIONS:
        return number / _FRACTIONS[unit]
    return number * _MULTIPLES.get(unit.lower(), 1)


def has_units(column: pd.Series) -> pd.Series:
    if types.is_numeric_dtype(column):
        return pd.Series(False, column.index)
    return values.text(column).str.fullmatch(_WITH_UNIT)


def numbers(table: SourceTable, names: Iterable[str], amounts: Iterable[str]) -> dict[str, Floats]:
    """As `values.numbers`, where the columns in `amounts` may have units."""
    bare, divisors = {}, {}
    for name in amounts:
        if has_units(table.frame[name]).any():
            bare[name], divisors[name] = _without_units(table, name)
    found = values.numbers(replace(table, frame=table.frame.assign(**bare)), names)
    return found | {name: found[name] / divisor for name, divisor in divisors.items()}


def _without_units(table: SourceTable, name: str) -> tuple[pd.Series, Floats]:
    cells = values.text(table.frame[name])
    parts = cells.str.extract(f"^{_WITH_UNIT}$")
    milli = parts[1] == "m"
    size = parts[1].str.lower().str.removesuffix("b").map(_MULTIPLES).mask(milli).astype(float)
    if name in ("memory", "scored_memory"):
        table.refuse(milli, name, "A small m means thousandths. Write Mi or M.")
    if name in ("cpu", "cpu_min", "cpu_max", "scored_cpu", "gpu"):
        table.refuse(size.notna(), name, "Write a number, or thousandths with a small m: 500m.")
    elif size.notna().any():
        # Kubernetes would mean bytes by a bare number, and most people gigabytes.
        unclear = size.isna() & cells.str.contains("[1-9]")
        table.refuse(unclear, name, "Other rows have a size such as 2Gi. Give this one its unit.")
    return parts[0].fillna(cells), np.where(milli, 1000, GIB / size.fillna(GIB))
