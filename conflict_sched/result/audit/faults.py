"""How a check words what it finds."""

from collections.abc import Iterator

import pandas as pd


def fault(rows: pd.DataFrame, key: str, what: str) -> Iterator[str]:
    """One sentence for all the rows that are wrong in one way, if there are any."""
    if len(rows):
        names = rows[key].drop_duplicates()
        more = f" and {len(names) - 3:,} more" if len(names) > 3 else ""
        yield f"{what}: {key} {', '.join(map(str, names[:3]))}{more}."
