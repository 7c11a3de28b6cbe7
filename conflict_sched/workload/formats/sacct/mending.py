"""Rows whose free text holds the separator or a line break, since Slurm quotes nothing.

A reading gives each surplus separator to a field of free text, so that the other fields look as
they must. A row is taken only if its readings agree on every field that is wanted.
"""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.sacct.layout import Layout
from conflict_sched.workload.parsing.tables import listed

#: Fields that users write.
_FREE_TEXT = (
    *("jobname", "constraints", "comment", "admincomment", "systemcomment", "submitline"),
    *("workdir", "extra", "stdout", "stderr", "stdin", "licenses", "container"),
)
#: Lists, which hold the separator only if it is a comma.
_LISTS = ("alloctres", "reqtres", "nodelist", "flags", "partition", "allocgres", "reqgres")
_TIME = r"\d{4}-\d\d-\d\d.*|\d{9,10}"
_COUNTS = ("ncpus", "alloccpus", "reqcpus", "nnodes", "allocnodes", "priority", "elapsedraw")
#: What a field must look like.
_LOOKS = {
    **dict.fromkeys(("submit", "eligible", "start", "end"), rf"{_TIME}|Unknown|None|"),
    **dict.fromkeys(("elapsed", "timelimit"), r"[\d-]+:[\d:.]+|UNLIMITED|Partition_Limit|INVALID|"),
    **dict.fromkeys((*_COUNTS, "uid", "gid"), r"[\d.]*[KM]?"),
    **dict.fromkeys(("jobid", "jobidraw"), r"\d+([_+.]\S*)?"),
    **dict.fromkeys(("alloctres", "reqtres"), r"(\S+=\S+)?"),
    "exitcode": r"(\d+:\d+)?",
    "reqmem": r"([\d.]+[KMGTP]?[nc?]?)?",
    "state": r"[A-Z_]+( by \d+)?",
    "": "",  # after the separator with which -p ends a row
}
#: How free text usually begins. This only chooses among readings that are possible.
_USUAL_BEGINNINGS = {
    "submitline": r"(?s)(\S*/)?(sbatch|srun|salloc)\b.*|",
    "workdir": r"(?s)/.*|",
    "constraints": r"[\w\[(!]\S*|",
}
#: Fields with few values, so that a mended row will seldom have one that no whole row has.
_NAMES = ("user", "partition", "account", "qos", "cluster")
#: Readings are compared in a time that grows with the square of this.
_MAX_SURPLUS = 300

_Look = Callable[[str], object]
_Row = tuple[str, ...]


class _Stretch(NamedTuple):
    """The columns up to and including a field of free text, or up to the end of the row."""

    looks: list[tuple[int, _Look]]
    wanted: list[int]
    free: int | None


