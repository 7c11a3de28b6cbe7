"""Simulate parallel cluster schedulers that share one cell.

The public interface is the names below, and those that `conflict_sched.game`,
`conflict_sched.plotting` and `conflict_sched.workload` export. Everything else may change between
releases.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Names load on first use, so that the command line starts without NumPy, pandas or Numba.
_HOMES = {
    "Comparison": "experiments.compare",
    "EmpiricalGame": "experiments.game_result",
    "InputError": "errors",
    "Node": "schedulers.ranking.registry",
    "NodeRegistry": "schedulers.ranking.registry",
    "RunError": "errors",
    "Result": "result",
    "Sweep": "experiments.sweep",
    "Workload": "workload.model",
    "compare": "experiments.compare",
    "empirical_game": "experiments.game",
    "replay": "engine.live.replay",
    "run": "engine.running",
    "sweep": "experiments.sweep",
}
__all__ = ["game", "plotting", "workload", *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    if name in __all__:
        return import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
