"""The cells of an .xlsx workbook, as the text that a clean CSV file would hold."""

import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from conflict_sched.errors import InputError
from conflict_sched.workload.parsing.sheet_survey import MAX_CELLS, survey

#: Cells share their texts, so a small file can stand for any number of characters.
MAX_CHARACTERS = 1 << 29
_MAX_ROWS = 1 << 20  # the format's own
#: A length of a day or more, in a cell that is formatted as a time, comes as a date after this.
_DAY_ZERO = datetime(1899, 12, 31)


class Sheet(NamedTuple):
    title: str
    #: openpyxl's worksheet.
    cells: Any
    #: The row and column, from 1, of each formula that was saved without its value.
    bare_formulas: list[tuple[int, int]]


def is_workbook(path: Path) -> bool:
    return path.suffix.lower() in (".xlsx", ".xlsm")


@contextmanager
def worksheets(path: Path) -> Iterator[list[Sheet]]:
    """The visible sheets, with the values that their formulas had when they were saved."""
    import openpyxl  # a fifth of a second, which other formats need not spend

    try:
        bare_formulas = survey(path)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="openpyxl")  # about styles that it drops
            with closing(openpyxl.load_workbook(path, read_only=True, data_only=True)) as book:
                yield [
                    Sheet(sheet.title, sheet, bare_formulas[sheet._worksheet_path])
                    for sheet in book.worksheets
                    if sheet.sheet_state == "visible"
                ]
    except (
        zipfile.BadZipFile,
        zlib.error,
        SyntaxError,
        LookupError,
        TypeError,
        OverflowError,
    ) as error:
        raise InputError(f"{path} is damaged, or not an .xlsx workbook: {error}.") from None


def rows_of(sheet: Sheet, path: Path) -> Iterator[list[str]]:
    sheet.cells.reset_dimensions()  # some programs state a size that cuts the sheet short
    cells = characters = 0
    for row in islice(sheet.cells.iter_rows(values_only=True), _MAX_ROWS):
        if (cells := cells + len(row)) > MAX_CELLS:
            raise InputError(f"{path} has more than the limit of {MAX_CELLS:,} cells.")
        texts = [_text(value) for value in row]
        if (characters := characters + sum(map(len, texts))) > MAX_CHARACTERS:
            raise InputError(f"{path} has more than the limit of {MAX_CHARACTERS:,} characters.")
        yield texts


def refuse_bare_formulas(sheet: Sheet, above: int, header: list[str], path: Path) -> None:
    """Stop at a formula with no value in the table, which would be taken for an empty cell."""
    from openpyxl.utils import get_column_letter

    for row, column in sheet.bare_formulas:
        is_named = column <= len(header) and header[column - 1].strip() != ""
        if row == above + 1 or (row > above and is_named):
            raise InputError(
                f"{path}, cell {get_column_letter(column)}{row} of sheet {sheet.title!r} is a "
                "formula that was never calculated. Write values, or have a spreadsheet "
                "program recalculate the workbook and save it."
            )


def _text(value: Any) -> str:
    if isinstance(value, datetime) and value.year == 1900:
        value -= _DAY_ZERO
    if isinstance(value, timedelta):
        return f"{value.days} days {(datetime.min + value % timedelta(1)).time()}"
    if isinstance(value, datetime | time):
        return value.isoformat()
    return "" if value is None else str(value)
