"""The formats that can be read. To add one, write its reader and give it a line here."""

from collections.abc import Iterable
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from conflict_sched.errors import InputError


class Format(NamedTuple):
    #: A module with `read(path, settings) -> Workload`.
    reader: str
    #: Whether parsing costs enough to keep its result.
    cached: bool = False


FORMATS = {
    "jobs": Format("conflict_sched.workload.formats.jobs"),
    "google-2011": Format("conflict_sched.workload.formats.google.trace2011", cached=True),
    "google-2019": Format("conflict_sched.workload.formats.google.trace2019", cached=True),
    "alibaba-gpu-2023": Format("conflict_sched.workload.formats.alibaba", cached=True),
    "alibaba-2018": Format("conflict_sched.workload.formats.alibaba2018", cached=True),
    "wfformat": Format("conflict_sched.workload.formats.wfformat", cached=True),
    "swf": Format("conflict_sched.workload.formats.swf", cached=True),
    "tr": Format("conflict_sched.workload.formats.tr", cached=True),
    "sacct": Format("conflict_sched.workload.formats.sacct.reader"),
    "kubernetes": Format("conflict_sched.workload.formats.kubernetes.reader"),
    "gpuacs": Format("conflict_sched.workload.formats.gpuacs.reader"),
    "protobuf": Format("conflict_sched.workload.formats.protobuf.reader"),
}


# How each publisher names a file, or what its folder holds.
_NAMES = {
    "google-2011": ("task_events", "*part-*-of-00500.csv*"),
    "google-2019": ("instance[-_]*",),
    "alibaba-gpu-2023": ("*pod_list*",),
    "alibaba-2018": ("batch_task*", "selected_dags.csv*"),
    "swf": ("*.swf", "*.swf.gz", "*.swf.bz2", "*.swf.zst", "*.swf.txt"),
    "tr": ("*.tr", "*.tr.gz", "*.tr.txt"),
    "sacct": ("*.sacct", "*.sacct.gz"),
    "kubernetes": ("*.json", "*.json.gz", "*.yaml", "*.yml"),
}
_ONE_FILE = ("swf", "tr", "sacct")


def format_of(path: Path) -> str:
    """The format that a path's name suggests. A file of any other name is a table of jobs."""
    # Only here, since it imports pandas.
    from conflict_sched.workload.parsing.file_hints import is_sacct_json, is_wfformat

    if _named("kubernetes", [path]) and is_sacct_json(path):  # both write .json
        return "sacct"
    files = sorted(path.iterdir()) if path.is_dir() else [path]
    if any(map(is_wfformat, _named("kubernetes", files))):
        return "wfformat"
    for name in _NAMES:
        if _named(name, files):
            return name
    if not path.is_dir():
        return "jobs"
    raise InputError(f"Cannot tell the format of {path}. Name one of: {', '.join(FORMATS)}.")


def file_in(path: Path, name: str) -> Path:
    """The log that a folder holds, for a format that is one file. Otherwise the path itself."""
    if name not in _ONE_FILE or not path.is_dir():
        return path
    files = _named(name, path.iterdir())
    if len(files) != 1:
        raise InputError(f"{path} holds {len(files)} files named *.{name}. Name the one to read.")
    return files[0]


def _named(name: str, paths: Iterable[Path]) -> list[Path]:
    return [p for p in paths if any(fnmatchcase(p.name.lower(), one) for one in _NAMES[name])]
