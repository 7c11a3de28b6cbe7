"""From a scenario's [workload] table to its workload."""

from functools import partial
from importlib import import_module

from conflict_sched.errors import InputError
from conflict_sched.workload.cache import cache_folder, parsed_once
from conflict_sched.workload.formats import FORMATS
from conflict_sched.workload.model import Workload
from conflict_sched.workload.reshape import reshape
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.synthetic import generate


def load_workload(settings: WorkloadSettings) -> Workload:
    """Read or generate the jobs, and apply the table's window, sample and other changes."""
    return reshape(_original(settings), settings)


def apply_settings(workload: Workload, settings: WorkloadSettings) -> Workload:
    """Apply the table's changes to a workload that was passed as an object."""
    return reshape(workload, settings)


def _original(settings: WorkloadSettings) -> Workload:
    if settings.format == "synthetic":
        return generate(settings)
    path = settings.path
    if path is None:
        if settings.format != "google-2011":
            raise InputError(f"The format {settings.format!r} needs workload.path.")
        path = cache_folder() / settings.format
    elif not path.exists():
        raise InputError(f"{path} does not exist.")
    reader, cached = FORMATS[settings.format]
    parse = partial(import_module(reader).read, path, settings)
    return parsed_once(path, settings, parse) if cached else parse()
