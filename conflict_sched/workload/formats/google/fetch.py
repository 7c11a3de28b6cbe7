"""Downloading Google's 2011 trace. A file takes its name only once it matches its checksum."""

import logging
import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import pooch

from conflict_sched.errors import InputError, RunError
from conflict_sched.progress import progress
from conflict_sched.workload.formats.google.trace2011 import PARTS, part_range

BUCKET = "https://commondatastorage.googleapis.com/clusterdata-2011-2"
RETRIES = 2
_CHECKSUMS = "SHA256SUM"
_MACHINES = "machine_events/part-00000-of-00001.csv.gz"
_TIMEOUT_SECONDS = 60


class Fetched(NamedTuple):
    downloaded: int
    #: Of those downloaded, the files that were here but damaged.
    replaced: int
    kept: int


def fetch_google(folder: Path, parts: str, url: str = BUCKET) -> Fetched:
    """Bring the machine events and these parts of the task events. Sound files are kept."""
    names = [f"task_events/part-{n:05}-of-{PARTS:05}.csv.gz" for n in part_range(parts)]
    names.insert(0, _MACHINES)
    if not url.startswith(("http://", "https://")):
        raise InputError(f"{url!r} should begin with https:// or http://.")
    pooch.get_logger().setLevel(logging.WARNING)
    checksums = _checksums(url)
    if unlisted := [name for name in names if name not in checksums]:
        raise InputError(f"{url} has no checksum for {unlisted[0]} in its {_CHECKSUMS}.")
    downloaded = replaced = 0
    with progress("Fetching google-2011", len(names)) as report:
        for done, name in enumerate(names, 1):
            file = folder / name
            if file.exists() and pooch.file_hash(str(file)) != checksums[name]:
                file.unlink()  # at once, in case its download fails too
                replaced += 1
            if not file.exists():
                _download(url, name, checksums[name], folder)
                downloaded += 1
            report(done)
    return Fetched(downloaded, replaced, len(names) - downloaded)


def _checksums(url: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as scratch:
        _download(url, _CHECKSUMS, None, Path(scratch))
        listing = Path(scratch, _CHECKSUMS).read_text("ascii", errors="replace")
    return {name: digest for digest, name in re.findall(r"([0-9a-f]{64}) [ *](\S+)", listing)}


def _download(url: str, name: str, checksum: str | None, folder: Path) -> None:
    url = url.rstrip("/") + "/"
    store = pooch.Pooch(folder, url, {name: checksum}, retry_if_failed=RETRIES)
    advice = "Run the command again: the files that are whole are kept."
    try:
        store.fetch(name, downloader=pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS))
    except OSError as error:  # as every error of a connection is
        raise RunError(f"Could not download {url}{name}: {error}. {advice}") from None
    except ValueError:
        raise RunError(
            f"{url}{name} does not match its checksum, and was discarded. {advice}"
        ) from None
