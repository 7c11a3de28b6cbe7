"""Batches of runs that differ from one scenario by overrides, in this process or on Ray."""

import warnings
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from conflict_sched.engine import ray_start
from conflict_sched.engine.running import prepare
from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.batch import on_ray as on_ray
from conflict_sched.experiments.batch.grid import Grid, label_of
from conflict_sched.experiments.batch.idle_keys import IdleKeys
from conflict_sched.experiments.batch.metrics import MetricsGiven, read_metrics
from conflict_sched.experiments.batch.store import Store
from conflict_sched.experiments.batch.task import (
    EndedRun,
    PendingRun,
    SharedWorkload,
    attempt,
    without_progress,
)
from conflict_sched.experiments.batch.workload_axis import own_workload, varied_scenario
from conflict_sched.progress import progress
from conflict_sched.scenario.combinations import check_support
from conflict_sched.scenario.defaults import DefaultsTaken, for_workload
from conflict_sched.scenario.loading import Scenario, Source, load_scenario
from conflict_sched.workload.loading import GIVEN, workload_for
from conflict_sched.workload.model.workload import Workload
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.store.recent import Recent, bytes_of

#: What it costs to start Ray and load the kernels in its workers, and the latter alone.
START_SECONDS, WORKER_SECONDS = 12.0, 4.0
#: A run that takes longer than this was not merely importing modules.
LONG_SECONDS = 10.0
_WORKLOADS_KEPT = 4

Changes = Sequence[Mapping[str, Any]]
Report = Callable[[float], None]
_WorkloadKey = tuple[WorkloadSettings, float, Workload | None]


