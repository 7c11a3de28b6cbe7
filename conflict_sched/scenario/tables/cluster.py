"""The [cluster] and [failures] tables of a scenario."""

from typing import Annotated, Literal, Self

from pydantic import Field, Strict, model_validator

from conflict_sched.settings import MAX_SECONDS, Location, Settings, Share
from conflict_sched.workload.limits import MAX_MACHINES

Amount = Annotated[float, Strict(), Field(ge=0, le=1e18)]


class ClusterSettings(Settings):
    """The machines. Left alone, they are the workload's own."""

    machines: Annotated[int, Strict()] | None = Field(
        None,
        ge=1,
        le=MAX_MACHINES,
        description="How many. Given alone, they are drawn from the workload's own machines. "
        "Where it has none, a cell is invented.",
    )
    mix: Literal["kept", "drawn"] = Field(
        "kept",
        description="Those `machines` have each kind in its proportion, or are drawn at random.",
    )
    cpu: Amount | None = Field(
        None,
        description="Of each machine, making all alike. Default: the mean of the workload's "
        "machines, or 4 if it has none, and at least the largest request.",
    )
    memory: Amount | None = Field(None, description="Likewise, with 16 in place of 4.")
    resources: dict[str, Amount] = Field({}, description="Further ones, as `{gpu = 8}`.")
    machines_file: Location | None = Field(None, description="A table of mixed machines.")
    share: Share = Field(1.0, gt=0, description="Keep this share of the machines, drawn by seed.")
    background: Share = Field(
        0.0,
        description="The mean share of a machine taken by work outside the run. Machines spread "
        "evenly around it, as widely as 0 and 1 allow.",
    )

    @property
    def alike(self) -> bool:
        return self.cpu is not None or self.memory is not None or bool(self.resources)

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.machines_file and self.alike:
            raise ValueError("give machines_file, or cpu, memory and resources, but not both.")
        return self


class FailureSettings(Settings):
    """Machines that go down and come back. Their containers are lost, and placed again."""

    trace: Annotated[bool, Strict()] = Field(False, description="Replay the workload's events.")
    rate: Annotated[float, Strict()] = Field(
        0.0, ge=0, le=86_400, description="Random failures of one machine in a day of uptime."
    )
    downtime: Annotated[float, Strict()] = Field(
        600.0, ge=0.001, le=MAX_SECONDS, description="Mean seconds that a random failure lasts."
    )

    @property
    def enabled(self) -> bool:
        return self.trace or self.rate > 0

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        if self.trace and self.rate:
            raise ValueError("failures come from the trace or at a rate, but not both.")
        return self
