"""The [predictor] table of a scenario."""

from typing import Annotated, Any, Self

from pydantic import Field, PlainValidator, ValidationInfo, model_validator

from conflict_sched.scenario.custom import Custom
from conflict_sched.settings import Location, Seconds, Settings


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
