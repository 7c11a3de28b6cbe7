"""The [slurm] table of a scenario."""

from typing import Annotated

from pydantic import Field, Strict

from conflict_sched.settings import Seconds, Settings


class SlurmSettings(Settings):
    """For the queue `backfill`. Names and defaults are Slurm's, and a slurm.conf's come first."""

    sched_interval: Seconds = Field(
        60.0, description="Seconds between main passes over the whole queue."
    )
    batch_sched_delay: Seconds = Field(
        3.0, description="The least seconds between the main passes that new jobs bring about."
    )
    default_queue_depth: Annotated[int, Strict()] = Field(
        100, ge=0, le=10**9, description="The jobs that any other main pass looks at."
    )
    bf_interval: Seconds = Field(30.0, description="The least seconds between backfill passes.")
    bf_max_job_test: Annotated[int, Strict()] = Field(
        500, ge=0, le=1_000_000, description="The jobs that a backfill pass looks at. 0: none."
    )
    bf_window: Seconds = Field(
        86_400.0, description="Seconds ahead within which a job must start to be reserved for."
    )
    bf_resolution: Seconds = Field(
        60.0, description="Reservations begin and end at multiples of so many seconds."
    )
    launch: Seconds = Field(
        0.5, description="Seconds from a job's arrival until a pass can start it."
    )
    cleanup: Seconds = Field(
        0.1, description="Seconds from a job's end until the main pass that hands on its room."
    )
    age_weight: Annotated[float, Strict()] = Field(
        0.0,
        ge=0,
        le=1e9,
        description="With schedulers.half_life: the weight of a job's age, where fair share has 1.",
    )
    max_age: Seconds = Field(
        604_800.0, gt=0, description="Seconds of waiting after which a job's age adds no more."
    )
