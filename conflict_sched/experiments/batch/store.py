"""Where a sweep keeps its runs: a folder, or a prefix in an S3 bucket. Files appear whole."""

import json
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from conflict_sched.errors import InputError, RunError, check_version

FORMAT_VERSION = 1
MARKER = "sweep.json"
_REQUESTS_AT_ONCE = 16


class _Folder:
    def __init__(self, path: Path) -> None:
        self._path = path

    def is_empty(self) -> bool:
        # A hidden file may be a write that was cut off, or a file manager's own.
        with self._explained("write to"):
            return not self._path.exists() or all(n[0] == "." for n in os.listdir(self._path))

    def read(self, name: str) -> bytes | None:
        with self._explained("read"):
            try:
                return (self._path / name).read_bytes()
            except (FileNotFoundError, NotADirectoryError):
                return None

    def write(self, name: str, data: bytes) -> None:
        target = self._path / name
        scratch = target.with_name(f".{secrets.token_hex(8)}")
        with self._explained("write to"):
            target.parent.mkdir(parents=True, exist_ok=True)
            try:
                with scratch.open("wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(file.fileno())
                scratch.replace(target)
            finally:
                scratch.unlink(missing_ok=True)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"Cannot {action} {self._path}: {error.strerror}.") from None


class _Bucket:
    def __init__(self, address: str) -> None:
        try:
            import boto3
            from botocore.config import Config
        except ImportError:
            raise InputError(f"{address} needs boto3: install conflict_sched[aws].") from None
        self._address = address
        self._bucket, _, prefix = address.partition("://")[2].partition("/")
        self._prefix = "".join(f"{part}/" for part in prefix.split("/") if part)
        # With boto3's own limits, an endpoint that does not answer would take minutes to fail.
        config = Config(
            connect_timeout=4,
            retries={"mode": "standard", "total_max_attempts": 4},
            max_pool_connections=_REQUESTS_AT_ONCE,
        )
        with self._explained("reach"):
            self._s3 = boto3.Session().client("s3", config=config)

    def is_empty(self) -> bool:
        with self._explained("list"):
            found = self._s3.list_objects_v2(Bucket=self._bucket, Prefix=self._prefix, MaxKeys=2)
        # The S3 console makes a "folder" as an empty object named after the prefix.
        return all(item["Key"] == self._prefix for item in found.get("Contents", []))

    def read(self, name: str) -> bytes | None:
        with self._explained("read"):
            try:
                found = self._s3.get_object(Bucket=self._bucket, Key=self._prefix + name)
            except self._s3.exceptions.NoSuchKey:
                return None
            return found["Body"].read()

    def write(self, name: str, data: bytes) -> None:
        with self._explained("write to"):
            self._s3.put_object(Bucket=self._bucket, Key=self._prefix + name, Body=data)

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            yield
        except (BotoCoreError, ClientError) as error:
            raise RunError(f"Cannot {action} {self._address}: {error}") from None


class Store:
    """One JSON record a run, under `runs/KEY.json`, and any other files beside them."""

    def __init__(self, location: str | Path) -> None:
        self.location = str(location)
        scheme, is_address, _ = self.location.partition("://")
        if is_address and scheme.lower() != "s3":
            raise InputError(f"{location} should be a folder or an s3:// address.")
        if not is_address and self.location.lower().startswith("s3:"):
            raise InputError(f"{location} should be text of the form s3://BUCKET/PREFIX.")
        self.files = _Bucket(self.location) if is_address else _Folder(Path(location).expanduser())

    def exists(self) -> bool:
        """Whether a sweep has been started here."""
        marker = self.files.read(MARKER)
        if marker is not None:
            parse_marker(marker, f"{self.location}/{MARKER}")
        return marker is not None

    def claim(self) -> None:
        """Refuse a place that holds other work or cannot be written, before any run is spent."""
        if not self.exists() and not self.files.is_empty():
            raise InputError(
                f"{self.location} holds something else (no {MARKER}). Choose another folder."
            )
        self.files.write(MARKER, json.dumps({"format_version": FORMAT_VERSION}).encode())

    def load(self, keys: Iterable[str]) -> list[dict[str, Any] | None]:
        """The summary of each run that has finished. A failed or damaged one counts as not run."""
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            return list(threads.map(self._summary, keys))

    def save(self, records: Mapping[str, Mapping[str, Any]]) -> None:
        with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
            writes = [
                threads.submit(self.files.write, f"runs/{key}.json", json.dumps(record).encode())
                for key, record in records.items()
            ]
        for write in writes:
            write.result()

    def _summary(self, key: str) -> dict[str, Any] | None:
        data = self.files.read(f"runs/{key}.json")
        try:
            return dict(json.loads(data or b"")["summary"])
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
