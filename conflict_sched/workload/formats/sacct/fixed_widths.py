"""The rows that sacct prints without -P. It cuts a value that is too long, and ends it with "+"."""

import re
from collections.abc import Collection, Iterator
from itertools import islice
from pathlib import Path

from conflict_sched.errors import InputError
from conflict_sched.workload.formats.sacct.layout import RULE, Layout
from conflict_sched.workload.parsing.text import decoded, open_text

_INSTANTS = ("submit", "eligible", "start", "end")
#: Words that the usual widths cut, but whose beginning is enough.
_WORDS = {
    "state": ("CANCELLED", "OUT_OF_MEMORY"),
    **dict.fromkeys(("timelimit", "timelimitraw"), ("Partition_Limit", "UNLIMITED")),
    "nodelist": ("None assigned",),
}
_ADVICE = "Export the log again with --parsable2."


def fixed_rows(
    path: Path, layout: Layout, fields: Collection[str]
) -> Iterator[tuple[int, list[str]]]:
    """Each line's number, and its values for `fields`, all of which the layout must have."""
    spans = {name: layout.spans[layout.names.index(name)] for name in fields}
    with open_text(path) as file:
        file.reconfigure(encoding="latin-1")  # the widths count bytes, and this has one for each
        for number, line in enumerate(islice(file, layout.above, None), layout.above + 1):
            data = b"" if RULE.fullmatch(line) else line.encode("latin-1").rstrip()
            gaps = b"".join(data[end : end + 1] for _, end in layout.spans)
            if gaps.strip() or len(data) > layout.spans[-1][1]:
                raise InputError(f"{path}, row {number} does not keep to the widths. {_ADVICE}")
            row = {name: decoded(data[start:end]).strip() for name, (start, end) in spans.items()}
            is_step = "." in row.get("jobid", row.get("jobidraw", ""))
            for name, (start, end) in spans.items():
                if not is_step and _is_cut(name, data[start:end].strip(), end - start):
                    row[name] = _completed(name, row[name], f"{path}, row {number}")
            yield number, list(row.values())


def _is_cut(name: str, value: bytes, width: int) -> bool:
    if len(value) < width:
        return False
    if name in _INSTANTS:  # which are cut without a sign
        return bool(re.fullmatch(rb"\d{1,9}|\d{4}-.{0,13}", value))
    return value.endswith(b"+")


def _completed(name: str, value: str, where: str) -> str:
    beginning = value.removesuffix("+")
    for word in _WORDS.get(name, ()):
        if len(beginning) > 3 and word.startswith(beginning[: len(word)]):
            return word
    raise InputError(f"{where}: {name} is {value!r}, which its width has cut short. {_ADVICE}")
