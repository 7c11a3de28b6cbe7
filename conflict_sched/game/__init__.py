"""The conflict model, costs, solvers and empirical games."""

from importlib import import_module
from typing import Any

# Names load on first use: the finite-game solver needs no Numba, and the engine needs no Nashpy.
_HOMES = {
    "Equilibrium": "equilibrium",
    "Player": "stage_player",
    "StageGame": "stage",
    "StageSolution": "stage",
    "expected_conflicts": "conflicts",
    "solve": "solver",
    "write_nfg": "nfg",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
