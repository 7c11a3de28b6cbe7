"""From a scenario's [workload] table to its workload."""

import warnings
from collections.abc import Mapping
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from conflict_sched.errors import InputError, suggestion
from conflict_sched.workload.catalogue import FORMATS, file_in
from conflict_sched.workload.model.jobs import check_workload
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing.file_hints import naming_the_kind
from conflict_sched.workload.parsing.tables import is_parquet
from conflict_sched.workload.reshape import reshape
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.store import parquet
from conflict_sched.workload.store.cache import cache_folder, parsed_once
from conflict_sched.workload.synthetic.generator import generate

_SOURCE_KEYS = (
    *("path", "parts", "resources", "columns", "gpu_spec"),
    *("jobs", "workflows", "tasks", "hours", "machines", "profile"),
)
#: Overrides for a scenario whose workload is passed as an object. Without them, the scenario that
#: is saved with the result would name other jobs, and run those if it were run again.
GIVEN = {"workload": {"format": "jobs", **dict.fromkeys(_SOURCE_KEYS)}}


def load(path: str | Path | None = None, **keys: Any) -> Workload:
    """The workload that a scenario with these keys in its [workload] table would run.

    Without `format`, the path's name decides it. With neither, the workload is synthetic.

    Examples:
        >>> log = conflict_sched.workload.load("examples/traces/example.swf", load_scale=2)
    """
    settings = settings_for(path, keys)
    if settings.warmup:
        warnings.warn("A workload does not keep its warmup. Set it in the scenario.", stacklevel=2)
    return load_workload(settings)


def settings_for(path: str | Path | None, keys: dict[str, Any]) -> WorkloadSettings:
    """The [workload] table with these keys, among which "where.owner" is one entry of `where`."""
    if dotted := [key for key in keys if key.startswith("where.")]:
        where = keys.get("where") or {}
        if isinstance(where, Mapping):
            where = {**where, **{key.removeprefix("where."): keys[key] for key in dotted}}
        keys = {key: value for key, value in keys.items() if key not in dotted} | {"where": where}
    for key in keys:
        if key not in WorkloadSettings.model_fields:
            hint = suggestion(key, WorkloadSettings.model_fields)
            raise InputError(f"workload.{key} is not a key. {hint}")
    if (path := path or keys.get("path")) is not None:
        keys = {**keys, "path": path}
    try:
        return WorkloadSettings.model_validate(keys)
    except ValidationError as error:
        fault = error.errors()[0]
        where = f"workload.{fault['loc'][0]}: " if fault["loc"] else ""
        problem = fault["msg"].removeprefix("Value error, ").rstrip(".")
        raise InputError(where + problem + ("" if problem.endswith("?") else ".")) from None


def load_workload(
    settings: WorkloadSettings, cache: bool = True, *, startup: float = 0.0
) -> Workload:
    """Read or generate the jobs, and apply the table's window, sample and other changes.

    `startup` is the scenario's `jobs.startup`, which deadlines allow for.
    """
    return reshape(_original(settings, cache), settings, startup)


def workload_for(settings: WorkloadSettings, given: Workload | None, startup: float) -> Workload:
    """The workload of a run. One that is given takes the place of the table's own."""
    if given is None:
        return load_workload(settings, startup=startup)
    return apply_settings(given, settings, startup=startup)


def apply_settings(
    workload: Workload, settings: WorkloadSettings, *, startup: float = 0.0
) -> Workload:
    """Apply the table's changes to a workload that was passed as an object."""
    check_workload(workload)
    return reshape(workload, settings, startup)


def _original(settings: WorkloadSettings, cache: bool) -> Workload:
    if settings.format == "synthetic":
        return generate(settings)
    path = settings.path
    if path is None:
        if settings.format != "google-2011":
            raise InputError(
                f"The format {settings.format!r} needs workload.path. To repeat a run whose "
                "workload came from Python, pass that again, or save it and name its file."
            )
        path = cache_folder() / settings.format
    elif not path.exists():
        raise InputError(f"{path} does not exist.")
    if path.is_file() and is_parquet(path) and parquet.is_stored(path):
        if settings.parts or settings.resources or settings.columns or settings.gpu_spec:
            raise InputError(f"{path} is imported already: how it is read is settled.")
        return parquet.load(path)
    path = file_in(path, settings.format)
    reader, cached = FORMATS[settings.format]
    parse = partial(import_module(reader).read, path, settings)
    with naming_the_kind(path, settings.format):
        workload = parsed_once(path, settings, parse) if cached and cache else parse()
        if workload.jobs.empty:
            raise InputError(f"{path} has no job to replay. {_why_no_jobs(workload)}")
    return workload


def _why_no_jobs(workload: Workload) -> str:
    # Every reader accounts for its jobs' rows first, and for those of machines after them.
    rows = next(iter(workload.report["rows"].values()))
    if not rows["read"]:
        return "It has no rows."
    reasons = [f"{reason} ({count:,})" for reason, count in rows["left_out"].items()]
    return f"Rows read: {rows['read']:,}. Left out: {'; '.join(reasons) or 'none'}."
