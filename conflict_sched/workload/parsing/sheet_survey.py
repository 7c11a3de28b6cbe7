"""A pass over a workbook's XML that holds none of it, for what openpyxl would not report.

openpyxl builds a whole row before it yields it, and gives a formula that was never calculated as
an empty cell.
"""

import zipfile
from contextlib import suppress
from pathlib import Path
from xml.parsers import expat

from conflict_sched.errors import InputError

MAX_BYTES = 1 << 30
MAX_CELLS = 30_000_000
MAX_COLUMNS = 1 << 14  # the format's own
_MAX_ELEMENTS_PER_ROW = 1 << 20


class _NotNeeded(Exception):
    """Ends the parsing of a part that is neither the workbook's own nor a sheet."""


class _Part:
    """Follows one part of the archive. Cells are (row, column), both from 1."""

    def __init__(self, path: Path) -> None:
        self.without_value: list[tuple[int, int]] = []
        self.with_zero: list[tuple[int, int]] = []
        self.wants_calculating = False
        self._path = path
        self._begun = self._is_formula = self._is_text = self._in_value = False
        self._value: str | None = None
        self._row = self._cells = self._cells_in_row = self._elements_in_row = 0
        self._reference, self._since_reference = "", 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = tag.rpartition(":")[2]
        if not self._begun and tag not in ("worksheet", "workbook"):
            raise _NotNeeded
        self._begun = True
        self._elements_in_row += 1
        if tag == "c":
            self._start_cell(attributes)
        elif tag == "f":
            self._is_formula = True
        elif tag in ("v", "is"):
            self._value, self._in_value = "", self._is_formula
        elif tag == "row":
            self._row = int(float(attributes.get("r", self._row + 1)))
            self._cells_in_row = self._elements_in_row = self._since_reference = 0
            self._reference = ""
        elif tag == "calcPr":
            self.wants_calculating = attributes.get("fullCalcOnLoad") in ("1", "true")
        if self._cells_in_row > MAX_COLUMNS or self._elements_in_row > _MAX_ELEMENTS_PER_ROW:
            raise InputError(
                f"{self._path}, row {self._row} holds more than a sheet's {MAX_COLUMNS:,} columns."
            )

    def _start_cell(self, attributes: dict[str, str]) -> None:
        self._cells += 1
        self._cells_in_row += 1
        if self._cells > MAX_CELLS:
            raise InputError(f"{self._path} has more than the limit of {MAX_CELLS:,} cells.")
        if "r" in attributes:
            self._reference, self._since_reference = attributes["r"], 0
        else:
            self._since_reference += 1
        self._is_formula, self._value = False, None
        self._is_text = attributes.get("t") in ("str", "inlineStr")

    def text(self, text: str) -> None:
        if self._in_value:
            self._value = f"{self._value}{text}"[:2]  # enough to tell nothing and 0 from the rest

    def end(self, tag: str) -> None:
        if self._is_formula and tag.rpartition(":")[2] == "c":
            self._is_formula = self._in_value = False
            # A formula may well give "", but then its cell is marked as text.
            if self._value is None or not (self._value.strip() or self._is_text):
                self.without_value.append((self._row, self._column()))
            elif self._value.strip() == "0":
                self.with_zero.append((self._row, self._column()))

    def _column(self) -> int:
        column = 0
        for letter in filter(str.isalpha, self._reference[:4].upper()):
            column = 26 * column + ord(letter) - ord("A") + 1
        return column + self._since_reference


def survey(path: Path) -> dict[str, list[tuple[int, int]]]:
    """Refuse a workbook that is too large, and list each part's formulas that lack a value."""
    parts = {}
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > MAX_BYTES:
            raise InputError(
                f"{path} unpacks to more than the limit of {MAX_BYTES:,} bytes. Save it as CSV."
            )
        for name in archive.namelist():
            part = parts[name] = _Part(path)
            parser = expat.ParserCreate()
            parser.StartElementHandler, parser.EndElementHandler = part.start, part.end
            parser.CharacterDataHandler = part.text
            # Pictures are not XML, and openpyxl reports a damaged part that it needs.
            with archive.open(name) as file, suppress(_NotNeeded, expat.ExpatError):
                parser.ParseFile(file)
    # XlsxWriter stores 0 for every formula, and asks whoever opens the file to calculate it.
    stale = any(part.wants_calculating for part in parts.values())
    return {
        name: sorted(part.without_value + (part.with_zero if stale else []))
        for name, part in parts.items()
    }
