"""What a sizing policy that plays the game records of each decision."""

from typing import Any

#: Columns of the attempts table. `regret` is the largest of any player, as a share of its cost.
NOTES = ("regret", "cycle", "predicted_conflicts")
REGRET, CYCLE, PREDICTED_CONFLICTS = range(3)


def summarise_notes(attempts: dict[str, Any]) -> dict[str, Any]:
    """Summary fields from the attempts' columns, where a note is NaN unless it was made.

    The columns are the notes, and `tasks`, `containers`, `requested`, `claims` and `accepted`.
    """
    return {}