class Runner:
    """Runs variants of one scenario. No run is repeated, within a batch or in a later one.

    With `address`, runs go to that Ray cluster, at most `workers` at a time. Without it they stay
    in this process if `workers` is 1, go to a local Ray if it is more, and by default move to a
    local Ray once that would save time. `out` is a folder or an s3:// address that keeps them.
    `workload` may be a function that draws one from a seed: the run's, or else `workload.seed`.
    """

    def __init__(
        self,
        scenario: Source = None,
        overrides: Mapping[str, Any] | None = None,
        workload: Workload | Callable[[int], Workload] | None = None,
        out: str | Path | None = None,
        address: str | None = None,
        workers: int | None = None,
        metrics: MetricsGiven = None,
    ) -> None:
        if workers is not None and (not isinstance(workers, int) or workers < 1):
            raise InputError(f"workers should be a whole number from 1, not {workers!r}.")
        on_cluster = {"run.address": address} if address else {}
        self.scenario = load_scenario(scenario, {**(overrides or {}), **on_cluster})
        if workload is not None:
            self.scenario = load_scenario(self.scenario, GIVEN)
        self.store = None if out is None else Store(out)
        #: What each run from now on is measured by, besides its summary.
        self.metrics = read_metrics(metrics)
        self._workload = workload
        self._workers = workers
        self._kept = Recent[SharedWorkload](
            lambda one: bytes_of(one.workload), fewest=_WORKLOADS_KEPT
        )
        self._known: dict[str, EndedRun] = {}
        self._pool: on_ray.Pool | None = None
        self._idle = IdleKeys(self.scenario)
        self._pace = _Pace()
        self._defaults = DefaultsTaken()
        if self.store and self._draws_jobs(self.scenario) and self.store.keeps_one_draw():
            self.scenario = load_scenario(self.scenario, {"workload.seed": 0})
            warnings.warn(
                f"{out} was started by an earlier release, so all seeds keep its jobs, those of "
                "workload.seed = 0. In a new folder each seed draws its own.",
                stacklevel=1,
            )

    def workload(self, change: Mapping[str, Any]) -> Workload:
        """The jobs of the run with these overrides."""
        return self._shared(_workload_key(self._variant(change), change)).workload

    def check_one(self, change: Mapping[str, Any]) -> None:
        """Raise the error, if any, for which `run` would refuse a batch with these overrides."""
        for_workload(prepare(self._variant(change), in_batch=True), self.workload(change))

    def stored_scenario(self) -> dict[str, Any]:
        """The resolved scenario from which the same overrides give the runs so far again."""
        return self._defaults.resolved(self.scenario)

    def check(self, grid: Grid) -> None:
        """Refuse any arm that cannot run, and warn of idle keys by the grid's names."""
        one_seed = replace(grid, seeds=grid.seeds[:1])
        variants = [self._variant(change) for change in one_seed.changes()]
        for variant in variants:
            check_support(variant)
        self._idle.warn(variants, one_seed.labels())

    def summaries(
        self, changes: Changes, label: str = "Simulating", report: Report | None = None
    ) -> list[dict[str, Any]]:
        """The summary of each run, in order. The first run that fails raises its error."""
        return [outcome.summary or {} for outcome in self.run(changes, label, report, strict=True)]

    def run(
        self,
        changes: Changes,
        label: str = "Simulating",
        report: Report | None = None,
        strict: bool = False,
    ) -> list[EndedRun]:
        """The outcome of each run, in order. All overrides are checked before any run starts.

        `report` is told how many runs of the batch have ended, in place of a progress bar.
        """
        scenarios = [prepare(self._variant(change), in_batch=True) for change in changes]
        self._idle.warn(scenarios, changes)
        if self.scenario.run.address and not self._pool:
            self._pool = on_ray.Pool(self.scenario.run.address, self._workers)
        if self.store:
            self.store.claim()
        batch = _Batch(changes, self._known, self.store, strict)
        # The other engines use Ray themselves, and `live` must not share its cores.
        is_local = [scenario.run.engine == "local" for scenario in scenarios]
        local, others = (
            self._tasks({i: s for i, s in enumerate(scenarios) if is_local[i] == wanted}, batch)
            for wanted in (True, False)
        )
        if not self._pool and not self._pace.runs:
            # Alone and in view: it may have to compile the kernels, which workers then load.
            self._run_here(islice(chain(local, others), 1), batch)
        bar = nullcontext(report) if report else progress(label, len(changes))
        with bar as batch.report, without_progress():
            batch.advance(0)
            self._run_local(local, batch)
            self._run_here(others, batch)
        self._pace.end_batch()
        return batch.outcomes()

    def _draws_jobs(self, scenario: Scenario) -> bool:
        is_open = "seed" not in scenario.workload.model_fields_set
        return scenario.workload.follows_run or (is_open and callable(self._workload))

    def _variant(self, change: Mapping[str, Any]) -> Scenario:
        if self._workload is not None and own_workload(change):
            raise InputError("Either vary workload or pass one, not both.")
        scenario = varied_scenario(self.scenario, change)
        if callable(self._workload) and self._draws_jobs(scenario):
            return load_scenario(scenario, {"workload.seed": scenario.seed})
        return scenario

    def _run_local(self, tasks: Iterator[PendingRun], batch: "_Batch") -> None:
        for task in tasks:
            if not self._pool and batch.left > 1 and self._ray_pays(batch.left):
                self._pool = on_ray.Pool(None, self._workers)
            if self._pool:
                self._pool.run(chain([task], tasks), batch.keep)
            else:
                self._run_here(iter([task]), batch)

    def _run_here(self, tasks: Iterator[PendingRun], batch: "_Batch") -> None:
        for task in tasks:
            outcome = attempt(task.scenario, task.shared.workload, task.metrics)
            self._pace.add(outcome.seconds)
            batch.keep([(task, outcome)])

    def _ray_pays(self, left: int) -> bool:
        if self._workers:
            return self._workers > 1
        cost = WORKER_SECONDS if ray_start.is_connected() else START_SECONDS
        work = self._pace.work(left)
        return work > cost and work * (1 - 1 / max(1, min(left, on_ray.cores()))) > cost

    def _tasks(self, scenarios: Mapping[int, Scenario], batch: "_Batch") -> Iterator[PendingRun]:
        """The runs still to do, workload by workload, so that few workloads are in memory."""
        groups: dict[_WorkloadKey, list[int]] = defaultdict(list)
        for position, scenario in scenarios.items():
            groups[_workload_key(scenario, batch.changes[position])].append(position)
        for key, positions in groups.items():
            shared = self._shared(key)
            yield from batch.admit({i: self._pending(scenarios[i], shared) for i in positions})

    def _pending(self, scenario: Scenario, shared: SharedWorkload) -> PendingRun:
        complete = for_workload(scenario, shared.workload)
        self._defaults.add(scenario, complete)
        return PendingRun.of(complete, shared, self.metrics)

    def _shared(self, key: _WorkloadKey) -> SharedWorkload:
        return self._kept.get(key, lambda: self._load(*key))

    def _load(
        self, settings: WorkloadSettings, startup: float, own: Workload | None
    ) -> SharedWorkload:
        given = own or self._workload
        if given is not None and (settings.path or settings.resources or settings.format != "jobs"):
            raise InputError(
                "A workload was passed as an object, so workload.path, workload.format and "
                "workload.resources cannot be varied."
            )
        workload = workload_for(
            settings, given(settings.seed) if callable(given) else given, startup
        )
        return SharedWorkload(workload, workload.digest())


