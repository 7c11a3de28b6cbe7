"""How a log's text is laid out: its header and its delimiter, or its fixed widths."""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from conflict_sched.errors import InputError
from conflict_sched.workload.parsing.tables import MAX_TITLE_ROWS, SEPARATORS, first_rows, listed

#: What Open XDMoD asks of sacct. Its files have no header.
XDMOD = (
    "JobID,JobIDRaw,Cluster,Partition,QOS,Account,Group,GID,User,UID,Submit,Eligible,Start,End,"
    "Elapsed,ExitCode,State,NNodes,NCPUS,ReqCPUS,ReqMem,ReqTRES,AllocTRES,Timelimit,NodeList,JobName"
)
#: The line under the header of a log in fixed widths.
RULE = re.compile(r" *-+( +-+)+\s*")
_MAX_HEADER = 4000


class Layout(NamedTuple):
    #: The lines above the first job.
    above: int
    headers: list[str]
    separator: str = "|"
    #: Only a spreadsheet adds quotes. In sacct's own output they are part of a name.
    quoted: bool = False
    #: Where each column begins and ends, if the widths are fixed.
    spans: Sequence[tuple[int, int]] = ()

    @property
    def names(self) -> list[str]:
        return list(map(field_name, self.headers))


def field_name(header: str) -> str:
    """As sacct's --format takes it: in any case, and perhaps with a width."""
    return re.sub(r"%.*|[\s_-]", "", header.lower())


def find_layout(
    path: Path, opening: str, columns: Sequence[str] | None, wanted: Collection[str]
) -> Layout:
    """From the file's first characters, or from `columns` if it has no header."""
    lines = opening.split("\n")[: MAX_TITLE_ROWS + 1]
    for above, (header, rule) in enumerate(pairwise(lines)):
        if RULE.fullmatch(rule):
            spans = [dashes.span() for dashes in re.finditer("-+", rule)]
            return Layout(above + 2, [header[start:end] for start, end in spans], spans=spans)

    def fit(row: tuple[int, str, list[str]]) -> tuple[int, int, int]:
        names = list(map(field_name, row[2]))
        return len({*names} & {*wanted}), sum(map(bool, names)), len(row[1])

    rows = first_rows(path)
    by_own_delimiter = [
        (above, mark, line.split(mark))
        for above, line in enumerate(lines)
        for mark in _delimiters(line[:_MAX_HEADER], wanted)
    ]
    if fit(best := max(rows + by_own_delimiter, key=fit))[0] > 1:
        above, separator, headers = best
        return Layout(above + 1, headers, separator, _may_quote(separator) or '"|"' in lines[above])
    return _without_header(path, lines, rows, columns, wanted)


def _may_quote(separator: str) -> bool:
    return separator in (",", ";", "\t")


def _delimiters(line: str, wanted: Collection[str]) -> list[str]:
    """What --delimiter may have been, if this is the header: any text between two names."""
    names = "|".join(sorted(wanted, key=len, reverse=True))
    between = re.split(f"(?i){names}", line)[1:-1]
    marks = {*between, *re.findall(r"[^A-Za-z0-9]+", line)} if between else set()
    # Padding and quotes around a usual separator are not a part of it.
    own = sorted(mark for mark in marks if mark.strip(' "') not in ("", *SEPARATORS))
    return own + [" "] * (" " in marks and "  " not in line)


def _without_header(
    path: Path,
    lines: list[str],
    rows: list[tuple[int, str, list[str]]],
    columns: Sequence[str] | None,
    wanted: Collection[str],
) -> Layout:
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
    if own := _own_delimiter(lines[:MAX_TITLE_ROWS], len(headers), separator):
        separator, samples = own, [line.split(own) for line in lines if own in line]
    # With -p every row ends in a separator. Names that hold one, or a line break, blur that.
    pairs = pairwise([headers, *samples])
    whole = [cells for above, cells in pairs if min(len(above), len(cells)) >= len(headers) - 1]
    ended = 2 * sum(len(cells) > len(headers) and not cells[-1] for cells in whole) > len(whole)
    return Layout(0, headers + [""] * ended, separator, _may_quote(separator))


def _own_delimiter(lines: list[str], width: int, usual: str) -> str | None:
    """The longest run of marks that parts most lines into enough values, if `usual` is not it."""
    lines = [line for line in lines if line.strip()]

    def parts_most(mark: str) -> bool:
        return 2 * sum(line.count(mark) >= max(width - 1, 1) for line in lines) > len(lines)

    runs = sorted(set(re.findall(r'[^\w\s":.=-]+', "\n".join(lines)[:_MAX_HEADER])))
    if parts_most(usual):
        runs = [run for run in runs if usual in run and run != usual]
    return max(filter(parts_most, runs), key=len, default=None)
