"""The [schedulers] table of a scenario."""

import json
from typing import Annotated, Any, Literal, Self

import tomli_w
from pydantic import AfterValidator, Field, PlainValidator, Strict, ValidationInfo, model_validator

from conflict_sched.scenario.custom import Custom
from conflict_sched.scenario.policies import built_in, look_up
from conflict_sched.scenario.policy import Policy
from conflict_sched.settings import Seconds, Settings

MAX_SCHEDULERS = 10_000
#: The queues in which a job that cannot start holds back the later ones.
BLOCKING = ("fcfs", "easy", "backfill")


def _policy(value: Any, info: ValidationInfo) -> "str | Custom":
    kind = str(info.field_name)
    if isinstance(value, Custom):
        return value
    if not isinstance(value, str):
        return Custom.of(value, kind)
    found = look_up(kind, value)
    if found is None:
        return Custom(value.strip(), (info.context or {}).get("folder"))
    policy, arguments = found
    return policy.spelt(arguments)


def game_time(job_time: Any, container_time: Any) -> Any:
    """The `job_time` of a decision that also reads the lanes and weighs the machines."""
    return 1.1 * job_time + container_time


def _storable(value: Any) -> Any:
    try:
        tomli_w.dumps({"value": value})
        json.dumps(value)
    except TypeError:
        raise ValueError(f"{value!r} should be a number, text, a flag or a list of them.") from None
    return value


#: A built-in policy's name, or a `Custom`.
PolicyChoice = Annotated[Any, PlainValidator(_policy)]


class SchedulerSettings(Settings):
    """What can be set for all schedulers, or under `each` for one."""

    sizing: PolicyChoice = Field("nash", description="How many containers to request.")
    placement: PolicyChoice = Field("random", description="Which machines to claim.")
    placement_game: Annotated[bool, Strict()] = Field(
        False, description="Weigh each machine's score against the chance that a rival takes it."
    )
    queue: PolicyChoice = Field("ready", description="Which waiting job is next.")
    parameters: dict[str, Annotated[Any, AfterValidator(_storable)]] = Field(
        {}, description="Keyword arguments for policies of your own, as `parameters.rate`."
    )
    job_time: Seconds = Field(0.1, description="Seconds that every decision takes.")
    container_time: Seconds = Field(0.005, description="Further seconds for each container.")
    refresh: Seconds = Field(
        0.0,
        description="Seconds between refreshes of its view. 0: before every decision.",
    )
    sync: Literal["whole", "partitioned"] = Field(
        "whole", description="A refresh renews the whole view, or its parts one after another."
    )
    estimate_scale: Annotated[float, Strict()] = Field(
        1.0, ge=1e-6, le=1e6, description="It believes and reports this multiple of each estimate."
    )
    job_class: Literal["any", "batch", "service"] = Field(
        "any", description="A class goes to the schedulers that name it, or else to those on any."
    )
    toll: Seconds = Field(
        0.0, description="Seconds of cost that nash and best-response add for each container."
    )
    batch: Annotated[int, Strict()] = Field(
        64, ge=1, le=100_000, description="The most jobs that a batch policy looks at together."
    )
    partition: Annotated[float, Strict()] = Field(
        1.0, gt=0, le=1e9, description="Its weight when a partitioned cell's machines are divided."
    )

    @model_validator(mode="after")
    def _clock_moves(self) -> Self:
        if 0 < self.refresh < 0.001:
            raise ValueError("refresh should be 0, or at least 0.001 seconds.")
        return self

    def choices(self) -> dict[str, Any]:
        """The policies that make its decisions, by kind. Its queue is kept by the cell."""
        return {"sizing": self.sizing, "placement": self.placement}

    def built_ins(self, kind: str) -> list[Policy]:
        """Its built-in sizing or placement, and any that the user's own policies may call."""
        choices = self.choices()
        own = [one for one in choices.values() if isinstance(one, Custom)]
        names = [choices[kind], *(name for one in own for name in one.parts(kind, self.parameters))]
        return [policy for name in names if (policy := built_in(kind, name))]


class SchedulersSettings(SchedulerSettings):
    """The schedulers, named s0, s1 and so on unless the workload names them."""

    system: Literal["auto", "none", "batch", "slurm", "kubernetes", "nomad"] = Field(
        "auto",
        description="Gives the other keys a real system's defaults. `auto` is `slurm` for a sacct "
        "log, `batch` for SWF or other gangs with recorded starts, `kubernetes` for its objects, "
        "and otherwise `none`.",
    )
    half_life: Seconds = Field(
        0.0,
        description="`fair` and `backfill` put first the owner who has used the least CPU, and "
        "past use halves in so many seconds. 0: past use does not count.",
    )
    count: Annotated[int, Strict()] = Field(
        8,
        ge=1,
        le=MAX_SCHEDULERS,
        description="How many. Jobs are spread by seed. The default is 1 under `fcfs`, `easy` and "
        "`backfill`, unless `each` is given. Ignored if the workload names them.",
    )
    shared_queue: Annotated[bool, Strict()] = Field(
        False, description="All take their jobs from one queue, each as it becomes idle."
    )
    each: dict[str, SchedulerSettings] = Field(
        {}, description="Any key above `system` for one scheduler, as `each.s0.job_time`."
    )

    @model_validator(mode="after")
    def _one_blocking_queue(self) -> Self:
        """Such a queue holds back only its own scheduler's jobs, so a rival's would pass."""
        if self.queue in BLOCKING and not self.each and "count" not in self.model_fields_set:
            # The key stays unset, so that the default follows an override of the queue.
            self.__dict__["count"] = 1
        return self

    def of(self, name: str) -> SchedulerSettings:
        own = self.each.get(name)
        if own is None:
            return self
        changes = {key: getattr(own, key) for key in own.model_fields_set}
        return self.model_copy(update=changes | {"parameters": self.parameters | own.parameters})

    def policies(self) -> list[tuple[str, Any]]:
        """Every policy named, with its kind."""
        tables = [self, *map(self.of, self.each)]
        return [named for one in tables for named in (*one.choices().items(), ("queue", one.queue))]
