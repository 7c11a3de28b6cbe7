"""The criteria by which `ahp`, `ahpg` and `topsis` rank machines, and their weights."""

import json
from collections.abc import Iterable, Mapping, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conflict_sched.errors import InputError, suggestion

#: What a machine has free of the first three, and how many containers (or pods) it holds.
CRITERIA = ("cpu", "memory", "bandwidth", "containers")
PRESETS = {
    "flat": (0.25, 0.25, 0.25, 0.25),
    "frag": (0.1, 0.1, 0.1, 0.7),
    "bw": (0.1, 0.1, 0.7, 0.1),
    "frag-thesis": (0.17, 0.17, 0.16, 0.5),
    "bw-thesis": (0.17, 0.17, 0.5, 0.16),
}
MAX_INCONSISTENCY = 0.1
MAX_FILE_BYTES = 1 << 20

_GPUACS_NAMES = {
    "vcpu": "cpu",
    "ram": "memory",
    "allocated_resources": "containers",
    "pods": "containers",
}
_RANDOM_INDEX = {3: 0.5245, 4: 0.8815, 5: 1.1086}
_ROUNDING = 0.05  # 1/7 is often typed as 0.14

Weights = NDArray[np.float64]


def positions(names: Iterable[str]) -> list[int]:
    """Where each criterion stands in CRITERIA."""
    found: list[int] = []
    for name in names:
        key = name.strip().lower()
        key = _GPUACS_NAMES.get(key, key)
        if key not in CRITERIA:
            raise InputError(f"{name!r} is not a criterion. {suggestion(name, CRITERIA)}")
        if CRITERIA.index(key) in found:
            raise InputError(f"{name!r} names the criterion {key} a second time. Remove one.")
        found.append(CRITERIA.index(key))
    return found


def by_name(names: Iterable[str], values: Iterable[float]) -> Weights:
    """Weights in the order of CRITERIA that sum to 1. A criterion left out has none."""
    weights = np.zeros(len(CRITERIA))
    weights[positions(names)] = list(values)
    if not (np.all(weights >= 0) and 0 < weights.sum() < np.inf):
        raise InputError("weights must be numbers from 0 up, and at least one must be above 0.")
    return weights / weights.sum()


def priority(matrix: Any) -> Any:
    """Saaty's weights from a pairwise matrix: the row means, once each column sums to 1."""
    return (matrix / matrix.sum(axis=0)).mean(axis=1)


def consistency_ratio(matrix: NDArray[np.float64]) -> float:
    """Saaty's measure of how far a pairwise matrix contradicts itself. Up to 0.1 is acceptable."""
    size = len(matrix)
    if size < 3:
        return 0.0
    weights = priority(matrix)
    eigenvalue = np.mean(matrix @ weights / weights)
    return float((eigenvalue - size) / ((size - 1) * _RANDOM_INDEX[size]))


def from_pairwise(rows: Mapping[str, Sequence[float | str]]) -> Weights:
    """Weights from each criterion's row of a pairwise matrix, whose columns follow the rows."""
    names = list(rows)
    if not positions(names):
        raise InputError("the pairwise matrix is empty. Give a row for each criterion.")
    matrix = np.array([_row(name, row, names) for name, row in rows.items()])
    _check_reciprocal(matrix, names)
    _check_consistent(matrix, names)
    return by_name(names, priority(matrix))


def _row(name: str, row: Sequence[float | str], names: list[str]) -> list[float]:
    try:
        numbers = [float(Fraction(x) if "/" in str(x) else x) for x in row]
    except (ValueError, TypeError, ArithmeticError):
        numbers = []
    if len(numbers) != len(names) or not all(1e-6 <= x <= 1e6 for x in numbers):
        raise InputError(
            f"the pairwise row of {name} is {row!r}. It needs a positive number or a fraction "
            f'such as "1/7" for each of: {", ".join(names)}.'
        )
    return numbers


def _check_reciprocal(matrix: NDArray[np.float64], names: list[str]) -> None:
    for i, j in np.argwhere(abs(matrix * matrix.T - 1) > _ROUNDING):
        rated = f"the pairwise matrix rates {names[i]} {matrix[i, j]:.3g} against"
        if i == j:
            raise InputError(f"{rated} itself. Make it 1.")
        raise InputError(
            f"{rated} {names[j]}, so {names[j]} against {names[i]} must be "
            f"{1 / matrix[i, j]:.3g}, not {matrix[j, i]:.3g}."
        )


def _check_consistent(matrix: NDArray[np.float64], names: list[str]) -> None:
    ratio = consistency_ratio(matrix)
    if ratio <= MAX_INCONSISTENCY:
        return
    # What each comparison would be by way of the other criteria, as a geometric mean.
    logs = np.log(matrix)
    totals = logs.sum(axis=1)
    implied = (totals[:, None] - totals - 2 * logs) / (len(names) - 2)
    i, j = np.unravel_index(np.argmax(logs - implied), logs.shape)
    raise InputError(
        f"the pairwise matrix is inconsistent: its ratio is {ratio:.3f}, and at most "
        f"{MAX_INCONSISTENCY} is allowed. It rates {names[i]} {matrix[i, j]:.3g} against "
        f"{names[j]}, where the other entries imply {np.exp(implied[i, j]):.3g}. "
        "Change that entry and its mirror."
    )


def read_weights(path: Path) -> tuple[Weights, list[str] | None]:
    """The weights in one of GPUACS's JSON files, and its cost criteria if it names any."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"a file of weights may have at most {MAX_FILE_BYTES:,} bytes.")
        return _parse(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from None


def _parse(document: Any) -> tuple[Weights, list[str] | None]:
    try:
        if "objective" in document:
            entries = document["objective"]["childs"]
            positions(entry["name"] for entry in entries)
            return from_pairwise({entry["name"]: entry["weight"] for entry in entries}), None
        entries = document["weights"]
        weights = by_name((e["name"] for e in entries), (e["value"] for e in entries))
        return weights, [e["name"] for e in entries if {True: False, False: True}[e["prop"]]]
    except (KeyError, TypeError, AttributeError):
        raise InputError(
            'expected {"weights": [{"name": ..., "value": number, "prop": true or false}, ...]} '
            'or {"objective": {"childs": [{"name": ..., "weight": [numbers]}, ...]}}.'
        ) from None
