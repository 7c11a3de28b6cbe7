"""Formats whose lines are numbers with spaces between."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_ROWS
from conflict_sched.workload.parsing.tables import reading
from conflict_sched.workload.parsing.text import open_text
from conflict_sched.workload.parsing.values import Floats


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line that is not blank, with its number."""
    row = 0
    with reading(path), open_text(path) as lines:
        for row, line in enumerate(lines, 1):
            if row > MAX_ROWS:
                raise InputError(f"{path} has more than the limit of {MAX_ROWS:,} rows.")
            if line := line.strip():
                yield row, line
    if not row:
        raise InputError(f"{path} is empty.")


def is_header(line: str) -> bool:
    """Whether a line names columns, as one that was added to the publisher's file does."""
    return bool(re.match(r"\W*[^\W\d]", line))


def numbers_in(line: str, path: Path, row: int) -> Floats:
    try:
        numbers = np.array(line.split(), np.float64)
    except ValueError as error:
        cause = str(error)[:100]
        raise InputError(f"{path}, row {row} must be numbers and spaces only: {cause}.") from None
    if not np.isfinite(numbers).all():
        raise InputError(f"{path}, row {row} has a number that is not finite.")
    return numbers
