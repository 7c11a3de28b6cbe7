"""Where a sweep keeps its runs: a folder, or a prefix in an S3 bucket. Files appear whole."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from pyarrow import ArrowException, fs

from conflict_sched.errors import InputError, RunError, check_version
from conflict_sched.folders import whole_file

FORMAT_VERSION = 1
MARKER = "sweep.json"
_DRAWS = "seeds_draw_jobs"
_REQUESTS_AT_ONCE = 16


class Store:
    """One JSON record a run, under `runs/KEY.json`, and any other files beside them."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        scheme, is_address, key = self.location.partition("://")
        if is_address and scheme.lower() != "s3":
            raise InputError(f"{location} should be a folder or an s3:// address.")
        self._in_bucket = scheme.lower().startswith("s3:") or bool(is_address)
        if not self._in_bucket:
            self._files, self._root = fs.LocalFileSystem(), Path(location).expanduser().absolute()
            return
        bucket = key.partition("/")[0]
        if not re.fullmatch(r"[\w.-]+", bucket, re.ASCII):
            raise InputError(f"{location} should be text of the form s3://BUCKET/PREFIX.")
        with self._explained("reach"):
            # The option makes a small file one request, in place of an upload in parts.
            self._files, _ = fs.FileSystem.from_uri(f"s3://{bucket}?allow_delayed_open=true")
        self._root = Path(key)

    def read(self, name: str) -> bytes | None:
        path = (self._root / name).as_posix()
        absent = suppress(FileNotFoundError, NotADirectoryError)
        with self._explained("read"), absent, self._files.open_input_file(path) as file:
            return file.read()
        return None

    def write(self, name: str, data: bytes) -> None:
        # An object in a bucket appears whole by itself.
        whole = nullcontext if self._in_bucket else whole_file
        with (
            self._explained("write to"),
            whole(self._root / name) as path,
            self._files.open_output_stream(path.as_posix()) as file,
        ):
            file.write(data)

    def exists(self) -> bool:
        """Whether a sweep has been started here."""
        marker = self.read(MARKER)
        if marker is not None:
            parse_marker(marker, f"{self.location}/{MARKER}")
        return marker is not None

    def keeps_one_draw(self) -> bool:
        """Whether it was started by a release in which all seeds had the same synthetic jobs."""
        marker = self.read(MARKER)
        if marker is None:
            return False
        return _DRAWS not in parse_marker(marker, f"{self.location}/{MARKER}")

    def claim(self) -> None:
        """Refuse a place that holds other work or cannot be written, before any run is spent."""
        if not self.exists() and not self._is_empty():
            raise InputError(
                f"{self.location} holds something else (no {MARKER}). Choose another folder."
            )
        draws = {} if self.keeps_one_draw() else {_DRAWS: True}
        self.write(MARKER, json.dumps({"format_version": FORMAT_VERSION} | draws).encode())

    def load(self, keys: Iterable[str]) -> list[dict[str, Any] | None]:
        """The summary of each run that has finished. A failed or damaged one counts as not run."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(self._summary, keys))

    def save(self, records: Mapping[str, Mapping[str, Any]]) -> None:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            writes = [
                threads.submit(self.write, f"runs/{key}.json", json.dumps(record).encode())
                for key, record in records.items()
            ]
        for write in writes:
            write.result()

    def _is_empty(self) -> bool:
        with self._explained("write to"):
            inside = fs.FileSelector(self._root.as_posix(), allow_not_found=True)
            # A hidden file may be a write that was cut off, or a file manager's own.
            return all(item.base_name[0] == "." for item in self._files.get_file_info(inside))

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (OSError, ArrowException) as error:
            kind = RunError if self._in_bucket else InputError
            code = getattr(error, "errno", None)
            cause = os.strerror(code) if code else str(error).rstrip(". ")
            raise kind(f"Cannot {action} {self.location}: {cause}.") from None

    def _summary(self, key: str) -> dict[str, Any] | None:
        data = self.read(f"runs/{key}.json")
        try:
            record = json.loads(data or b"")
            return None if record["error"] else dict(record["summary"])
        except (ValueError, KeyError, TypeError):
            return None


def parse_marker(data: bytes, name: str) -> dict[str, Any]:
    """The JSON file that says what a folder is, if this release can read its format."""
    try:
        marker = json.loads(data)
        version = marker["format_version"]
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{name} is damaged, or was written by another program.") from None
    check_version(version, FORMAT_VERSION, name)
    return marker
