"""The folder that keeps fetched traces, and parsed ones so that each is parsed only once."""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from platformdirs import user_cache_path

from conflict_sched.errors import InputError
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.store import parquet

log = logging.getLogger(__name__)


def cache_folder() -> Path:
    return Path(os.environ.get("CONFLICT_SCHED_CACHE") or user_cache_path("conflict_sched"))


def parsed_once(path: Path, settings: WorkloadSettings, parse: Callable[[], Workload]) -> Workload:
    """The result of `parse`, from the cache unless the trace or the readers have changed."""
    source = (str(path), settings.parts, settings.gpu_spec, __file__)
    slot = hashlib.sha256(repr(source).encode()).hexdigest()[:12]
    prefix = f"{settings.format}-{slot}"
    entry = cache_folder() / "parsed" / f"{prefix}-{_fingerprint(path)}.parquet"
    if os.path.exists(entry):
        try:
            return parquet.load(entry)
        except InputError:
            log.warning("The cached copy of %s is damaged. Reading the trace again.", path)
    with suppress(OSError):  # the attempt to save, below, says so
        for stale in entry.parent.glob(f"{prefix}-*"):
            stale.unlink()
    workload = parse()
    try:
        parquet.write(workload, entry)
    except OSError as error:
        log.warning("Cannot cache the parsed trace (%s). Set CONFLICT_SCHED_CACHE.", error)
    return workload


def _fingerprint(path: Path) -> str:
    digest = hashlib.sha256()
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(source.read_bytes())
    files = [*path.glob("*"), *path.glob("*/*")] if path.is_dir() else [path]
    # Machines are read from beside the jobs.
    for pattern in ("*node_list*", "*-of-00001.csv*", "machine_events/*", "../machine_events/*"):
        files += path.parent.glob(pattern)
    for file in sorted(filter(Path.is_file, files)):
        stat = file.stat()
        digest.update(repr((str(file), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)).encode())
    return digest.hexdigest()[:24]
