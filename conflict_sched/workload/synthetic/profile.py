"""A profile: the figures of a workload from which like ones are drawn. It holds no job."""

import json
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from pydantic import Field, ValidationError, model_validator

from conflict_sched.errors import InputError, check_version
from conflict_sched.folders import write_file
from conflict_sched.settings import Settings
from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.parsing.tables import reading
from conflict_sched.workload.store.parquet import FORMAT_VERSION
from conflict_sched.workload.synthetic.workflows import ShapeClass, class_edges, fit_shapes

EMBEDDED = Path(__file__).with_name("google-2011.json")
OF_WORKFLOWS = EMBEDDED.with_name("alibaba-2018.json")
#: Where quantiles are taken. A few large jobs do most of the work, so the top is finer.
LEVELS = np.concatenate([[0, 0.01], np.arange(1, 39) / 40, [0.965, 0.98, 0.99, 0.995, 0.999, 1]])
#: What is recorded of each job besides its resources. `stretch` is longest over mean task.
TRAITS = ("tasks", "duration", "stretch", "service", "gang")
_MIN_JOBS_PER_CLASS = 40

Amount = Annotated[float, Field(ge=0)]
Quantiles = Annotated[list[Amount], Field(min_length=len(LEVELS), max_length=len(LEVELS))]


class SizeClass(Settings):
    """The jobs with about the same number of tasks."""

    jobs: int = Field(ge=1)
    quantiles: dict[str, Quantiles]
    #: Of the traits' ranks, in the order of `quantiles`.
    correlation: list[list[Annotated[float, Field(ge=-1, le=1)]]]
    #: Of the mean job.
    task_seconds: Amount
    #: Each resource times seconds, for the mean job.
    work: dict[str, Amount]


class MachineKind(Settings):
    count: int = Field(ge=1, le=MAX_MACHINES)
    capacity: dict[str, Amount]


class Profile(Settings):
    format_version: int = FORMAT_VERSION
    source: str
    resources: tuple[str, ...]
    jobs_per_hour: float = Field(gt=0)
    gaps: Quantiles
    longest_task: Amount
    classes: list[SizeClass] = Field(min_length=1)
    machine_kinds: list[MachineKind]
    machines: int = Field(ge=0, le=MAX_MACHINES)
    #: If the jobs are stages. `gaps` are then those between workflows.
    workflows: list[ShapeClass] | None = Field(None, min_length=1)

    @model_validator(mode="after")
    def _complete(self) -> Self:
        names = (*TRAITS, *self.resources)
        for group in self.classes:
            square = [len(row) for row in group.correlation] == [len(names)] * len(names)
            if not square or tuple(group.quantiles) != names or tuple(group.work) != self.resources:
                raise ValueError(f"each class must describe {', '.join(names)}")
        if any(tuple(kind.capacity) != self.resources for kind in self.machine_kinds):
            raise ValueError("each kind of machine must have every resource")
        return self


def read_profile(path: Path) -> Profile:
    with reading(path):
        content = json.loads(path.read_bytes())
    if isinstance(content, dict):
        check_version(content.get("format_version", FORMAT_VERSION), FORMAT_VERSION, path)
    try:
        return Profile.model_validate(content)
    except ValidationError as error:
        fault = error.errors()[0]
        where = ".".join(map(str, fault["loc"]))
        raise InputError(
            f"{path} is not a profile from `trace fit`: {where} {fault['msg']}."
        ) from None


def write_profile(profile: Profile, path: Path) -> None:
    write_file(path, (profile.model_dump_json(exclude_none=True) + "\n").encode())


def fit(workload: Workload) -> Profile:
    jobs, graph = workload.jobs, workload.graph
    gaps = np.diff(workload.arrivals()[slice(None) if graph is None else graph.first_job])
    if not gaps.any():
        raise InputError(f"{workload.name} has no arrival rate to fit: no two jobs arrive apart.")
    jobs_an_arrival = len(jobs) / (len(gaps) + 1)
    traits = jobs.assign(
        stretch=(workload.longest_tasks() / jobs["duration"]).fillna(1.0),
        service=jobs.get("job_class") == "service",
        gang=jobs.get("gang", False),
    )[[*TRAITS, *workload.resources]].astype(float)
    edges = class_edges(jobs["tasks"].to_numpy(), _MIN_JOBS_PER_CLASS)
    kinds = _machine_kinds(workload)
    return Profile(
        source=workload.name,
        resources=workload.resources,
        jobs_per_hour=3600 / gaps.mean() * jobs_an_arrival,
        gaps=_rounded(np.quantile(gaps, LEVELS)),
        longest_task=workload.longest_tasks().max(),
        classes=[
            _fit_class(traits[traits["tasks"].between(*bounds, "left")], workload.resources)
            for bounds in pairwise(edges)
        ],
        machine_kinds=kinds,
        machines=sum(kind.count for kind in kinds),
        workflows=None if graph is None else fit_shapes(workload, graph),
    )


def _fit_class(traits: pd.DataFrame, resources: tuple[str, ...]) -> SizeClass:
    seconds = traits["tasks"] * traits["duration"]
    return SizeClass(
        jobs=len(traits),
        quantiles={
            name: _rounded(np.quantile(traits[name], LEVELS, method="inverted_cdf"))
            for name in traits.columns
        },
        correlation=traits.corr("spearman").fillna(0.0).round(3).to_numpy().tolist(),
        task_seconds=_rounded([seconds.mean()])[0],
        work={name: _rounded([(seconds * traits[name]).mean()])[0] for name in resources},
    )


def _machine_kinds(workload: Workload) -> list[MachineKind]:
    if workload.machines is None:
        return []
    counts = workload.machines[list(workload.resources)].value_counts().reset_index(name="#")
    return [MachineKind(count=row.pop("#"), capacity=row) for row in counts.to_dict("records")]


def _rounded(numbers: ArrayLike) -> list[float]:
    return [float(f"{number:.6g}") for number in np.asarray(numbers)]
