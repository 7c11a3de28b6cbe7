"""Tables too large to hold, in JSON lines, Parquet or CSV, read a batch of rows at a time."""

import re
from collections.abc import Collection, Iterator
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.json
import pyarrow.parquet as pq

from conflict_sched.workload.parsing.tables import (
    SourceTable,
    find_header,
    from_frame,
    is_parquet,
    plain_name,
    reading,
    require_columns,
)
from conflict_sched.workload.parsing.text import blocks_of_lines, open_text

_ROWS_PER_BATCH = 500_000
_LINE_OF_SPACES = re.compile(r"\n[ \t]+(?=\n|\Z)")


def batches(
    path: Path, required: Collection[str], optional: Collection[str]
) -> Iterator[SourceTable]:
    """Only these columns. A nested field `b` of `a` is the column `a_b`."""
    wanted, separator, row = {*required, *optional}, ",", 1
    with reading(path):
        if is_parquet(path):
            pieces = _parquet(path, required, wanted)
        elif {".json", ".jsonl", ".ndjson"} & set(map(str.lower, path.suffixes)):
            pieces = _json_lines(path)
        else:
            above, separator, header = find_header(path, wanted)
            pieces, row = csv_as_text(path, above + 1, separator, header), above + 2
        for piece in pieces:
            flat = piece.flatten()
            require_columns(str(path), flat.column_names, required)
            kept = [i for i, name in enumerate(flat.column_names) if plain_name(name) in wanted]
            # Arrow's types, or a column of ids with one gap would be rounded to floats.
            frame = flat.select(kept).to_pandas(types_mapper=pd.ArrowDtype, ignore_metadata=True)
            frame.index = pd.RangeIndex(row, row + len(piece))
            row += len(piece)
            yield from_frame(frame, str(path), required, separator)


def _parquet(path: Path, required: Collection[str], wanted: set[str]) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        require_columns(str(path), file.schema_arrow.empty_table().flatten().column_names, required)
        names = [
            name
            for name in file.schema_arrow.names
            if any(column.startswith(plain_name(name)) for column in wanted)
        ]
        for batch in file.iter_batches(_ROWS_PER_BATCH, columns=names):
            yield pa.Table.from_batches([batch])


def _json_lines(path: Path) -> Iterator[pa.Table]:
    with open_text(path) as file:
        for lines in blocks_of_lines(file):
            if block := lines.strip().encode():
                options = pyarrow.json.ReadOptions(block_size=len(block) + 1)
                yield pyarrow.json.read_json(pa.BufferReader(block), options)


def csv_as_text(path: Path, above: int, separator: str, header: list[str]) -> Iterator[pa.Table]:
    """The rows after the first `above` lines. A line of spaces is an empty row."""
    odd: list[pyarrow.csv.InvalidRow] = []

    def stop_at(row: pyarrow.csv.InvalidRow) -> str:
        odd.append(row)
        return "error"

    parsing = pyarrow.csv.ParseOptions(
        delimiter=separator, ignore_empty_lines=False, invalid_row_handler=stop_at
    )
    as_text = pyarrow.csv.ConvertOptions(
        column_types=dict.fromkeys(header, pa.string()), strings_can_be_null=True
    )
    with open_text(path) as file:
        for lines in blocks_of_lines(file, above):
            block = _LINE_OF_SPACES.sub("\n", "\n" + lines)[1:].encode() or b"\n"
            options = pyarrow.csv.ReadOptions(
                use_threads=False, column_names=header, block_size=len(block) + 1
            )
            try:
                table = pyarrow.csv.read_csv(pa.BufferReader(block), options, parsing, as_text)
            except pa.ArrowInvalid:
                if not odd:
                    raise
                number, count = above + odd[0].number, odd[0].actual_columns
                raise ValueError(f"row {number} has {count} values, not {len(header)}") from None
            above += len(table)
            yield table