class Mender:
    def __init__(self, path: Path, layout: Layout, mark: str, whole: pd.DataFrame) -> None:
        """`mark` parts the lines' values. `whole` has the wanted fields of the sound lines."""
        self._path, self._mark, self._separator = path, mark, layout.separator
        names = self._names = layout.names
        free_text = (*_FREE_TEXT, *(_LISTS if layout.separator == "," else ()))
        self._free = [place for place, name in enumerate(names) if name in free_text]
        self._fields = list(whole)
        self._wanted = sorted(map(names.index, self._fields))
        self._order = [self._wanted.index(names.index(name)) for name in self._fields]
        looks = {name: re.compile(look).fullmatch for name, look in _LOOKS.items()}
        self._possible = self._stretches(looks)
        usual: dict[str, _Look] = {n: re.compile(u).fullmatch for n, u in _USUAL_BEGINNINGS.items()}
        for name in (name for name in _NAMES if name in whole):
            seen = {value.strip() for value in whole[name].dropna().unique()}
            if len(whole):
                usual[name] = (seen or {""}).__contains__
        self._usual = self._stretches({**looks, **usual})

    def _stretches(self, looks: Mapping[str, _Look]) -> list[_Stretch]:
        stretches, begin = [], 0
        for free in [*self._free, None]:
            end = len(self._names) if free is None else free
            checked = [
                (place, looks.get(name, _is_one_line))
                for place, name in enumerate(self._names[begin : end + 1], begin)
                if place != free or name in looks
            ]
            stretches.append(_Stretch(checked, [p for p in self._wanted if begin <= p < end], free))
            begin = end + 1
        return stretches

    def rows(self, lines: Mapping[int, str]) -> Iterator[tuple[int, list[str]]]:
        """The wanted fields of the rows that these lines make, by the number of the first line."""
        waiting = deque(sorted(lines.items()))
        while waiting:
            number, line = waiting.popleft()
            if line.replace(self._mark, "").strip():
                row = self._reading(number, self._gathered(number, line, waiting))
                yield number, [row[place] for place in self._order]

    def _gathered(self, number: int, line: str, waiting: deque[tuple[int, str]]) -> list[str]:
        """The values of this line, and of those after it that continue its free text."""
        parts, cells = [line], line.split(self._mark)

        def following() -> list[str] | None:
            is_next = self._free and waiting and waiting[0][0] == number + len(parts)
            return waiting[0][1].split(self._mark) if is_next else None

        if following() is None:
            return cells
        # The text that begins a row may be broken off before any of its other fields.
        only_begun = self._free[0] == 0 and not self._begins_row(cells)
        while not (is_whole := self._is_row(cells)) and (more := following()):
            if len(cells) > len(self._names) + _MAX_SURPLUS:
                break
            if self._is_row(more) and not only_begun:
                break
            parts.append(waiting.popleft()[1])
            if len(more) > 1:
                cells = "\n".join(parts).split(self._mark)
        if not is_whole:
            return line.split(self._mark)
        if self._free[-1] == len(self._names) - 1:
            while (more := following()) and not (self._begins_row(more) or self._is_row(more)):
                parts.append(waiting.popleft()[1])
        return "\n".join(parts).rstrip("\n").split(self._mark)

    def _begins_row(self, cells: list[str]) -> bool:
        """Whether a line is a job's, though perhaps a damaged one, and so is no part of a text."""
        typed = (
            look(cells[place].strip())
            for place, look in self._possible[0].looks
            if place < len(cells) and look is not _is_one_line and cells[place].strip()
        )
        is_header = [cell.strip().lower() for cell in cells] == self._names
        has_time = any(re.fullmatch(_TIME, cell) for cell in cells)
        return len(cells) > 1 and (any(typed) or has_time or is_header)

    def _is_row(self, cells: list[str]) -> bool:
        return bool(self._readings(cells, self._possible))

    def _reading(self, number: int, cells: list[str]) -> _Row:
        width, where = len(self._names), f"{self._path}, row {number}"
        if len(cells) == width:
            return self._as_they_stand(cells)
        readings = self._readings(cells, self._possible)
        if not readings and len(cells) > width and not "".join(cells[width:]).strip():
            return self._as_they_stand(cells)
        if not readings:
            raise InputError(
                f"{where} has {len(cells)} values, but there are {width} columns: "
                f"{listed(self._names)}."
            )
        if len(readings) > 1:
            readings = self._readings(cells, self._usual, usual=True) or readings
        one, *others = sorted(readings)
        if others and not self._is_step(cells):
            place, this, that = next(
                found
                for found in zip(self._wanted, one, others[0], strict=True)
                if found[1] != found[2]
            )
            raise InputError(
                f"{where} has {self._separator!r} inside a value, so {self._names[place]} may be "
                f"{this[:60]!r} or {that[:60]!r}. Export the log again with a --delimiter that "
                "no value holds, such as '|~|'."
            )
        return one

    def _as_they_stand(self, cells: list[str]) -> _Row:
        return tuple(cells[place] for place in self._wanted)

    def _is_step(self, cells: list[str]) -> bool:
        """Steps are left out, so it does not matter how one is read."""
        leading = zip(self._names[: self._free[0]], cells, strict=False)
        return any(name in ("jobid", "jobidraw") and "." in cell for name, cell in leading)

    def _readings(
        self, cells: list[str], stretches: list[_Stretch], usual: bool = False
    ) -> set[_Row]:
        """The wanted fields in order of place. Of many readings, only a few are given."""
        surplus = len(cells) - len(self._names)
        if surplus < 0 or (surplus > _MAX_SURPLUS and len(self._free) > 1):
            return set()
        if not all(look(cells[place + surplus].strip()) for place, look in stretches[-1].looks):
            return set()
        # The readings so far, by how many surplus separators they have taken up.
        found: dict[int, set[_Row]] = {0: {()}}
        for looks, wanted, free in stretches:
            found = {
                shift: {(*row, *(cells[place + shift] for place in wanted)) for row in rows}
                for shift, rows in found.items()
                if free is None or all(look(cells[place + shift].strip()) for place, look in looks)
            }
            if free is not None:
                found = self._past_free_text(found, cells, free, usual)
        return found.get(surplus, set())

    def _past_free_text(
        self, found: dict[int, set[_Row]], cells: list[str], place: int, usual: bool
    ) -> dict[int, set[_Row]]:
        surplus = len(cells) - len(self._names)
        further: dict[int, set[_Row]] = defaultdict(set)
        for shift, rows in found.items():
            # Text seldom begins with the separator.
            most = shift if usual and not cells[place + shift] else surplus
            for end in range(surplus if place == self._free[-1] else shift, most + 1):
                if len(further[end]) < 2:  # two are enough to show that they differ
                    text = self._separator.join(cells[place + shift : place + end + 1])
                    further[end] |= (
                        {(*row, text) for row in rows} if place in self._wanted else rows
                    )
        return further


def _is_one_line(cell: str) -> bool:
    return "\n" not in cell
