"""What dumps and manifests are both read into."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from conflict_sched.workload.formats.kubernetes.schema import Metadata, Pod


class Entry(NamedTuple):
    """Jobs that are alike in all but their names."""

    names: list[str]
    pod: Pod
    #: Their `tasks`, their times and whatever else differs between a dump and a manifest.
    columns: dict[str, Any]
    #: The only node that they may use, if there is one.
    node: str = ""

    def having(self, **columns: Any) -> "Entry":
        return self._replace(columns=self.columns | columns)


@dataclass(frozen=True)
class Findings:
    """For the workload's report."""

    left_out: Counter[str] = field(default_factory=Counter)
    unmodelled: Counter[str] = field(default_factory=Counter)
    notes: dict[str, Any] = field(default_factory=dict)


def full_name(metadata: Metadata) -> str:
    return f"{metadata.namespace}/{metadata.name or metadata.generate_name}"
