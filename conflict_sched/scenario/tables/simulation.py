"""The [commit], [jobs] and [run] tables of a scenario."""

from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator, Strict, ValidationInfo

from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario.architectures import ARCHITECTURES, Traits
from conflict_sched.scenario.custom import Custom
from conflict_sched.settings import Seconds, Settings

Count = Annotated[int, Strict(), Field(ge=1, le=10**9)]

#: Seconds before a job is tried again. Under "backoff" they double while nothing fits.
FIRST_DELAY, LONGEST_DELAY = 1.0, 60.0
#: Google's simulator abandons a job after so many attempts: with nothing placed, and in all.
OMEGA_FRUITLESS, OMEGA_ATTEMPTS = 100, 1000
#: The engines that run on the wall clock, and keep a commit log.
RACING = ("live", "kubernetes")
PREEMPTION_RULES = ("none", "borg", "kubernetes", "fair")


def _preemption(value: Any, info: ValidationInfo) -> str | Custom:
    if isinstance(value, Custom):
        return value
    if not isinstance(value, str):
        return Custom.of(value, "preemption")
    if value.partition(":")[2].strip().isidentifier():
        return Custom(value.strip(), (info.context or {}).get("folder"))
    if (name := value.strip().lower()) not in PREEMPTION_RULES:
        hint = suggestion(name, PREEMPTION_RULES)
        raise InputError(f"unknown rule {value!r}. {hint} Your own is named module:Name.")
    return name


class CommitSettings(Settings):
    """How schedulers share the cell."""

    architecture: Literal[
        "shared", "monolithic", "partitioned", "offers", "apollo", "sparrow", "hawk", "eagle"
    ] = Field("shared", description="See the page on architectures.")
    detect: Literal["fit", "sequence"] = Field(
        "fit",
        description="Reject a claim that no longer fits, or any on a machine where a rival has "
        "claimed since the snapshot.",
    )
    accept: Literal["incremental", "all-or-nothing"] = Field(
        "incremental", description="Keep a transaction's good claims, or none if any is rejected."
    )
    service_time: Seconds = Field(
        0.0, description="Seconds that the commit layer spends on each transaction, one at a time."
    )
    lag: Seconds = Field(
        0.0,
        description="Seconds from a decision until its claims land and rivals see them. Its "
        "scheduler goes on deciding meanwhile, and counts its own.",
    )
    candidates: Annotated[int, Strict()] = Field(
        1, ge=1, le=100, description="Machines that a claim names. It takes the first that fits."
    )
    retry_delay: Seconds = Field(
        FIRST_DELAY,
        description="Seconds until a job that has had a conflict is queued again. With 0 it goes "
        "to the front of a `ready` queue.",
    )
    preempt: Annotated[Any, PlainValidator(_preemption)] = Field(
        "none",
        description="Whom a claim that finds no room may evict: none, borg, kubernetes, fair, or "
        "your own module:Name. See the page on queues.",
    )
    price: Literal["none", "congestion"] = Field(
        "none", description="Charge each container, in seconds, for what its room costs others."
    )
    production_priority: Annotated[int, Strict()] | None = Field(
        None,
        ge=-(2**62),
        le=2**62,
        description="borg: jobs of this priority or more are not evicted. Default: 9 for Google "
        "2011 and 120 for 2019, or else the least priority of a `service` job, if every `batch` "
        "job is below it. Otherwise 9 if all are from 0 to 11, or it must be given.",
    )
    offer_interval: Seconds = Field(
        1.0, ge=0.001, description="offers: seconds from a change to the next round of offers."
    )
    offer_time: Seconds = Field(0.001, description="offers: seconds to deliver an offer.")
    min_offer_cpu: Annotated[float, Strict()] = Field(
        0.0, ge=0, description="offers: wait until this much CPU is free and unlocked."
    )
    jobs_per_offer: Count | None = Field(
        None, description="offers: the most jobs placed on one offer. Default: the whole queue."
    )
    duplicate_after: Seconds = Field(
        10.0,
        description="apollo: duplicate a claim that has waited this long beyond twice its "
        "expected wait.",
    )

    @property
    def traits(self) -> Traits:
        return ARCHITECTURES[self.architecture]

    @property
    def own_preemption(self) -> Custom | None:
        return self.preempt if isinstance(self.preempt, Custom) else None


class JobSettings(Settings):
    """How jobs use their containers."""

    tasks: Literal["split", "pull"] = Field(
        "split",
        description="Container c runs tasks c, c+k, c+2k and so on, or an idle container takes "
        "the next task. The default is `pull` under offers and apollo.",
    )
    release: Literal["job", "container"] = Field(
        "job",
        description="Containers are held until the job ends, or until their own work does. The "
        "default is `container` under offers and apollo.",
    )
    retry: Literal["wake", "backoff", "omega"] = Field(
        "wake",
        description="Sleep until there is room; poll, ever less often while nothing fits; or poll "
        "every second and abandon in the end.",
    )
    drop: Annotated[bool, Strict()] = Field(
        False, description="Abandon a job that has not started as soon as an attempt finds no room."
    )
    patience: Count = Field(
        50, description="Attempts after its first container until a job makes do."
    )
    startup: Seconds = Field(0.0, description="Seconds from a container's start to its first task.")
    elastic: Annotated[bool, Strict()] = Field(
        False, description="Size running jobs again. It implies pull, and release by container."
    )

    @property
    def pulls(self) -> bool:
        return self.elastic or self.tasks == "pull"

    @property
    def releases_each(self) -> bool:
        return self.elastic or self.release == "container"


class RunSettings(Settings):
    """What runs the scenario."""

    engine: Literal["local", "actors", "live", "kubernetes"] = Field(
        "local",
        description="One compiled loop, Ray actors in step, Ray actors that race, or those on a "
        "real cluster.",
    )
    address: str | None = Field(
        None, description="The Ray cluster to join. Default: start one on this machine."
    )

    @property
    def races(self) -> bool:
        return self.engine in RACING

    @property
    def on_kubernetes(self) -> bool:
        return self.engine == "kubernetes"
