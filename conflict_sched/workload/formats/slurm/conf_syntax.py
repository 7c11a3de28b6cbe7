"""The lines of a slurm.conf and of the files that it includes."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.slurm.entries import Entry, Value
from conflict_sched.workload.limits import MAX_CONF_CHARACTERS, MAX_INCLUDE_DEPTH, MAX_INCLUDES
from conflict_sched.workload.parsing.tables import open_text, reading

# Blanks may follow the sign, but in "Nodes= State=UP" they are an empty list of nodes.
_PAIR = re.compile(
    r'\s*([\w.]+)\s*\+?=(?:(?<=\snodes=)(?=\s+\w+=)|\s*(?:"([^"]*)"|([^\s"]\S*)|$))(?=\s|$)', re.I
)
_INCLUDE = re.compile(r"include\s+([^=\s].*)", re.I)
_SYNONYMS = {"procs": "cpus", "features": "feature", "shared": "oversubscribe"}


def read_start(path: Path, characters: int) -> str:
    """A byte that is not UTF-8 is likely in a comment or a reason, where it does no harm."""
    with reading(path), open_text(path) as file:
        file.reconfigure(errors="replace")
        return file.read(characters)


def read_entries(path: Path) -> Iterator[Entry]:
    """An entry for each line, whose first name says what the line defines."""
    return _Reader(path).entries(path, 0)


class _Reader:
    def __init__(self, main: Path) -> None:
        self.main = main
        self.cluster = "%c"
        self.characters_left = MAX_CONF_CHARACTERS
        self.includes = 0

    def entries(self, path: Path, depth: int) -> Iterator[Entry]:
        text = read_start(path, self.characters_left + 1)
        self.characters_left -= len(text)
        if self.characters_left < 0:
            raise InputError(f"{path} is past the limit of {MAX_CONF_CHARACTERS:,} characters.")
        for number, line in _joined_lines(text):
            where = f"{path}, line {number}"
            if include := _INCLUDE.fullmatch(line):
                name = Value("Include", include[1].strip('"'), where)
                yield from self.entries(self._included(name, path, depth), depth + 1)
            else:
                entry = _entry(line, where)
                self.cluster = entry.word("clustername", self.cluster)
                yield entry

    def _included(self, name: Value, within: Path, depth: int) -> Path:
        self.includes += 1
        if depth >= MAX_INCLUDE_DEPTH:
            name.refuse(f"Includes go over {MAX_INCLUDE_DEPTH} deep. Does a file include itself?")
        if self.includes > MAX_INCLUDES:
            name.refuse(f"The limit is {MAX_INCLUDES:,} included files.")
        file = name.text.replace("%c", self.cluster)
        # Slurm looks beside slurm.conf, even for what an included file includes.
        for folder in (self.main.parent, within.parent):
            if os.path.isfile(folder / file):  # unlike Path's, it bears a name that is too long
                return folder / file
        missing = str(within.parent / file)[:300]
        name.refuse(f"There is no file {missing!r}. Copy it too, and give its path on this line.")


def _joined_lines(text: str) -> Iterator[tuple[int, str]]:
    """Lines without comments, joined where one ends in a backslash, by their first number."""
    pieces: list[str] = []
    for number, line in enumerate([*text.split("\n"), ""], 1):
        line = re.split(r"(?<!\\)#", line, maxsplit=1)[0].replace("\\#", "#").rstrip()
        pieces.append(line.removesuffix("\\"))
        if not line.endswith("\\"):
            if whole := "".join(pieces).strip():
                yield number - len(pieces) + 1, whole
            pieces = []


def _entry(line: str, where: str) -> Entry:
    entry, place = Entry(), 0
    while place < len(line):
        if not (pair := _PAIR.match(line, place)):
            raise InputError(
                f"{where}: cannot read {line[place:].strip()[:60]!r}. "
                "Write Name=value, with quotes around a value that holds spaces."
            )
        name = pair[1].lower()
        entry[_SYNONYMS.get(name, name)] = Value(pair[1], (pair[2] or pair[3] or "").strip(), where)
        place = pair.end()
    return entry
