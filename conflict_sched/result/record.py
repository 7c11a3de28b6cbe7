"""What a run leaves behind. The plots and the audit read this, and `Result` adds them to it."""

from collections.abc import Callable, Iterator, MutableMapping
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

FORMAT_VERSION = 1
#: How a job can end.
STATUSES = ("finished", "abandoned", "rejected", "unschedulable")
#: How the `status_reason` of a job begins, if it had no claim when it expired.
STILL_PENDING = "was still pending when it expired"


def ready_times(jobs: pd.DataFrame) -> pd.Series:
    """When each job began to wait for the cell. NaN for one whose parents did not all finish."""
    return jobs["ready_time" if {"parents", "ready_time"} <= {*jobs} else "submit_time"]


def rejected_claims(attempts: Any) -> Any:
    """Each attempt's conflicts, given the columns of the attempts table."""
    return attempts["claims"] - attempts["accepted"] + attempts.get("refused", 0)


class Tables(MutableMapping[str, pd.DataFrame]):
    """Tables by name. Each is built when first asked for, as a sweep wants only the summary."""

    def __init__(self, **tables: pd.DataFrame | Callable[[], pd.DataFrame]) -> None:
        self._tables = tables

    def is_built(self, name: str) -> bool:
        return isinstance(self._tables[name], pd.DataFrame)

    def __getitem__(self, name: str) -> pd.DataFrame:
        table = self._tables[name]
        if not isinstance(table, pd.DataFrame):
            table = self._tables[name] = table()
        return table

    def __setitem__(self, name: str, table: pd.DataFrame) -> None:
        self._tables[name] = table

    def __delitem__(self, name: str) -> None:
        del self._tables[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tables

    def __iter__(self) -> Iterator[str]:
        return iter(self._tables)

    def __len__(self) -> int:
        return len(self._tables)

    def __repr__(self) -> str:
        return f"<Tables: {', '.join(self)}>"


@dataclass(frozen=True, eq=False, repr=False)
class Record:
    #: The run's figures by name, such as `mean_response_time`.
    summary: dict[str, Any]
    #: Every key of the scenario, by table.
    scenario: dict[str, Any]
    #: The tables below, and any that a policy, an architecture or an engine adds.
    tables: Tables
    #: The user's own policy objects as the run left them, by scheduler and then by kind, as in
    #: `policies["s0"]["sizing"]`. They are not saved in a folder.
    policies: dict[str, dict[str, Any]] = field(default_factory=dict)

    @property
    def jobs(self) -> pd.DataFrame:
        """A row for each job, with its size, times and status."""
        return self.tables["jobs"]

    @property
    def workflows(self) -> pd.DataFrame:
        """A row for each workflow. It is empty unless jobs have `parents` or a `workflow`."""
        return self.tables.get("workflows", pd.DataFrame())

    @property
    def containers(self) -> pd.DataFrame:
        """A row for each container: its job, machine, start, end and resources."""
        return self.tables["containers"]

    @property
    def machines(self) -> pd.DataFrame:
        """A row for each machine, as the background leaves it."""
        return self.tables["machines"]

    @property
    def attempts(self) -> pd.DataFrame:
        """A row for each decision of a scheduler, and what became of its claims."""
        return self.tables["attempts"]

    @property
    def conflicts(self) -> pd.DataFrame:
        """A row for each claim at fault: who lost it, who won, and how old the loser's view was."""
        return self.tables["conflicts"]
