"""The rows of a log, in whichever form sacct printed it or a spreadsheet saved it again."""

import re
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.sacct.delimited import delimited_rows
from conflict_sched.workload.formats.sacct.fixed_widths import fixed_rows
from conflict_sched.workload.formats.sacct.json_jobs import json_rows
from conflict_sched.workload.formats.sacct.layout import Layout, field_name, find_layout
from conflict_sched.workload.parsing.sheets import is_workbook
from conflict_sched.workload.parsing.tables import SourceTable, is_parquet, read_table, reading
from conflict_sched.workload.parsing.text import open_text


def read_rows(path: Path, columns: Sequence[str] | None, wanted: Collection[str]) -> SourceTable:
    """The wanted fields as text. `written` has every field, and `blank_rows` the lines of none."""
    if is_workbook(path) or is_parquet(path):
        table = read_table(path, (), usual=wanted)
        written = {field_name(header): header for header in table.written.values()}
        frame = table.frame.rename(columns=field_name).astype("str")
        return _with_whole_ids(SourceTable(frame, str(path), ",", table.blank_rows, written))
    with reading(path):
        with open_text(path) as file:
            opening = file.read(100_000)
        if not opening.strip():
            raise InputError(f"{path} is empty.")
        if re.match(r'\s*(\[\s*)?(\{\s*["}]|\]\s*\Z)', opening):
            frame = json_rows(path, wanted)
            return SourceTable(frame, str(path), "|", 0, {name: name for name in frame.columns})
        layout = find_layout(path, opening, columns, wanted)
        return _with_whole_ids(_read_lines(path, layout, wanted))


def _read_lines(path: Path, layout: Layout, wanted: Collection[str]) -> SourceTable:
    names = layout.names
    fields = [name for name in dict.fromkeys(wanted) if name in names]
    if layout.spans:
        rows = dict(fixed_rows(path, layout, fields))
        frame = pd.DataFrame(list(rows.values()), list(rows), fields, "str")
        frame, lines = frame.mask(frame == ""), len(rows)
    else:
        frame, lines = delimited_rows(path, layout, fields)
    if (blank := frame.isna().all(axis=1)).any():
        frame = frame[~blank]
    written = {name: text.strip() for name, text in zip(names, layout.headers, strict=True) if name}
    return SourceTable(frame, str(path), layout.separator, lines - len(frame), written)


def _with_whole_ids(table: SourceTable) -> SourceTable:
    """pandas writes 101 as 101.0, which is also a step. But no log has first steps alone."""
    frame = table.frame
    for name in ("jobid", "jobidraw"):
        if name in frame and all(
            ids.dropna().str.fullmatch(r"\s*\d+\.0\s*").all()
            for ids in (frame[name].iloc[:100], frame[name])  # the first few settle most logs
        ):
            frame = frame.assign(**{name: frame[name].str.strip().str.removesuffix(".0")})
    return replace(table, frame=frame)
