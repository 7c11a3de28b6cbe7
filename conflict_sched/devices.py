"""The choice between NumPy and CuPy, for array code that is written once for both."""

from contextlib import suppress
from importlib import import_module
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from conflict_sched.errors import InputError

Device: TypeAlias = Literal["auto", "cpu", "gpu"]
#: An array of NumPy or of CuPy.
Array: TypeAlias = Any


def array_module(device: Device) -> Any:
    """NumPy or CuPy. "auto" is CuPy where it is installed and finds a GPU."""
    if device == "cpu":
        return np
    try:
        cupy = import_module("cupy")
    except ImportError:
        fault = "CuPy is missing. Install the extra with: pip install 'conflict_sched[gpu]'"
    else:
        with suppress(RuntimeError):  # which is CuPy's answer where there is no driver
            if cupy.is_available():
                return cupy
        fault = "CuPy finds no GPU. Check the driver with nvidia-smi"
    if device == "auto":
        return np
    raise InputError(f'ranking.device is "gpu", but {fault}, or set ranking.device = "auto".')


def to_numpy(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.get()
