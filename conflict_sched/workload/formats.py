"""The formats that can be read. To add one, write its reader and give it a line here."""

from typing import NamedTuple


class Format(NamedTuple):
    #: A module with `read(path, settings) -> Workload`.
    reader: str
    #: Whether parsing costs enough to keep its result.
    cached: bool = False


FORMATS = {
    "jobs": Format("conflict_sched.workload.readers.jobs"),
    "google-2011": Format("conflict_sched.workload.readers.google2011", cached=True),
}
