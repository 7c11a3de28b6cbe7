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

_INSTALL = "Install the extra with: pip install 'conflict_sched[gpu]'"


def array_module(device: Device) -> Any:
    """NumPy or CuPy. "auto" is CuPy where it is installed and can compute on a GPU."""
    if device == "cpu":
        return np
    try:
        return _working_cupy()
    except InputError as fault:
        if device == "auto":
            return np
        raise InputError(
            f'ranking.device is "gpu", but {fault}, or set ranking.device = "auto".'
        ) from None


def _working_cupy() -> Any:
    try:
        cupy = import_module("cupy")
    except ImportError:
        raise InputError(f"CuPy is missing. {_INSTALL}") from None
    with suppress(RuntimeError):  # which is CuPy's answer where there is no driver
        if cupy.is_available():
            _try_out(cupy)
            return cupy
    raise InputError("CuPy finds no GPU. Check the driver with nvidia-smi")


def _try_out(cupy: Any) -> None:
    """A driver alone makes a GPU "available". CUDA's compiler and cuBLAS load on first use."""
    try:
        matrix = cupy.exp(cupy.zeros((2, 2)))
        to_numpy(matrix @ matrix)
    except Exception as error:  # its class depends on the library that is missing
        raise InputError(
            f"CuPy cannot compute on the GPU ({error}). It may lack CUDA's libraries. {_INSTALL}"
        ) from None


def to_numpy(array: Array) -> NDArray[Any]:
    return array if isinstance(array, np.ndarray) else array.get()
