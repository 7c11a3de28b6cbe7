"""Tables with a header, in CSV, .xlsx or Parquet, as spreadsheets and scripts save them."""

import csv
import io
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_ROWS
from conflict_sched.workload.parsing import sheets
from conflict_sched.workload.parsing.text import open_text

SEPARATORS = ",;\t|"
MAX_TITLE_ROWS = 50


@dataclass(frozen=True)
class SourceTable:
    """Rows as they were read. The index holds the row numbers that the user sees."""

    frame: pd.DataFrame
    source: str
    separator: str = ","
    blank_rows: int = 0
    #: Each column's header as the file has it, by its plain name.
    written: Mapping[str, str] = field(default_factory=dict)

    def refuse(self, bad: ArrayLike, column: str, problem: str) -> None:
        """Stop at the first of the bad rows, if there is one."""
        rows = np.flatnonzero(bad)
        if len(rows):
            value = self.frame[column].iloc[rows[0]]
            if isinstance(value, float) and value.is_integer():
                value = int(value)
            shown = "empty" if np.all(pd.isna(value)) else repr(str(value)[:60])
            others = f" The same goes for {len(rows) - 1:,} more." if len(rows) > 1 else ""
            row = self.frame.index[rows[0]]
            raise InputError(f"{self.source}, row {row}: {column} is {shown}. {problem}{others}")


@contextmanager
def reading(path: Path, advice: str = "") -> Iterator[None]:
    """Name the file in whatever goes wrong while it is read."""
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    except (OSError, EOFError, ValueError, csv.Error, pa.ArrowException) as error:
        cause = str(error).strip().rstrip(".")[:300]
        message = f"{path} is cut off, damaged or in another format: {cause}. {advice}"
        raise InputError(message.rstrip()) from None


def is_parquet(path: Path) -> bool:
    # Google names its shards .parquet.gz for the compression inside them.
    return path.name.lower().endswith((".parquet", ".pq", ".parquet.gz"))


def read_table(
    path: Path,
    required: Collection[str],
    numbers: Collection[str] = (),
    usual: Collection[str] = (),
) -> SourceTable:
    """Read a file that has the `required` columns. Those not in `numbers` stay as text.

    `usual` names further columns by which the header can be told from a title.
    """
    with reading(path):
        if is_parquet(path):
            if pq.read_metadata(path).num_rows > MAX_ROWS:
                raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
            frame = pd.read_parquet(path)
            if any(frame.index.names):
                frame = frame.reset_index(allow_duplicates=True)
            return from_frame(frame.set_axis(range(1, len(frame) + 1)), str(path), required)
        if sheets.is_workbook(path):
            above, header, frame = _read_sheet(path, [*required, *usual])
            separator = ","
        else:
            above, separator, header = find_header(path, [*required, *usual])
            clean = _read_clean(path, above, separator, header, numbers)
            frame = _read_as_text(path, above, separator, len(header)) if clean is None else clean
    frame = frame.set_axis(header, axis=1).set_axis(pd.RangeIndex(len(frame)) + above + 2)
    return from_frame(frame, str(path), required, separator)


def from_frame(
    frame: pd.DataFrame,
    source: str,
    required: Collection[str],
    separator: str = ",",
    index: str = "job_id",
) -> SourceTable:
    """Give a table its plain column names, and drop its empty rows and unnamed columns.

    If the frame's index has the name `index`, it counts as a column.
    """
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{source} must be a pandas DataFrame, not {type(frame).__name__}.")
    headers = [str(name).strip() for name in frame.columns]
    names = list(map(plain_name, headers))
    if plain_name(frame.index.name) == index and index not in names:
        frame, names, headers = frame.reset_index(), [index, *names], [index, *headers]
    frame = frame.set_axis(names, axis=1).loc[:, [bool(name) for name in names]]
    for name in frame.columns[frame.columns.duplicated()]:
        raise InputError(f"{source} has two columns named {name}.")
    require_columns(source, headers, required)
    written = dict(zip(names, headers, strict=True))
    if not all(column.hasnans for _, column in frame.items()):
        return SourceTable(frame, source, separator, 0, written)
    blank = frame.isna().all(axis=1)
    return SourceTable(frame[~blank], source, separator, int(blank.sum()), written)


def require_columns(source: str, headers: Collection[str], required: Collection[str]) -> None:
    names = set(map(plain_name, headers))
    if missing := [name for name in required if name not in names]:
        raise InputError(
            f"{source} has no column {', '.join(missing)}. Its columns are: {listed(headers)}."
        )


def listed(headers: Iterable[str]) -> str:
    """Headers for a message, without characters that a terminal would act on."""
    text = ", ".join(name.strip()[:60] or "(unnamed)" for name in islice(headers, 200))
    return "".join(filter(str.isprintable, text)) or "none"


