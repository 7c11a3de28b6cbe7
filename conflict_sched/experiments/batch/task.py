"""One run of a batch: what identifies it, and what happens in the process that takes it."""

import hashlib
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numba.core import event

from conflict_sched import progress
from conflict_sched.engine.running import simulate
from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.batch.metrics import Metrics, identify, measure
from conflict_sched.result.titles import changes
from conflict_sched.scenario.loading import Scenario
from conflict_sched.workload.model.workload import Workload


def _build() -> str:
    """A digest of the code that can change a result, and of the library that draws its seeds."""
    package = Path(__file__).parents[2]
    digest = hashlib.sha256(np.__version__.encode())
    for name in sorted(file.relative_to(package).as_posix() for file in package.rglob("*.py")):
        if not name.startswith(("cli/", "experiments/")):
            digest.update((package / name).read_text(encoding="utf-8").encode())
    return digest.hexdigest()


# Taken on import, so that it describes the code in memory even if the files change later.
BUILD = _build()
_NOT_FIGURES = ("format_version", "workload_report")


@dataclass(frozen=True, kw_only=True)
class EndedRun:
    """A run's summary or, if it failed, its error. If only a metric failed, it has both."""

    summary: dict[str, Any] | None = None
    error: str | None = None
    traceback: str | None = None
    bad_input: bool = False
    #: Wall time, less any spent on compiling or loading kernels.
    seconds: float = 0.0
    #: It was not simulated for this batch, but found in the store or in an earlier batch.
    reused: bool = False


@dataclass(eq=False)
class SharedWorkload:
    """A workload, and its copy in Ray's object store once a task has needed it."""

    workload: Workload
    digest: str
    reference: Any = None


@dataclass(frozen=True)
class PendingRun:
    scenario: Scenario
    shared: SharedWorkload
    metrics: Metrics
    key: str

    @classmethod
    def of(cls, scenario: Scenario, shared: SharedWorkload, metrics: Metrics) -> "PendingRun":
        # `actors` promises the result of `local`, but whoever asks for both means to check that.
        engine, name = scenario.run.engine, shared.workload.name
        parts = (BUILD, scenario.fingerprint(), engine, shared.digest, name, identify(metrics))
        return cls(scenario, shared, metrics, hashlib.sha256(repr(parts).encode()).hexdigest()[:32])


def attempt(scenario: Scenario, workload: Workload, metrics: Metrics) -> EndedRun:
    """Simulate in this process. What goes wrong is returned, so that other runs can go on."""
    start = time.perf_counter()
    compiling: list[float] = []
    try:
        with event.install_timer("numba:compiler_lock", compiling.append):
            # Built-in metrics read only the jobs table, and the user's own may read any.
            lean = all(isinstance(metric, str) for metric in metrics.values())
            result = simulate(scenario, workload, lean)
    except (Exception, SystemExit) as error:
        is_worded = isinstance(error, InputError | RunError)
        return EndedRun(
            error=str(error) if is_worded else f"{type(error).__name__}: {error}",
            traceback=traceback.format_exc(),
            bad_input=isinstance(error, InputError),
        )
    figures = {name: value for name, value in result.summary.items() if name not in _NOT_FIGURES}
    if kept := changes(result.summary["workload_report"]):
        figures["workload_changes"] = kept
    measured, faults = measure(result, metrics)
    seconds = time.perf_counter() - start - sum(compiling)
    return EndedRun(summary=figures | measured, error=" ".join(faults) or None, seconds=seconds)


def attempt_on_worker(
    scenario: Scenario, workload: Workload, metrics: Metrics, build: str
) -> EndedRun:
    if build != BUILD:
        return EndedRun(
            error="A Ray worker has another build of conflict_sched or NumPy than this process. "
            "Install the same on every node, and restart Python if its files have changed."
        )
    with without_progress():
        return attempt(scenario, workload, metrics)


@contextmanager
def without_progress() -> Iterator[None]:
    before, progress.enabled = progress.enabled, False
    try:
        yield
    finally:
        progress.enabled = before
