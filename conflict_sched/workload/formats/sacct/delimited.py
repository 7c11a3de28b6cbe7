"""The rows of `sacct -P` or `-p`. Arrow reads the whole ones, and the others are mended."""

import csv
import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.sacct.layout import Layout
from conflict_sched.workload.formats.sacct.mending import Mender
from conflict_sched.workload.limits import MAX_ROWS
from conflict_sched.workload.parsing.text import blocks_of_lines, open_text

#: Stands in for a separator that Arrow cannot split at: a long one, or one that quotes may hide.
_UNIT_SEPARATOR = "\x1f"


def delimited_rows(path: Path, layout: Layout, fields: Sequence[str]) -> tuple[pd.DataFrame, int]:
    """The `fields` by the number of each row's first line, and how many lines there are."""
    mark = "|" if layout.separator == "|" and not layout.quoted else _UNIT_SEPARATOR
    places = [str(layout.names.index(name)) for name in fields]
    tables = [pa.schema(dict.fromkeys(places, pa.large_string())).empty_table()]
    odd: list[int] = []
    # The lines of too many or too few values, and their neighbours, to which they may belong.
    loose: dict[int, str] = {}
    last, last_line = layout.above, ""
    with open_text(path) as file:
        for block in blocks_of_lines(file, layout.above):
            if mark == _UNIT_SEPARATOR:
                block = _with_unit_separators(block, layout)
            table, faulty = _whole_lines(block, mark, len(layout.headers), places)
            count = len(table) + len(faulty)
            if faulty or odd[-1:] == [last]:
                lines = [last_line, *block.split("\n")]
                near = {n + step for n in faulty for step in (-1, 0, 1)} | {1}
                loose |= {last + n: lines[n] for n in sorted(near) if n <= count}
            tables.append(table)
            odd += [last + n for n in faulty]
            last, last_line = last + count, block[block.rfind("\n", 0, -1) + 1 :].rstrip("\n")
            if last > MAX_ROWS:
                raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    loose.pop(layout.above, None)
    numbers = np.delete(np.arange(last + 1), odd)[layout.above + 1 :]
    frame = pa.concat_tables(tables).to_pandas(use_threads=False)
    frame = frame.set_axis(list(fields), axis=1).set_axis(numbers)
    if loose:
        rows = dict(Mender(path, layout, mark, frame).rows(loose))
        mended = pd.DataFrame(list(rows.values()), list(rows), list(fields), "str")
        kept = frame[~frame.index.isin(list(loose))]
        frame = pd.concat([kept, mended.mask(mended == "")]).sort_index()
    return frame, last - layout.above


def _with_unit_separators(block: str, layout: Layout) -> str:
    separator = layout.separator
    if layout.quoted and '"' in block:
        try:
            rows = list(csv.reader(io.StringIO(block), delimiter=separator, strict=True))
        except csv.Error:
            pass  # no spreadsheet wrote these quotes, so they are a part of some name
        else:
            # Nor did one write a value that holds whole rows.
            spanning = (cell for row in rows for cell in row if "\n" in cell)
            if all(cell.count(separator) < len(layout.headers) - 1 for cell in spanning):
                return "".join(_UNIT_SEPARATOR.join(row) + "\n" for row in rows)
    return block.replace(separator, _UNIT_SEPARATOR)


def _whole_lines(
    block: str, mark: str, width: int, places: list[str]
) -> tuple[pa.Table, list[int]]:
    """The lines with a value for each column, and the numbers of the others."""
    faulty: list[int] = []

    def set_aside(row: pyarrow.csv.InvalidRow) -> str:
        faulty.append(row.number)
        return "skip"

    # Arrow takes an empty line for a whole row, which would hide one in the middle of a script.
    data = re.sub(r"\n(?=\n)", "\n ", " " * block.startswith("\n") + block).encode()
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(
            use_threads=False, column_names=list(map(str, range(width))), block_size=len(data) + 1
        ),
        pyarrow.csv.ParseOptions(
            delimiter=mark,
            quote_char=False,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        pyarrow.csv.ConvertOptions(
            column_types=dict.fromkeys(places, pa.large_string()),
            include_columns=places,
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    return table, faulty
