"""The nodes and partitions that `sinfo` prints, in whichever columns it was asked for."""

import csv
import math
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.slurm.entries import Entry, Value
from conflict_sched.workload.formats.slurm.nodes import Nodes, Size, node_size
from conflict_sched.workload.formats.slurm.site import Partition, Site
from conflict_sched.workload.parsing.tables import MAX_TITLE_ROWS, SourceTable, plain_name, reading

_ADVICE = 'Give what this prints: sinfo -N -o "%N|%c|%m|%G|%P|%l|%p|%h"'
_NAMES = ("NODELIST", "HOSTNAMES")
_SYNONYMS = {"cpu": "cpus", "oversubs": "oversubscribe", "partitions": "partition"}


class Header(NamedTuple):
    line: int
    separator: str | None  # None for columns that are lined up with spaces
    names: list[str]


def is_sinfo(headers: Collection[str], path: Path) -> bool:
    """It matters, because memory is in MiB here and in GiB in a table of machines."""
    names = set(map(plain_name, headers))
    if names & {"machine", "jobid", "job_id"}:
        return False
    if any(name in headers for name in _NAMES) or {"CPUS", "MEMORY"} <= set(headers):
        return True
    if "memory" in names and any(name.lower() in names for name in _NAMES):
        raise InputError(
            f"{path} may have memory in MiB or in GiB. If it is from sinfo, in MiB, name the "
            "column of nodes NODELIST, in capitals. If it is in GiB, name that column machine."
        )
    return False


def find_header(text: str, path: Path) -> Header | None:
    for number, line in enumerate(text.split("\n", MAX_TITLE_ROWS)[:MAX_TITLE_ROWS], 1):
        separator = next((mark for mark in "|;\t," if mark in line), None)
        names = [name.strip(' "') for name in line.split(separator)]
        if len(names) > 1 and is_sinfo(names, path):
            return Header(number, separator, names)
    return None


def text_rows(text: str, header: Header, path: Path) -> Iterator[Entry]:
    width = len(header.names)
    ends_in_free_text = header.names[-1] == "REASON"
    for number, line in enumerate(text.split("\n")[header.line :], header.line + 1):
        cells = _cells(line, header.separator, path)
        if not any(cells) or cells == header.names:
            continue
        where = f"{path}, line {number}"
        row = _row(header.names, cells, where)
        if row.word("nodes") == "0":  # an empty partition, whose list of nodes is blank
            continue
        if len(cells) < width or (any(cells[width:]) and not ends_in_free_text):
            raise InputError(
                f"{where} has {len(cells)} values, but the header has {width}. {_ADVICE}"
            )
        yield row


def sheet_rows(table: SourceTable) -> Iterator[Entry]:
    """Rows that were pasted into a workbook."""
    names = [table.written[name] for name in table.frame]
    for number, *cells in table.frame.astype("str").fillna("").itertuples():
        yield _row(names, cells, f"{table.source}, row {number}")


def _cells(line: str, separator: str | None, path: Path) -> list[str]:
    if separator is None:
        return line.split()
    with reading(path):
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def _row(names: list[str], cells: list[str], where: str) -> Entry:
    plain = (_SYNONYMS.get(name.lower(), name.lower()) for name in names)
    named = zip(plain, names, cells, strict=False)
    return Entry({key: Value(name, cell, where) for key, name, cell in named})


def sinfo_machines(rows: Iterable[Entry], path: Path) -> SourceTable:
    nodes = Nodes(path)
    for row in rows:
        listed = row.get("nodelist") or row.get("hostnames")
        if listed is None or "cpus" not in row or "memory" not in row:
            raise InputError(
                f"{path} seems to be from sinfo, but lacks the name, CPUS or MEMORY of each "
                f"node. {_ADVICE}"
            )
        if row.word("state").startswith("fut"):
            continue
        if "nodelist" not in row and listed.text == "localhost":
            listed.refuse(f"Several nodes may share that host. {_ADVICE}")
        # A node has a row for each of its partitions.
        names = nodes.add(listed, _size(row), repeats=True)
        if row.whole("nodes", len(names)) != len(names):
            listed.refuse(f"NODES is {row.whole('nodes')}, so the list is cut short. {_ADVICE}")
        if partition := _partition_name(row):
            nodes.join(partition, names)
    return nodes.table()


def _size(row: Entry) -> Size:
    for value in (row["cpus"], row["memory"]):
        if value.text.endswith("+"):
            value.refuse(f"The row sums up nodes of different sizes. {_ADVICE}")
    return node_size(row, row.whole("cpus"), 1, row.whole("memory"))


def _partition_name(row: Entry) -> Value | None:
    if row.word("partition") in ("", "n/a"):
        return None
    given = row["partition"]
    return Value(given.name, given.text.removesuffix("*"), given.where)  # the default has a star


def sinfo_site(rows: Iterable[Entry]) -> Site:
    partitions: dict[str, Partition] = {}
    not_modelled: dict[str, None] = {}
    for row in rows:
        if name := _partition_name(row):
            partitions[name.text] = _partition(row)
            sharing = row.word("oversubscribe")
            if sharing.startswith(("yes", "force")) and sharing != "force:1":
                not_modelled[f"OverSubscribe={row['oversubscribe'].text}"] = None
    return Site(partitions, not_modelled=tuple(not_modelled))


def _partition(row: Entry) -> Partition:
    max_time = max_nodes = math.inf
    if row.word("timelimit") not in ("", "n/a"):
        max_time = row["timelimit"].seconds()
    if row.word("job_size") not in ("", "n/a"):
        sizes = row["job_size"]
        max_nodes = Value(sizes.name, sizes.text.rpartition("-")[2], sizes.where).limit()
    exclusive = row.word("oversubscribe").startswith("exclusiv")  # -l cuts the word short
    return Partition(max_time, max_nodes, row.whole("prio_tier", 1), exclusive)
