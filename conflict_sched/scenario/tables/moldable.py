"""The [moldable] table of a scenario."""

from typing import Annotated

from pydantic import Field, Strict

from conflict_sched.settings import Positive, Settings, Share


class MoldableSettings(Settings):
    """The [moldable] table."""

    core: Positive = Field(1.0, description="One core, in the workload's units of CPU.")
    max_cores: Annotated[int, Strict()] = Field(
        256, ge=1, le=4096, description="The most cores that one container is given."
    )
    serial_fraction: Share = Field(
        0.0, description="The share of a task's work that more cores do not speed up."
    )
