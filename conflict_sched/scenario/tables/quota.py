"""The [quota] table of a scenario."""

from typing import Annotated, Self

from pydantic import Field, Strict, field_validator, model_validator

from conflict_sched.settings import Positive, Seconds, Settings, Share

Amount = Annotated[float, Strict(), Field(ge=0)]


class Limits(Settings):
    """What one owner may be granted in a period. A limit that is left out does not apply."""

    cpu_hours: Amount | None = Field(None, description="At most this many CPU-hours.")
    memory_hours: Amount | None = Field(None, description="At most this many memory-hours.")
    cpu_share: Share | None = Field(None, description="Its share of all CPU-hours granted.")
    memory_share: Share | None = Field(None, description="Its share of all memory-hours granted.")
    job_share: Share | None = Field(None, description="Its share of all jobs granted.")
    weight: Positive | None = Field(
        None, description="Sets job_share to this weight over the sum of all owners' weights."
    )

    @model_validator(mode="after")
    def _one_job_share(self) -> Self:
        if self.weight is not None and self.job_share is not None:
            raise ValueError("weight and job_share set the same limit. Remove one of them.")
        return self


class QuotaSettings(Settings):
    """The [quota] table."""

    enforce: bool = Field(True, description="Set it to false to run with no quota at all.")
    owners: dict[str, Limits] = Field({}, description="The limits of each owner, by name.")
    default: Limits = Field(Limits(), description="The limits of each owner that has none above.")
    period: Seconds = Field(
        86400.0, description="Counters return to zero at each multiple of this. 0 means never."
    )
    work_conserving: bool = Field(
        False, description="Waive an owner's shares when no job within its own could use the room."
    )

    @field_validator("period")
    @classmethod
    def _long_enough(cls, period: float) -> float:
        if 0 < period < 1:
            raise ValueError("it must be at least 1 second, or 0 for quotas that never reset.")
        return period
