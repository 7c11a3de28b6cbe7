"""Pickles that another operating system can load, as when Windows drives a Ray on Linux.

Python pickles a path as a `WindowsPath` or a `PosixPath`, and neither exists on the other system.
"""

import io
import os
import pickle
from contextlib import ExitStack
from pathlib import Path, PosixPath, PurePath, PurePosixPath, PureWindowsPath, WindowsPath
from typing import Any

import cloudpickle

_ON_WINDOWS = os.name == "nt"


def dumps(value: Any) -> bytes:
    """As `cloudpickle.dumps`, whatever paths the value holds. `pickle.loads` reads it."""
    file = io.BytesIO()
    with ExitStack() as until_done:
        pickler = _Pickler(file)
        pickler.until_done = until_done
        pickler.dump(value)
    return file.getvalue()


class Travelling:
    """An object that must arrange something for as long as it is being pickled."""

    def reduce_within(self, until_done: ExitStack) -> tuple[Any, ...]:
        raise NotImplementedError

    def __reduce__(self) -> tuple[Any, ...]:
        return pickle.loads, (dumps(self),)


class _Pickler(cloudpickle.Pickler):
    until_done: ExitStack

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, Travelling):
            return value.reduce_within(self.until_done)
        # A subclass from a library may be an address with more state than its text.
        if type(value) in (PosixPath, WindowsPath):
            return _path, (value.as_posix(), bool(value.anchor), _ON_WINDOWS)
        return super().reducer_override(value)


def _path(text: str, anchored: bool, from_windows: bool) -> PurePath:
    """A place on another system keeps its name, for results and messages, but cannot be opened."""
    if from_windows == _ON_WINDOWS or not anchored:
        return Path(text)
    return PureWindowsPath(text) if from_windows else PurePosixPath(text)
