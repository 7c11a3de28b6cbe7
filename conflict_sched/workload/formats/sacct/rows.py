"""The rows of `sacct -P` or `-p`. Slurm quotes nothing, so a job's name may hold the separator."""

import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_ROWS
from conflict_sched.workload.parsing.sheets import is_workbook
from conflict_sched.workload.parsing.tables import (
    SourceTable,
    first_rows,
    is_parquet,
    listed,
    open_text,
    read_table,
    reading,
)

#: What Open XDMoD asks of sacct. Its files have no header.
XDMOD = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
    "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
#: Fields that users write, and that may therefore hold the separator or a line break.
_FREE_TEXT = (
    *("jobname", "constraints", "comment", "admincomment", "systemcomment", "submitline"),
    *("workdir", "extra", "stdout", "stderr", "stdin"),
)
# What some fields look like, by which a row with too many separators is put right.
_LOOKS = {
    **dict.fromkeys(("submit", "eligible", "start", "end"), r"\d{4}-.*|\d{9,}|Unknown|None|"),
    **dict.fromkeys(("elapsed", "timelimit"), r"[\d-]+:[\d:.]+|UNLIMITED|Partition_Limit|INVALID|"),
    **dict.fromkeys(("ncpus", "alloccpus", "nnodes", "priority", "elapsedraw"), r"[\d.]*[KM]?"),
    **dict.fromkeys(("jobid", "jobidraw"), r"\d\S*"),
    **dict.fromkeys(("alloctres", "reqtres"), r"(\S+=\S+)?"),
    "state": r"[A-Z_]+( by \d+)?",
}


def field_name(header: str) -> str:
    """As sacct's --format takes it: in any case, and perhaps with a width."""
    return re.sub(r"%.*|[\s_-]", "", header.lower())


def read_rows(path: Path, columns: Sequence[str] | None, wanted: Collection[str]) -> SourceTable:
    """The wanted fields as text. `written` has every field, and `blank_rows` the lines of none."""
    if is_workbook(path) or is_parquet(path):
        table = read_table(path, (), usual=wanted)
        written = {field_name(header): header for header in table.written.values()}
        frame = table.frame.rename(columns=field_name).astype("str")
        return SourceTable(frame, str(path), ",", table.blank_rows, written)
    with reading(path):
        above, separator, headers, quoted = _layout(path, columns, wanted)
        names = list(map(field_name, headers))
        places = {name: str(names.index(name)) for name in wanted if name in names}
        odd: dict[int, str] = {}

        def set_aside(row: pyarrow.csv.InvalidRow) -> str:
            odd[row.number] = row.text
            return "skip"

        frame = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                skip_rows=above,
                column_names=list(map(str, range(len(names)))),
                block_size=16 << 20,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                quote_char='"' if quoted else False,
                ignore_empty_lines=False,
                invalid_row_handler=set_aside,
            ),
            pyarrow.csv.ConvertOptions(
                column_types=dict.fromkeys(places.values(), pa.large_string()),
                include_columns=list(places.values()),
                null_values=[""],
                strings_can_be_null=True,
            ),
        ).to_pandas(use_threads=False)
    if (lines := len(frame) + len(odd)) > MAX_ROWS:
        raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
    numbers = np.delete(np.arange(lines), np.fromiter(odd, int) - above - 1) + above + 1
    frame = frame.set_axis(list(places), axis=1).set_axis(numbers)
    if mended := dict(_mended(odd, names, separator, path)):
        cells = [[row[int(place)] or None for place in places.values()] for row in mended.values()]
        frame = pd.concat(
            [frame, pd.DataFrame(cells, list(mended), list(places), "str")]
        ).sort_index()
    if (blank := frame.isna().all(axis=1)).any():
        frame = frame[~blank]
    written = {name: header.strip() for name, header in zip(names, headers, strict=True) if name}
    return SourceTable(frame, str(path), separator, lines - len(frame), written)


def _layout(
    path: Path, columns: Sequence[str] | None, wanted: Collection[str]
) -> tuple[int, str, list[str], bool]:
    """The lines above the jobs, the separator, the headers, and whether values may be in quotes."""
    rows = first_rows(path)
    known = [len({*map(field_name, cells)} & {*wanted}) for _, _, cells in rows]
    with open_text(path) as file:
        opening = file.read(100_000)
    if max(known, default=0) > 1:
        above, separator, headers = rows[known.index(max(known))]
        # Only a spreadsheet adds quotes. In sacct's own output they are part of a name.
        return (
            above + 1,
            separator,
            headers,
            separator != "|" or '"|"' in opening.split("\n")[above],
        )
    if re.search(r"^-{5,} -{3,}", opening, re.MULTILINE):
        raise InputError(
            f"{path} is in sacct's fixed widths, which cut values short. Export it again with -P. "
            f"Its columns are: {listed(opening.strip().splitlines()[0].split())}."
        )
    if not opening.strip():
        raise InputError(f"{path} is empty.")
    _, separator, first = max(
        rows, key=lambda row: (row[1] == "|" and len(row[2]) > 2, len(row[2]))
    )
    if columns is None:
        raise InputError(
            f"{path} has no header with sacct's fields. Name its columns in workload.columns, as "
            f'--format did, or as "xdmod" for Open XDMoD\'s. A row of it is: {listed(first)}.'
        )
    headers = XDMOD.split(",") if [*map(field_name, columns)] == ["xdmod"] else list(columns)
    if not {*map(field_name, headers)} & {*wanted}:
        raise InputError(f"workload.columns has none of sacct's fields: {listed(headers)}.")
    samples = [cells for _, mark, cells in rows if mark == separator and len(cells) > 1]
    # With -p every row ends in a separator. Names that hold one, or a line break, blur that.
    pairs = pairwise([headers, *samples])
    whole = [cells for above, cells in pairs if min(len(above), len(cells)) >= len(headers) - 1]
    ended = 2 * sum(len(cells) > len(headers) and not cells[-1] for cells in whole) > len(whole)
    return 0, separator, headers + [""] * ended, separator != "|"


def _mended(
    odd: dict[int, str], names: list[str], separator: str, path: Path
) -> Iterator[tuple[int, list[str]]]:
    """The lines with too many or too few values, where a field of free text accounts for that."""
    free = [place for place, name in enumerate(names) if name in _FREE_TEXT]
    looks = [(place, re.compile(_LOOKS[n])) for place, n in enumerate(names) if n in _LOOKS]
    lines = iter(odd.items())
    for number, line in lines:
        cells = line.split(separator)
        if not line.strip(f"{separator} \t") or (len(cells) == 1 and {0, len(names) - 1} & {*free}):
            continue  # nothing, or a part of the free text that begins or ends a whole row
        while len(cells) < len(names) and len(cells) - 1 in free and (more := next(lines, None)):
            cells += more[1].split(separator)[1:]  # a line break inside that field
        extra = len(cells) - len(names)
        readings = [cells[: place + 1] + cells[place + 1 + extra :] for place in free]
        if not any(cells[len(names) :]):
            readings.append(cells[: len(names)])
        sound = (row for row in readings if all(look.fullmatch(row[n]) for n, look in looks))
        if extra < 0 or (row := next(sound, None)) is None:
            raise InputError(
                f"{path}, row {number} has {len(cells)} values, but there are {len(names)} "
                f"columns: {listed(names)}."
            )
        yield number, row
