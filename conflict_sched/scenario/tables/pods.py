"""The [pods] table of a scenario."""

from typing import Annotated, Literal

from pydantic import Field, Strict, field_validator

from conflict_sched.errors import InputError, suggestion
from conflict_sched.settings import Settings

Number = Annotated[float, Strict()]
Count = Annotated[int, Strict()]
QueueOrder = Literal["fcfs", "spf", "sqfmin", "sqfmax", "safmin", "safmax", "sdafmin"]
TOPOLOGIES = ("fat-tree", "bcube", "dcell")


def topology_name(text: str) -> str:
    """The usual name of a topology, however it is spelt: fat_tree, "Fat Tree", BCube."""
    letters = "".join(filter(str.isalpha, text.lower()))
    for name in TOPOLOGIES:
        if letters == name.replace("-", ""):
            return name
    raise InputError(f"{text!r} is not a topology. {suggestion(text, TOPOLOGIES)}")


class PodSettings(Settings):
    """The [pods] table."""

    queue: QueueOrder = Field(
        "fcfs", description="The order of jobs that are ready together, under any placement."
    )
    admission: Literal["online", "offline"] = Field(
        "online", description="online books a start or rejects. offline tries now, or requeues."
    )
    grant: Literal["max-or-min", "step"] = Field(
        "max-or-min",
        description="Where a pod's maximum is not free: its minimum, or step down by tenths.",
    )
    clustering: Literal["mcl", "none"] = Field(
        "mcl",
        description="mcl ranks groups of nearby machines first, and then their members. It takes "
        "up to 6,000 hosts and switches.",
    )
    inflation: Number = Field(
        1.4, gt=1, le=20, description="The power in Markov clustering. Higher gives smaller groups."
    )
    topology: str | None = Field(
        None, description="fat-tree, bcube or dcell. Default: the workload's own, or fat-tree."
    )
    size: Count | None = Field(
        None,
        description="Ports on a switch. With n, a fat-tree has n³/4 hosts. Default: the workload's "
        "own, or 10, or as many as needed.",
    )
    level: Count | None = Field(
        None, description="The level of a bcube or dcell. Default: the workload's own, or 1."
    )
    edge_bandwidth: Number = Field(
        1000.0, ge=1e-3, le=1e12, description="The capacity of each edge of the network."
    )

    @field_validator("topology")
    @classmethod
    def _known_topology(cls, name: str | None) -> str | None:
        return None if name is None else topology_name(name)
