"""GPUACS's three rankings of hosts, set up from the [ranking] table."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from conflict_sched.devices import array_module, to_numpy
from conflict_sched.scenario.tables.ranking import RankingSettings
from conflict_sched.scenario.weights import (
    CRITERIA,
    PRESETS,
    Weights,
    by_name,
    from_pairwise,
    positions,
    read_weights,
)
from conflict_sched.schedulers.placement.scoring.ahp import ahp
from conflict_sched.schedulers.placement.scoring.topsis import topsis

Read = Callable[[Path, Any], Any]
Scorer = Callable[[NDArray[np.float64]], NDArray[np.float64]]


def host_scorer(
    method: str, settings: RankingSettings, read: Read = lambda path, reader: reader(path)
) -> Scorer:
    """A function from (hosts, CRITERIA) to scores, by "ahp", "ahpg" or "topsis".

    Within a run, pass `Scenario.read`, which has a file's weights on other machines too.
    """
    weights, benefit = _weights(settings, read)
    xp = array_module("cpu" if method == "ahp" else settings.device)
    if method == "topsis":
        return lambda values: to_numpy(topsis(values, weights, benefit, xp=xp))
    return lambda values: to_numpy(ahp(values, weights, xp))


def best_first(scores: NDArray[np.float64]) -> NDArray[np.intp]:
    """Positions by descending score. Of two that tie, the later comes first."""
    return np.argsort(scores, kind="stable")[::-1]


def _weights(settings: RankingSettings, read: Read) -> tuple[Weights, NDArray[np.bool_]]:
    weights, costs = np.array(PRESETS[settings.preset or "flat"]), None
    if settings.weights is not None:
        weights = by_name(settings.weights, settings.weights.values())
    if settings.pairwise is not None:
        weights = from_pairwise(settings.pairwise)
    if settings.weights_file is not None:
        weights, costs = read(settings.weights_file, read_weights)
    benefit = np.ones(len(CRITERIA), bool)
    benefit[positions(settings.costs if costs is None else costs)] = False
    return weights, benefit
