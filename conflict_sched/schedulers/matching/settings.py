"""This family's tables of a scenario."""

from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import Field, PlainValidator, Strict, ValidationInfo, field_validator, model_validator

from conflict_sched.schedulers.custom import Custom
from conflict_sched.settings import Location, Seconds, Settings, Share

if TYPE_CHECKING:
    from conflict_sched.scenario import Scenario

Amount = Annotated[float, Strict(), Field(ge=0)]
Positive = Annotated[float, Strict(), Field(gt=0, le=1e12)]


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


class MoldableSettings(Settings):
    """The [moldable] table."""

    core: Positive = Field(1.0, description="One core, in the workload's units of CPU.")
    max_cores: Annotated[int, Strict()] = Field(
        256, ge=1, le=4096, description="The most cores that one container is given."
    )
    serial_fraction: Share = Field(
        0.0, description="The share of a task's work that more cores do not speed up."
    )


def _model(value: Any, info: ValidationInfo) -> "str | Custom | None":
    if value is None or isinstance(value, Custom):
        return value
    if isinstance(value, str):
        name = value.strip()
        if name.lower() in ("network", "none"):
            return "network" if name.lower() == "network" else None
        if name.partition(":")[2].strip().isidentifier():
            return Custom(name, (info.context or {}).get("folder"))
    elif callable(value) or hasattr(value, "predict"):
        return Custom.around(value)
    raise ValueError(
        f'{value!r} should be "network", "none", module:Name or an object with a predict method. '
        "A saved model is never loaded from a file: load it in your own class."
    )


class PredictorSettings(Settings):
    """The [predictor] table."""

    model: Annotated[Any, PlainValidator(_model)] = Field(
        None,
        description='Predicts the task durations that policies are told: "network", or your own '
        "as module:Name. Default: none.",
    )
    history: Location | None = Field(
        None, description="A jobs table of earlier runs, which the model learns before this one."
    )
    online: bool = Field(True, description="Also learn from this run's jobs as they finish.")
    prior: Seconds = Field(
        300.0, description="The estimate that is used until there is something to learn from."
    )

    @model_validator(mode="after")
    def _has_something_to_learn(self) -> Self:
        if self.model == "network" and self.history is None and not self.online:
            raise ValueError("the network has nothing to learn from. Set history, or online.")
        return self

    def load(self, scenario: "Scenario") -> None:
        """Fail before the run on what cannot be loaded, and let the history travel with it."""
        if self.model is None:
            return
        from conflict_sched.schedulers.matching.predictor import new_model, past_jobs

        new_model(scenario)
        past_jobs(scenario)
