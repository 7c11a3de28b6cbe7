"""Workloads: read from a trace, built from pandas tables, or generated."""

from importlib import import_module
from typing import Any

# Names load on first use, so that a scenario can be checked without pandas.
_HOMES = {
    "Workload": "model",
    "describe": "description",
    "from_pandas": "frames",
    "load": "loading",
    "plot": "plots",
    "read_decisions": "readers.protobuf",
    "save": "store",
    "write_decisions": "protobuf_writer",
    "write_protobuf": "protobuf_writer",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