def _workload_key(scenario: Scenario, change: Mapping[str, Any]) -> _WorkloadKey:
    # Of the workload, only its deadlines depend on the startup.
    startup = scenario.jobs.startup if scenario.workload.deadline_factor else 0.0
    return scenario.workload, startup, own_workload(change)


class _Batch:
    """Which runs of one batch have ended, and how."""

    def __init__(
        self, changes: Changes, known: dict[str, EndedRun], store: Store | None, strict: bool
    ) -> None:
        self.left = len(changes)
        self.report: Report = lambda _: None
        self.changes, self._known, self._store, self._strict = changes, known, store, strict
        self._keys: dict[int, str] = {}
        self._first: dict[str, int] = {}
        self._fresh: dict[str, EndedRun] = {}

    def admit(self, tasks: Mapping[int, PendingRun]) -> list[PendingRun]:
        """Those of the tasks that have to be simulated."""
        new = {}
        for position, task in tasks.items():
            self._keys[position] = task.key
            is_first = self._first.setdefault(task.key, position) == position
            if is_first and task.key not in self._known:
                new[task.key] = task
        if self._store:
            for key, summary in zip(list(new), self._store.load(new), strict=True):
                if summary is not None:
                    self._known[key] = EndedRun(summary=summary, reused=True)
                    del new[key]
        self.advance(len(tasks) - len(new))
        return list(new.values())

    def keep(self, finished: on_ray.Finished) -> None:
        if self._store:
            self._store.save({task.key: _record(task, outcome) for task, outcome in finished})
        for task, outcome in finished:
            self._fresh[task.key] = outcome
            if outcome.error is None:
                self._known[task.key] = replace(outcome, reused=True)
        self.advance(len(finished))
        for task, outcome in finished:
            if self._strict and outcome.error is not None:
                raise _error(self.changes[self._first[task.key]], outcome)

    def outcomes(self) -> list[EndedRun]:
        keys = (self._keys[position] for position in range(len(self.changes)))
        return [self._fresh.get(key) or self._known[key] for key in keys]

    def advance(self, runs: int) -> None:
        self.left -= runs
        self.report(len(self.changes) - self.left)


class _Pace:
    """How long runs have taken in this process. The slowest is left out unless it is long."""

    def __init__(self) -> None:
        self.runs = 0
        self._total = self._slowest = self._earlier_batches = 0.0

    def add(self, seconds: float) -> None:
        self.runs += 1
        self._total += seconds
        self._slowest = max(self._slowest, seconds)

    def end_batch(self) -> None:
        self._earlier_batches = self._total - self._slowest

    def work(self, left: int) -> float:
        """The seconds still ahead, if as much follows this batch as came before it."""
        if self._slowest > LONG_SECONDS:
            return left * self._total / self.runs
        return left * (self._total - self._slowest) / max(1, self.runs - 1) + self._earlier_batches


def _record(task: PendingRun, outcome: EndedRun) -> dict[str, Any]:
    return {
        "scenario": task.scenario.resolved(),
        "summary": outcome.summary,
        "error": outcome.error,
        "traceback": outcome.traceback,
        "seconds": outcome.seconds,
    }


def _error(change: Mapping[str, Any], outcome: EndedRun) -> Exception:
    which = ", ".join(_assignments(change))
    kind = InputError if outcome.bad_input else RunError
    error = kind(f"The run with {which or 'no overrides'} failed: {outcome.error}")
    error.add_note(outcome.traceback or "")
    return error


def _assignments(change: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in change.items():
        if isinstance(value, Mapping):
            yield from _assignments(value, f"{prefix}{key}.")
        else:
            yield f"{prefix}{key}={label_of(value)}"
