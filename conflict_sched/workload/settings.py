"""The [workload] table of a scenario. A workload depends on this table alone."""

import math
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, Strict, field_validator, model_validator

from conflict_sched.errors import suggestion
from conflict_sched.settings import MAX_SECONDS, Location, Seconds, Seed, Settings, located
from conflict_sched.workload.catalogue import FORMATS, format_of
from conflict_sched.workload.limits import MAX_JOBS, MAX_MACHINES, MAX_TASKS

Number = Annotated[float, Strict()]
Count = Annotated[int, Strict()]
Value = bool | int | float | str

# Keys that mean something to some formats only. Elsewhere they would be ignored in silence.
_ONLY_FOR = {
    "path": tuple(FORMATS),
    "parts": ("google-2011",),
    "resources": ("jobs", "sacct", "kubernetes"),
    "columns": ("sacct",),
    "gpu_spec": ("alibaba-gpu-2023",),
    **dict.fromkeys(("jobs", "workflows", "tasks", "hours", "machines", "profile"), ("synthetic",)),
}


def _split(names: object) -> object:
    return re.findall(r"[^,|\s]+", names) if isinstance(names, str) else names


def _lists_of_values(where: object) -> object:
    if not isinstance(where, Mapping):
        raise ValueError('It must be a table of columns and values, as in {partition = "gpu"}.')
    return {name: _values(name, given) for name, given in where.items()}


def _values(name: object, given: Any) -> tuple[Value, ...]:
    given = given.tolist() if hasattr(given, "tolist") else given  # from NumPy or pandas
    if isinstance(given, set | frozenset):
        given = sorted(given, key=str)
    several = given if isinstance(given, list | tuple | range) else [given]
    values = tuple(one.item() if hasattr(one, "item") else one for one in several)
    if not values or not all(map(_is_value, values)):
        raise ValueError(f"{name} needs text, a number, true or false, or a list of those.")
    return values


def _is_value(value: object) -> bool:
    if isinstance(value, int):
        return abs(value) < 2**63
    return isinstance(value, str) or (isinstance(value, float) and math.isfinite(value))


Where = Annotated[dict[str, tuple[Value, ...]], BeforeValidator(_lists_of_values)]


