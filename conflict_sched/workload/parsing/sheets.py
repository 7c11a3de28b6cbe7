"""The cells of an .xlsx workbook, as the text that a clean CSV file would hold."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from conflict_sched.errors import InputError

MAX_BYTES = 1 << 30
MAX_CELLS = 30_000_000
_MAX_ROWS = 1 << 20  # the format's own
#: A length of a day or more, in a cell that is formatted as a time, comes as a date after this.
_DAY_ZERO = datetime(1899, 12, 31)


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def worksheets(path: Path) -> Iterator[list[Any]]:
    """The visible sheets, with the values that their formulas had when they were saved."""
    import openpyxl  # a fifth of a second, which other formats need not spend

    try:
        with zipfile.ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
                raise InputError(
                    f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Save it as CSV."
                )
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                yield [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    except (zipfile.BadZipFile, zlib.error, SyntaxError, LookupError, TypeError) as error:
        raise InputError(f"{path} is damaged, or not an .xlsx workbook: {error}.") from None


def rows_of(sheet: Any, path: Path) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state a size that cuts the sheet short
    cells = 0
    for row in islice(sheet.iter_rows(values_only=True), _MAX_ROWS):
        if (cells := cells + len(row)) > MAX_CELLS:
            raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells.")
        yield [_text(value) for value in row]


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.year == 1900:
        value -= _DAY_ZERO
    if isinstance(value, timedelta):
        return f"{value.days} days {(datetime.min + value % timedelta(1)).time()}"
    if isinstance(value, datetime | time):
        return value.isoformat()
    return "" if value is None else str(value)
