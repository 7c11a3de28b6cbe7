"""What a sizing policy records of each decision."""

from typing import Any

import numpy as np

#: Columns of the attempts table. `regret` is the largest of any player, as a share of its cost.
NOTES = ("regret", "cycle", "predicted_conflicts", "placement_regret")
REGRET, CYCLE, PREDICTED_CONFLICTS, PLACEMENT_REGRET = range(4)
#: A game counts as settled if no player could save more than this share of its cost.
REGRET_TOLERANCE = 1e-3


def summarise_notes(attempts: dict[str, Any]) -> dict[str, Any]:
    """Summary fields from the attempts' columns, where a note is NaN unless it was made.

    The columns are the notes, and `tasks`, `containers`, `requested`, `claims` and `accepted`.
    """
    summary: dict[str, Any] = {}
    predicted = attempts["predicted_conflicts"]
    if not np.isnan(predicted).all():
        summary["predicted_conflicts"] = float(np.nansum(predicted))
    regret = attempts["regret"][~np.isnan(attempts["regret"])]
    if regret.size:
        summary["games"] = regret.size
        summary["game_cycles"] = int(np.nansum(attempts["cycle"]))
        summary["settled_games"] = int((regret <= REGRET_TOLERANCE).sum())
        summary["max_regret"] = float(regret.max())
    if not np.isnan(attempts["placement_regret"]).all():
        summary["mean_placement_regret"] = float(np.nanmean(attempts["placement_regret"]))
    return summary
