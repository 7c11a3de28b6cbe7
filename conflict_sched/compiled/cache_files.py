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


class CheckedFiles:
    """Takes the place of Numba's `IndexDataCacheFile`. Its keys tell apart types and processors."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name

    def load(self, key: Any) -> Any:
        """None, so that the kernel is compiled and saved again, unless its file is intact."""
        try:
            content = self._path(key).read_bytes()
        except OSError:
            return None
        digest, data = content[:_DIGEST_BYTES], content[_DIGEST_BYTES:]
        return pickle.loads(data) if digest == hashlib.sha256(data).digest() else None

    def save(self, key: Any, kernel: Any) -> None:
        data = dumps(kernel)
        try:
            with whole_file(self._path(key)) as fresh:
                fresh.write_bytes(hashlib.sha256(data).digest() + data)
        except OSError as error:
            _warn_once(self._folder.parent, error.strerror)

    def _path(self, key: Any) -> Path:
        return self._folder / f"{self._name}.{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}"


@cache
def _warn_once(folder: Path, cause: str) -> None:
    log.warning(
        "Cannot keep compiled code in %s (%s), so the next run will compile again. "
        "NUMBA_CACHE_DIR can name another folder.",
        folder,
        cause,
    )
