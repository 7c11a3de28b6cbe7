"""The [live] table of a scenario."""

from typing import Annotated, Any

from pydantic import Field, PlainValidator, Strict, ValidationInfo

from conflict_sched.errors import InputError
from conflict_sched.scenario.custom import Custom
from conflict_sched.settings import Settings

SIMULATED, SLEEP = "simulated", "sleep"


def _container(value: Any, info: ValidationInfo) -> str | Custom:
    if isinstance(value, Custom):
        return value
    if callable(value):
        return Custom.around(value)
    if isinstance(value, str) and ":" in value:
        return Custom(value.strip(), (info.context or {}).get("folder"))
    if isinstance(value, str) and value.strip().lower() in (SIMULATED, SLEEP):
        return value.strip().lower()
    raise InputError(f"{value!r} should be {SIMULATED}, {SLEEP}, or your own module:function.")


class LiveSettings(Settings):
    """The engines on the wall clock: `live` and `kubernetes`."""

    speed: Annotated[float, Strict()] = Field(
        10.0,
        ge=1e-3,
        le=1e6,
        description="Seconds of the scenario in one of the wall clock. On Kubernetes the default "
        "is 1.",
    )
    skip_idle: Annotated[bool, Strict()] = Field(
        True, description="Jump to the next event while nothing real is under way."
    )
    containers: Annotated[Any, PlainValidator(_container)] = Field(
        SIMULATED,
        description="simulated; or each is a Ray task that runs sleep, or your module:function.",
    )
    container_cpus: Annotated[float, Strict()] = Field(
        1.0, ge=0.01, le=1024, description="Ray's CPUs that each real container reserves."
    )
