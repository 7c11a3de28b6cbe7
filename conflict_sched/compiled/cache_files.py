"""The files that hold compiled kernels. No fault in them may stop a run.

Numba's own files have no checksum, and LLVM aborts the process when it is given damaged code.
"""

import hashlib
import logging
import pickle
from functools import cache
from pathlib import Path
from typing import Any

from numba.core.serialize import dumps

from conflict_sched.folders import whole_file

log = logging.getLogger(__name__)
_DIGEST_BYTES = hashlib.sha256().digest_size
#: What nearly every x86-64 processor since 2013 has. Without them `nash` cannot round in vectors.
_COMMON = ("sse3", "ssse3", "sse4.1", "sse4.2", "popcnt", "avx", "avx2", "bmi", "bmi2", "lzcnt")


def common_features(features: str) -> str:
    """Those of a processor's features, as LLVM lists them, that a wheel's kernels may use."""
    return ",".join(f"+{name}" for name in _COMMON if f"+{name}" in features.split(","))


class CheckedFiles:
    """Takes the place of Numba's `IndexDataCacheFile`. Its keys tell apart types and processors."""

    def __init__(self, folder: Path, shipped: Path, name: str) -> None:
        self._folder, self._shipped, self._name = folder, shipped, name

    def load(self, key: Any) -> Any:
        """This machine's own kernel, or else the wheel's. With None it is compiled and saved."""
        signature, (system, _processor, features), code = key
        generic = signature, (system, "generic", common_features(features)), code
        own = _read(self._folder / self._file(key))
        return own or _read(self._shipped / self._file(generic))

    def save(self, key: Any, kernel: Any) -> None:
        data = dumps(kernel)
        try:
            with whole_file(self._folder / self._file(key)) as fresh:
                fresh.write_bytes(hashlib.sha256(data).digest() + data)
        except OSError as error:
            _warn_once(self._folder.parent, error.strerror)

    def _file(self, key: Any) -> str:
        return f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


def _read(file: Path) -> Any:
    """None, unless the file is intact."""
    try:
        content = file.read_bytes()
    except OSError:
        return None
    digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
    return pickle.loads(data) if digest == hashlib.sha256(data).digest() else None


@cache
def _warn_once(folder: Path, cause: str) -> None:
    log.warning(
        "Cannot keep compiled code in %s (%s), so the next run will compile again. "
        "NUMBA_CACHE_DIR can name another folder.",
        folder,
        cause,
    )
