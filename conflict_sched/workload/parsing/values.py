"""What the cells of a table mean: numbers, flags and names, however they were typed."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from pandas.api import types

from conflict_sched.workload.parsing.tables import SourceTable

Floats = NDArray[np.float64]

NOTHING = ("", "na", "n/a", "#n/a", "nan", "null", "none", "-")
_FLAGS = {"true": True, "yes": True, "1": True, "1.0": True}
_FLAGS |= {"false": False, "no": False, "0": False, "0.0": False, "": False}
_NUMBER = r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?"
_LOOSE_NUMBER = r"[+-]?[.,]?\d[\d.,]*(e[+-]?\d+)?"
# A whole number with this mark between its thousands, and perhaps decimals after the other mark.
_GROUPED = {",": r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?", ".": r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d+)?"}


def text(column: pd.Series) -> pd.Series:
    """A column as text, with "" where it is empty."""
    if types.is_float_dtype(column) and (column.dropna() % 1 == 0).all():
        column = column.map("{:.0f}".format, na_action="ignore")  # pandas made 7 into 7.0
    column = column.astype("str").str.strip()
    column = column.fillna("") if column.hasnans else column
    # An accent is one character or two, depending on the system that saved it.
    return column if column.str.isascii().all() else column.str.normalize("NFC")


def names(column: pd.Series) -> pd.Series:
    """A column as text, with "" also where it says that there is none, as with N/A."""
    cells = text(column)
    return cells.mask(cells.str.lower().isin(NOTHING), "")


def identifiers(table: SourceTable, name: str) -> pd.Series:
    """A column of unique names: integers if all are written as such, else text."""
    column = table.frame[name]
    if column.dtype == "str" and not column.hasnans:
        column = as_integers(column)  # the usual case, which then needs no tidying
    if not types.is_signed_integer_dtype(column) or column.hasnans:
        column = text(column)
        table.refuse(column == "", name, "Every row needs one.")
        total = column.iloc[-1:].str.lower().str.fullmatch(r"(grand )?(totals?|sum):?")
        table.refuse(column.index.isin(total.index[total]), name, "Remove the row of totals.")
        if column.str.fullmatch(r"\d+\.0").all():
            column = column.str.removesuffix(".0")
        column = as_integers(column)
    else:
        column = column.astype(np.int64)
    increasing = types.is_integer_dtype(column) and (np.diff(column.to_numpy()) > 0).all()
    if not increasing and not column.is_unique:
        repeats = column.duplicated()
        rows = column.index[column == column[repeats].iloc[0]]
        listed = ", ".join(map(str, rows[:10]))
        table.refuse(repeats, name, f"It must be unique, but is in rows {listed}.")
    return column


def as_integers(column: pd.Series) -> pd.Series:
    """Text as integers if every cell is written as one, and otherwise as it is."""
    written = pa.array(column)
    try:
        written[:100].cast(pa.int64())  # Arrow is slow to give up on a long column
        integers = written.cast(pa.int64())
    except pa.ArrowInvalid:
        return column
    same = integers.cast(written.type).equals(written)  # 007 is a name, not 7
    return pd.Series(integers.to_numpy(), column.index) if same else column


def flags(table: SourceTable, name: str) -> NDArray[np.bool_]:
    if table.frame[name].dtype == bool:
        return table.frame[name].to_numpy()
    meaning = text(table.frame[name]).str.lower().map(_FLAGS)
    table.refuse(meaning.isna(), name, "It must be true or false.")
    return meaning.to_numpy(bool)


def models(column: pd.Series) -> pd.Series:
    """Names of GPU models with "|" between them, and "" for any or none."""
    return names(column).str.replace(r"\s*\|\s*", "|", regex=True)


def labels(table: SourceTable, name: str) -> pd.Series:
    """Text of the form "key=value;key=value", without spaces around its marks."""
    cells = text(table.frame[name]).str.replace(r"\s*([;=])\s*", r"\1", regex=True).str.strip(";")
    sound = cells.str.fullmatch(r"([^;=]+=[^;=]*(;[^;=]+=[^;=]*)*)?")
    table.refuse(~sound, name, "Write labels as key=value;key=value.")
    return cells


def holds_numbers(column: pd.Series) -> bool:
    """Whether a column is meant as numbers: a slip or two must not turn it into a remark."""
    if types.is_numeric_dtype(column):
        return not types.is_bool_dtype(column) and (column.empty or bool(column.notna().any()))
    cells = cleaned(column).dropna()
    return not cells.empty and bool(cells.str.fullmatch(_LOOSE_NUMBER).mean() >= 0.5)


def numbers(table: SourceTable, names: Iterable[str]) -> dict[str, Floats]:
    """Columns as numbers, with NaN where a cell is empty. One decimal mark holds for them all."""
    columns = {name: table.frame[name] for name in names}
    if table.separator != ";":
        with suppress(pa.ArrowException):  # the quick way, for text that holds plain numbers only
            return {name: _plain_numbers(column) for name, column in columns.items()}
    typed = {name: cleaned(c) for name, c in columns.items() if not types.is_numeric_dtype(c)}
    comma = _has_decimal_comma(table, typed)
    return {
        name: _parse_numbers(table, name, typed[name], comma)
        if name in typed
        else column.to_numpy(np.float64, na_value=np.nan)
        for name, column in columns.items()
    }


def _plain_numbers(column: pd.Series) -> Floats:
    if types.is_numeric_dtype(column):
        return column.to_numpy(np.float64, na_value=np.nan)
    return pa.array(column).cast(pa.float64()).to_numpy(zero_copy_only=False)


def check_amounts(table: SourceTable, name: str, column: Floats) -> None:
    table.refuse(np.isinf(column) | (column < 0), name, "It must be finite and not negative.")


def whole(table: SourceTable, name: str, blank: int | None = None) -> NDArray[np.int64]:
    """Exact integers, not negative. With `blank`, the column may be absent or have empty cells."""
    if blank is not None and name not in table.frame:
        return np.full(len(table.frame), blank)
    column, problem = table.frame[name], "It must be a whole number from 0 to 2^63 - 1."
    try:
        integers = pa.array(column).cast(pa.int64())
    except pa.ArrowInvalid:
        cells = cleaned(column).str.replace(r"\.0*$", "", regex=True)
        small = (cells.str.len() < 19) | (cells <= str(2**63 - 1))
        table.refuse(cells.notna() & ~(cells.str.fullmatch("[0-9]{1,19}") & small), name, problem)
        integers = pa.array(cells).cast(pa.int64())
    filled = integers.fill_null(-1 if blank is None else blank).to_numpy()
    table.refuse(filled < 0, name, problem)
    return filled


def cleaned(column: pd.Series) -> pd.Series:
    """Text in lower case, without spaces between thousands, and NaN where it says nothing."""
    cells = text(column).str.lower().str.replace("\u2212", "-")
    spaced = cells.str.fullmatch("\\d{1,3}([ '\u2019\u00a0\u202f]\\d{3})+([.,]\\d+)?")
    cells = cells.mask(spaced, cells.str.replace(r"[^\d.,]", "", regex=True))
    return cells.mask(cells.isin(NOTHING))


def _has_decimal_comma(table: SourceTable, columns: dict[str, pd.Series]) -> bool:
    """Settle it by the cells that can be read one way only, such as 0,5 or 12.75."""
    sure = set()
    for cells in columns.values():
        for mark, other in (",.", ".,"):
            last = cells.str.fullmatch(rf"[+-]?[\d{other}]*[{mark}]\d+(e[+-]?\d+)?")
            if (last & ~cells.str.fullmatch(_GROUPED[mark])).any():
                sure.add(mark)
    for name, cells in columns.items():
        if len(sure) == 2:
            problem = "Other numbers have a decimal point. Use one decimal mark throughout."
            table.refuse(cells.str.contains(",", regex=False), name, problem)
        for mark in "" if sure else ",." if table.separator == ";" else ",":
            problem = (
                f"The {mark!r} may mark decimals or thousands. Write numbers without thousands "
                "marks, and decimals with other than three digits (1.2340)."
            )
            table.refuse(cells.str.fullmatch(_GROUPED[mark]), name, problem)
    return sure == {","}


def _parse_numbers(table: SourceTable, name: str, cells: pd.Series, comma: bool) -> Floats:
    thousands = "." if comma else ","
    cells = cells.mask(cells.str.fullmatch(_GROUPED[thousands]), cells.str.replace(thousands, ""))
    if comma:
        cells = cells.str.replace(",", ".")
    table.refuse(cells.notna() & ~cells.str.fullmatch(_NUMBER), name, "It must be a number.")
    return cells.astype(np.float64).to_numpy()


def each_distinct(table: SourceTable, name: str, parse: Callable[[str], Any]) -> Floats:
    """`parse` of each cell, called once for each distinct text. Its ValueError names the row."""
    codes, distinct = pd.factorize(table.frame[name], use_na_sentinel=False)
    parsed = []
    for code, cell in enumerate(text(pd.Series(distinct)).tolist()):
        try:
            parsed.append(parse(cell))
        except ValueError as error:
            table.refuse(codes == code, name, str(error))
    return np.array(parsed or [parse("")], np.float64)[codes]
