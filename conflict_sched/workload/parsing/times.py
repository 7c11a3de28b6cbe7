"""Instants and lengths of time, however a table spells them."""

import re
from contextlib import suppress
from datetime import timedelta, timezone, tzinfo
from functools import cache, partial
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd
import pyarrow as pa
from pandas.api import types

from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable
from conflict_sched.workload.parsing.values import Floats

_LENGTH = re.compile(r"(?:(\d+)(?:-| days?,? ))?(?:(\d+):)?(\d+):([0-5]\d(?:\.\d+)?)")
_ENDLESS = ("unlimited", "infinite", "partition_limit", "invalid")
_DATED = r"\d[-/]\d+[-/]\d|\d\.\d\d?\.\d{4}|[A-Z]{3}.*\d{4}|\d{4}.*[A-Z]{3}"
# Up to the time of day; what follows it; and a year at the end, as the `date` command puts it.
_AROUND_ZONE = r"^(.*?\d:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]\.?M\b\.?)?)(.*?)( \d{4}|)$"
_OFFSET = re.compile(r"(?:UTC|GMT)? ?([+-])([01]?\d):?([0-5]\d)?(?:[ \[(].*)?")
# Hours east of UTC. CST, IST and BST each name several zones, and so are not here.
_ZONES = {"Z": 0, "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "CET": 1, "CEST": 2, "EET": 2}
_ZONES |= {"EEST": 3, "JST": 9, "EST": -5, "EDT": -4, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_ADVICE = "Write dates as 2024-03-31 14:05:00, or use seconds throughout."


def lengths_of_time(table: SourceTable, name: str, slurm: bool = False) -> Floats | None:
    """Seconds, if the column holds lengths such as 1:30:00 or 2-12:00:00. Otherwise None.

    Only Slurm's own output is sure to mean minutes and seconds by 15:00. UNLIMITED is NaN.
    """
    column = table.frame[name]
    if types.is_timedelta64_dtype(column):
        return column.dt.total_seconds().to_numpy()
    if types.is_numeric_dtype(column):
        return None
    cells = values.cleaned(pd.Series(column.unique()))
    if not cells.str.contains(r"\d:\d\d").any():
        return None
    slurm = slurm or bool(cells.str.fullmatch(r"\d+-\d+:\d\d:\d\d").any())
    return values.each_distinct(table, name, partial(seconds_in, slurm=slurm))


def seconds_in(text: str, slurm: bool) -> float:
    """One length of time, or a ValueError that says how to write it."""
    if not (match := _LENGTH.fullmatch(text := text.lower())):
        if text in _ENDLESS or text in values.NOTHING:
            return np.nan
        raise ValueError("Write every length in this column as [days-]hours:minutes:seconds.")
    days, hours, minutes, seconds = match.groups()
    if hours is None and not slurm:
        raise ValueError("It may be hours or minutes. Write hours:minutes:seconds.")
    return ((float(days or 0) * 24 + float(hours or 0)) * 60 + float(minutes)) * 60 + float(seconds)


def without_endless(column: pd.Series) -> pd.Series:
    """A column of time limits, blank where Slurm's word says that there is none."""
    if types.is_numeric_dtype(column):
        return column
    return column.mask(values.text(column).str.lower().isin(_ENDLESS))


def refuse_packed_dates(table: SourceTable, name: str) -> None:
    """Stop at a column of which every number reads as a date, such as 20240331 or 202403311405."""
    given = table.frame[name].dropna()
    first = "".join(values.text(given[:1]))
    if re.fullmatch(r"(19[7-9]|20\d)\d{5}(\d{4}|\d{6})?", first):
        layout = "%Y%m%d%H%M%S"[: len(first) - 2]
        cells = values.text(given)
        dates = pd.to_datetime(cells, format=layout, errors="coerce")
        if dates.notna().all() and (cells.str.len() == len(first)).all():
            problem = (
                "It may be a date or a number of seconds. Write dates as 2024-03-31, or count "
                "seconds from the first submission."
            )
            table.refuse(table.frame[name].notna(), name, problem)


def timestamps(table: SourceTable, name: str) -> pd.Series | None:
    """Instants in UTC, if the column holds dates. Otherwise None. No zone means UTC."""
    column = table.frame[name]
    if types.is_datetime64_any_dtype(column):
        return pd.to_datetime(column, utc=True)
    if types.is_numeric_dtype(column):
        return None
    if column.dtype == "str" and column.notna().any():
        with suppress(pa.ArrowInvalid):  # the quick way, for ISO dates without a zone
            stamps = pa.array(column).cast(pa.timestamp("us")).to_pandas()
            return stamps.set_axis(column.index).dt.tz_localize("UTC")
    cells = values.cleaned(column).str.upper()
    dated = cells.str.contains(_DATED)
    if not dated.any():
        return None
    table.refuse(cells.notna() & ~dated, name, f"Other rows have dates. {_ADVICE}")
    parts = cells.str.extract(_AROUND_ZONE)
    local, zones = (parts[0] + parts[2]).fillna(cells), parts[1].str.strip().fillna("")
    stamps = pd.to_datetime(local, format="ISO8601", utc=True, errors="coerce")
    if (stamps.isna() & cells.notna()).any():
        stamps = _local_dates(table, name, local)
    table.refuse(stamps.isna() & cells.notna(), name, _ADVICE)
    return _in_zones(table, name, stamps, zones) if zones.ne("").any() else stamps


def _in_zones(table: SourceTable, name: str, clocks: pd.Series, zones: pd.Series) -> pd.Series:
    """Zones are read here, because the date parser takes UTC+01:00 for an hour west of UTC."""
    stamps, naive = clocks.copy(), clocks.dt.tz_localize(None)
    for text, rows in zones.groupby(zones.to_numpy()).indices.items():
        if zone := _zone(str(text)):
            there = naive.iloc[rows].dt.tz_localize(zone, ambiguous="NaT", nonexistent="NaT")
            stamps.iloc[rows] = there.dt.tz_convert("UTC").array
        elif text:
            problem = "Its time zone is unknown or ambiguous. Write an offset, such as +01:00."
            table.refuse(zones == text, name, problem)
    table.refuse(clocks.notna() & (zones == ""), name, "Other rows name their time zone.")
    problem = "The clocks changed then, so it is not one instant. Write an offset, such as +01:00."
    table.refuse(clocks.notna() & stamps.isna(), name, problem)
    return stamps


def _zone(text: str) -> tzinfo | None:
    if offset := _OFFSET.fullmatch(text):
        east = timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return timezone(east if offset[1] == "+" else -east)
    if (text := text.strip("[]()")) in _ZONES:
        return timezone(timedelta(hours=_ZONES[text]))
    return ZoneInfo(_places()[text]) if "/" in text and text in _places() else None


@cache
def _places() -> dict[str, str]:
    return {name.upper(): name for name in available_timezones()}


def _local_dates(table: SourceTable, name: str, cells: pd.Series) -> pd.Series:
    """Dates in a country's own order, which is accepted only where it cannot be mistaken."""
    parts = cells.str.extract(r"^(\d\d?)([-/.])(\d\d?)[-/.](\d{4})\b,?(.*)")
    if parts[0].notna().any():
        first, second = parts[0].astype(float), parts[2].astype(float)
        day_first = (first > 12).any() or (parts[1] == ".").any()
        if not day_first and not (second > 12).any():
            unclear = first.notna() & (first != second)
            table.refuse(unclear, name, f"Either the day or the month may come first. {_ADVICE}")
        month, day = (parts[2], parts[0]) if day_first else (parts[0], parts[2])
        table.refuse(month.astype(float) > 12, name, f"Other rows have the month there. {_ADVICE}")
        cells = (parts[3] + "-" + month + "-" + day + parts[4]).fillna(cells)
    whole_year = cells.str.contains(r"^\d{4}\b|[A-Z]{3}.*\b\d{4}\b")
    sound = whole_year & ~cells.str.contains("UTC|GMT")
    return pd.to_datetime(cells.where(sound), format="mixed", utc=True, errors="coerce")