class WorkloadSettings(Settings):
    """Where the jobs come from, and what is done to them before a run."""

    format: str = Field(
        "synthetic",
        description=f"One of: synthetic, {', '.join(FORMATS)}. With a `path`, the default is the "
        "format that its name suggests.",
    )
    path: Location | None = Field(
        None, description="The file or folder. Without it, google-2011 is the fetched trace."
    )
    parts: Annotated[str, BeforeValidator(str)] | None = Field(
        None, description='The parts of google-2011 to read, as "0-13". Default: all at hand.'
    )
    resources: tuple[str, ...] | None = Field(
        None,
        min_length=1,
        description="The resources of a jobs table, or of sacct or kubernetes. Default: cpu, "
        "memory and every further column of numbers, except ids and stages.",
    )
    columns: Annotated[tuple[str, ...], BeforeValidator(_split)] | None = Field(
        None,
        min_length=1,
        description="The columns of a sacct log that has no header, as its --format named them, "
        'or "xdmod".',
    )
    gpu_spec: Literal["required", "preferred"] | None = Field(
        None,
        description="Whether Alibaba's pods must have their GPU models, or run slowly on others. "
        "Default: required.",
    )
    priority: str | None = Field(
        None,
        description="The column of whole numbers that gives priorities. Higher is more important. "
        "Default: the trace's own, or the column `priority`.",
    )
    seed: Seed = Field(
        0,
        description="Seeds the synthetic jobs, the sample and the estimates. For synthetic jobs "
        "the default is the run's `seed`, so set this to keep one draw of them.",
    )

    jobs: Count | None = Field(
        None, ge=0, le=MAX_JOBS, description="Synthetic jobs. Default: 5,000, or what fills hours."
    )
    workflows: Count | None = Field(
        None,
        ge=0,
        le=MAX_JOBS,
        description="Draw this many synthetic workflows of jobs in stages, in place of jobs. "
        "They are fitted to Alibaba 2018, unless workload.profile names another profile.",
    )
    tasks: Count | None = Field(
        None, ge=0, le=MAX_TASKS, description="Resize the synthetic jobs to this many tasks in all."
    )
    hours: Number | None = Field(
        None,
        gt=0,
        le=MAX_SECONDS / 3600,
        description="How long synthetic jobs keep arriving. Default: at the profile's rate.",
    )
    machines: Count | None = Field(
        None, ge=1, le=MAX_MACHINES, description="Synthetic machines, in the profile's mix."
    )
    profile: Location | None = Field(
        None, description="A profile from `trace fit`. Default: the one fitted to Google 2011."
    )

    where: Where | None = Field(
        None,
        description="Keep the jobs that have one of the given values in each of these columns, as "
        '`where.partition = "gpu"` or `where.owner = ["ann", "bo"]`.',
    )
    start: Seconds = Field(
        0.0, description="Keep the jobs from this many seconds after the first submission."
    )
    end: Seconds | None = Field(
        None, description="Keep the jobs before this many seconds after the first submission."
    )
    sample: Number = Field(
        1.0, gt=0, le=1, description="Keep this share of the jobs, drawn by workload.seed."
    )
    load_scale: Number = Field(
        1.0,
        ge=1e-6,
        le=1e6,
        description="Multiply the load, by making jobs arrive this much faster.",
    )
    warmup: Seconds = Field(
        0.0,
        description="Jobs submitted within this many seconds of the first one run, but are left "
        "out of the metrics.",
    )
    deadline_factor: Number | None = Field(
        None,
        gt=0,
        le=1e6,
        description="Jobs without a deadline get their submission plus this many times their "
        "longest task and `jobs.startup` together.",
    )
    estimate_error: Number = Field(
        1.0,
        ge=1,
        le=1e6,
        description="Policies are told each job's mean duration times or divided by this factor.",
    )

    @property
    def follows_run(self) -> bool:
        """Whether each seed of a run draws its own jobs."""
        return self.format == "synthetic" and "seed" not in self.model_fields_set

    def for_run(self, seed: int) -> Self:
        """The table as the run with this seed reads it."""
        if not self.follows_run:
            return self
        drawn = self.model_copy(update={"seed": seed})
        # The user has still not set it, so a scenario that is derived from this one draws again.
        drawn.model_fields_set.discard("seed")
        return drawn

    def __hash__(self) -> int:
        # Sweeps keep workloads by their settings, and Pydantic cannot hash a table.
        return hash(tuple(frozenset(v.items()) if isinstance(v, dict) else v for _, v in self))

    @field_validator("format")
    @classmethod
    def _known_format(cls, name: str) -> str:
        known = ["synthetic", *FORMATS]
        if name not in known:
            raise ValueError(f"{name!r} is not a format. {suggestion(name, known)}")
        return name

    @model_validator(mode="before")
    @classmethod
    def _format_of_path(cls, keys: Any) -> Any:
        path = keys.get("path") if isinstance(keys, dict) and "format" not in keys else None
        if path is None:
            return keys
        # A path of another type is refused by its own field.
        is_name = isinstance(path, str | Path)
        return keys | {"format": format_of(located(path)) if is_name else "jobs"}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for key, formats in _ONLY_FOR.items():
            if getattr(self, key) is not None and self.format not in formats:
                raise ValueError(
                    f"workload.{key} has no meaning for the format {self.format!r}. "
                    f"Remove it, or set workload.format to {' or '.join(formats)}."
                )
        if self.end is not None and self.end <= self.start:
            raise ValueError("workload.end must be later than workload.start.")
        return self