def plain_name(header: object) -> str:
    name = re.sub(r"[\s._-]+", "_", str(header).strip().lower())
    return "" if name.startswith("unnamed:") else name


def first_rows(path: Path, count: int = MAX_TITLE_ROWS) -> list[tuple[int, str, list[str]]]:
    """The lines that may hold the header, split at each separator, with the rows above them."""
    with open_text(path) as lines:
        return [
            (above, mark, next(csv.reader([line], delimiter=mark, skipinitialspace=True)))
            for above, line in enumerate(islice(lines, count))
            for mark in SEPARATORS
        ]


def find_header(path: Path, known: Collection[str]) -> tuple[int, str, list[str]]:
    """The rows above the header, the separator and the names: where most names are known."""
    rows = first_rows(path)
    return rows[_header_among([names for _, _, names in rows], known, path)]


def _header_among(rows: list[list[str]], known: Collection[str], path: Path) -> int:
    scores = [_known_names(row, known) for row in rows]
    if not any(scores):
        widest = max(rows, key=len, default=[])
        what = "Its first row is" if _holds_data(widest) else "Its columns are"
        raise InputError(
            f"{path} has no header row with the columns {', '.join(known)}. "
            f"{what}: {listed(widest)}."
        )
    return scores.index(max(scores))


def _known_names(row: list[str], known: Collection[str]) -> int:
    count = len(set(known) & set(map(plain_name, row)))
    # A partition may be called cpu, which does not make its job's row a header.
    return 0 if count == 1 and _holds_data(row) else count


def _holds_data(row: list[str]) -> bool:
    return any(cell.strip()[:1].isdigit() for cell in row)


def _read_sheet(path: Path, known: Collection[str]) -> tuple[int, list[str], pd.DataFrame]:
    """The sheet whose header fits best, so that one workbook can hold jobs and machines."""
    with sheets.worksheets(path) as found:
        tops = [
            (sheet, above, row)
            for sheet in found
            for above, row in enumerate(islice(sheets.rows_of(sheet, path), MAX_TITLE_ROWS))
        ]
        # Of two headers with as many known names, the one with fewer others comes first.
        tops.sort(key=lambda top: sum(map(bool, top[2])) if _known_names(top[2], known) else 0)
        sheet, above, header = tops[_header_among([row for _, _, row in tops], known, path)]
        if twins := [other.title for other, _, row in tops if row == header and other is not sheet]:
            raise InputError(
                f"{path} has such a table on several sheets: {listed([sheet.title, *twins])}. "
                "Keep one, or hide the others."
            )
        sheets.refuse_bare_formulas(sheet, above, header, path)
        rows = [row[: len(header)] for row in islice(sheets.rows_of(sheet, path), above + 1, None)]
    return above, header, _text_frame(rows, len(header))


def _read_clean(
    path: Path, above: int, separator: str, header: list[str], numbers: Collection[str]
) -> pd.DataFrame | None:
    """The quick way, for a file whose numbers can mean one thing only. Otherwise None."""
    if separator == ";":  # where 1.234 may be a thousand and more
        return None
    types: Mapping[str, pa.DataType] = {
        str(i): pa.float64() if plain_name(name) in numbers else pa.string()
        for i, name in enumerate(header)
    }
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False, skip_rows=above + 1, column_names=list(types)
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, ignore_empty_lines=False),
            pyarrow.csv.ConvertOptions(
                column_types=types, null_values=[""], strings_can_be_null=True
            ),
        )
    except pa.ArrowInvalid:
        return None
    frame = table.to_pandas(use_threads=False, split_blocks=True)
    for name, column in frame.items():
        if column.dtype == "str":
            cells = column.str.strip()
            frame[name] = cells.mask(cells == "")
    return frame


def _read_as_text(path: Path, above: int, separator: str, width: int) -> pd.DataFrame:
    with open_text(path) as lines:
        body = io.StringIO("".join(islice(lines, above + 1, None)))
    rows = list(csv.reader(body, delimiter=separator, skipinitialspace=True, strict=True))
    for number, row in enumerate(rows, above + 2):
        if len(row) > width and "".join(row[width:]).strip():
            raise InputError(
                f"{path}, row {number} has {len(row)} values, but the header has {width}. "
                f"Put quotes around any value that holds {separator!r}."
            )
    return _text_frame(rows, width)


def _text_frame(rows: list[list[str]], width: int) -> pd.DataFrame:
    cells = [
        [cell.strip() or None for cell in row[:width]] + [None] * (width - len(row)) for row in rows
    ]
    return pd.DataFrame(cells, columns=range(width), dtype="str")
