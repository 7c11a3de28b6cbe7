"""The formats that can be read. To add one, write its reader and give it a line here."""

from pathlib import Path
from typing import NamedTuple

from conflict_sched.errors import InputError


class Format(NamedTuple):
    #: A module with `read(path, settings) -> Workload`.
    reader: str
    #: Whether parsing costs enough to keep its result.
    cached: bool = False


FORMATS = {
    "jobs": Format("conflict_sched.workload.readers.jobs"),
    "google-2011": Format("conflict_sched.workload.readers.google2011", cached=True),
    "google-2019": Format("conflict_sched.workload.readers.google2019", cached=True),
    "alibaba-gpu-2023": Format("conflict_sched.workload.readers.alibaba", cached=True),
    "swf": Format("conflict_sched.workload.readers.swf", cached=True),
    "tr": Format("conflict_sched.workload.readers.tr", cached=True),
    "gpuacs": Format("conflict_sched.workload.readers.gpuacs"),
    "protobuf": Format("conflict_sched.workload.readers.protobuf"),
}


# How each publisher names a file, or what its folder holds.
_NAMES = {
    "google-2011": "task_events",
    "google-2019": "instance[-_]*",
    "alibaba-gpu-2023": "*pod_list*",
    "swf": "*.swf",
    "tr": "*.tr",
}


def format_of(path: Path) -> str:
    """The format that a path's name suggests. A file of any other name is a table of jobs."""
    if not path.is_dir():
        plain = Path(path.name.lower().removesuffix(".gz"))
        return next((name for name, pattern in _NAMES.items() if plain.match(pattern)), "jobs")
    for name, pattern in _NAMES.items():
        if any(path.glob(pattern)):
            return name
    raise InputError(f"Cannot tell the format of {path}. Name one of: {', '.join(FORMATS)}.")
