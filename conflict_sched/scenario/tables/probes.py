"""The [probes] table of a scenario."""

from typing import Annotated, Literal

from pydantic import Field, Strict

from conflict_sched.settings import Seconds, Settings


class ProbeSettings(Settings):
    """For the architectures sparrow, hawk and eagle."""

    ratio: Annotated[float, Strict()] = Field(
        2.0, ge=0, le=100, description="Probes for each task."
    )
    minimum: Annotated[int, Strict()] | None = Field(
        None,
        ge=1,
        le=100_000,
        description="The fewest probes of a job. Default: 20, but 2 for sparrow and hawk if "
        "`ratio` is set or `binding` is not late.",
    )
    delay: Seconds = Field(0.0005, description="Seconds that a message takes, one way.")
    cutoff: Seconds | None = Field(
        None,
        description="hawk, eagle: a job is long if its estimate exceeds this. "
        "Default: the 90th percentile of the estimates, or the next below if jobs tie there "
        "that are more like the long ones.",
    )
    reserved: Annotated[int, Strict()] | None = Field(
        None,
        ge=0,
        description="hawk, eagle: the machines that take only short jobs. "
        "Default: as many as hold no more than the short jobs' share of the work.",
    )
    replacement: Annotated[bool, Strict()] | None = Field(
        None, description="Whether a job may draw a machine twice. Default: not under sparrow."
    )
    binding: Literal["late", "batch", "per-task", "random"] = Field(
        "late", description="sparrow: how tasks are matched with machines."
    )
