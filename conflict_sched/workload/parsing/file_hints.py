"""What a file seems to be, for an error that says what to do, or where its name cannot tell."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conflict_sched.errors import InputError
from conflict_sched.workload.parsing.sheets import is_workbook
from conflict_sched.workload.parsing.tables import is_parquet, reading
from conflict_sched.workload.parsing.text import open_text

_NUMBER = r"-?[\d.]+"
_SACCT_JSON = r'\A\s*[\[{](?s:.*)"(jobs"\s*:\s*\[|(allocation_nodes|submission)"\s*:)'
_WFFORMAT = r'"schemaVersion"\s*:|"workflow"\s*:\s*\{\s*"(specification|execution)"'
# A pattern in the first lines, what it suggests, and the format to name. The first match counts.
_SIGNS = (
    (_WFFORMAT, "a workflow in WfFormat", "wfformat"),
    (_SACCT_JSON, "the output of Slurm's sacct --json", "sacct"),
    (r"\bjob.?id\b.*\bsubmit.time\b|\bsubmit.time\b.*\bjob.?id\b", "a table of jobs", "jobs"),
    (r"\bjobid(raw)?\b", "the output of Slurm's sacct", "sacct"),
    (r"\|\d{4}-\d\d-\d\dT[\d:]+\|\d{4}-", "the output of Slurm's sacct, with no header", "sacct"),
    (r'^(- )?apiVersion:|"apiVersion"|"metadata" ?:', "Kubernetes objects", "kubernetes"),
    (r"^(namespace +)?name +(ready|status) ", "kubectl's table, not its -o json", "kubernetes"),
    (r"\bcollection_id\b", "events of Google's 2019 trace", "google-2019"),
    (r"\bplan_cpu\b|,j_\d+,\d+,Terminated,", "batch_task of Alibaba's 2018 trace", "alibaba-2018"),
    (r"\bcpu_milli\b", "a list from Alibaba's 2023 trace", "alibaba-gpu-2023"),
    (
        r"\A\d+,\d?,\d+,\d+,\d*,\d(,[^,\n]*){7}$",
        "task events of Google's 2011 trace",
        "google-2011",
    ),
    (rf"^; *MaxProcs|^ *{_NUMBER}([ \t]+{_NUMBER}){{17}} *$", "a log in SWF", "swf"),
    (rf"\A *{_NUMBER}( +{_NUMBER}){{3,}} *$", "an input of Hawk or Eagle", "tr"),
    (r'"tasks" ?: ?\[', "requests for GPUACS", "gpuacs"),
)


@contextmanager
def naming_the_kind(path: Path, read_as: str | None) -> Iterator[None]:
    """Add what the file seems to be to an error, unless it was read as just that."""
    try:
        yield
    except InputError as error:
        opening = _opening(path)
        is_json = read_as in ("kubernetes", "gpuacs", "wfformat")
        may_be_wide = is_json or is_workbook(path) or is_parquet(path)
        if re.search(r"(\w\0){3}", opening) and not may_be_wide:
            raise InputError(f"{path} is not UTF-8 text, but UTF-16. Save it as UTF-8.") from None
        found = (kind for sign, *kind in _SIGNS if re.search(sign, opening, re.I | re.M))
        what, name = next(found, ("", read_as))
        if name == read_as:
            raise
        advice = f' Set workload.format = "{name}", or give --format {name}.' if read_as else ""
        raise InputError(f"{error} It seems to be {what}.{advice}") from None


def is_sacct_json(path: Path) -> bool:
    opening = _opening(path)
    return bool(re.search(_SACCT_JSON, opening)) and '"apiVersion"' not in opening


def is_wfformat(path: Path) -> bool:
    opening = _opening(path)
    return bool(re.search(_WFFORMAT, opening)) and '"apiVersion"' not in opening


def _opening(path: Path) -> str:
    try:
        with reading(path), open_text(path) as file:
            return file.read(4000)
    except InputError:
        return ""
