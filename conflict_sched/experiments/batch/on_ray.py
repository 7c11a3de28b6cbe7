"""Runs as Ray tasks, with a bound on how many are in flight."""

import os
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from conflict_sched.engine import ray_start
from conflict_sched.errors import RunError
from conflict_sched.experiments.batch.task import BUILD, EndedRun, PendingRun, attempt_on_worker
from conflict_sched.experiments.batch.workers import WorkerWatch

#: How often a run is started again after its worker or node has died.
RETRIES = 3
_LOOK_SECONDS = 2.0
_LEAST_IN_FLIGHT = 8

Finished = list[tuple[PendingRun, EndedRun]]


def cores() -> int:
    """The CPUs of the Ray that is up, or else those that a Ray started here would have."""
    if ray_start.is_connected():
        return int(ray_start.connect().cluster_resources().get("CPU", 0))
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Pool:
    """Ray keeps the worker processes, and so their loaded kernels, from one batch to the next."""

    def __init__(self, address: str | None, workers: int | None) -> None:
        self._ray = ray_start.connect(address)
        self._remote = self._ray.remote(num_cpus=1, max_retries=RETRIES)(attempt_on_worker)
        self._workers = workers
        self._flying: dict[Any, PendingRun] = {}
        self._watch = WorkerWatch(ray_start.autoscaler_log())

    def run(self, tasks: Iterator[PendingRun], keep: Callable[[Finished], None]) -> None:
        """Pass runs to `keep` as they end. If this is interrupted, the rest are cancelled."""
        try:
            limit = self._limit()
            while self._fill(tasks, limit):
                ready, _ = self._ray.wait(list(self._flying), timeout=_LOOK_SECONDS)
                self._collect(keep)
                if not ready or not self._workers:
                    limit = self._limit()
        except KeyboardInterrupt:
            self._collect(keep)
            raise
        finally:
            while self._flying:
                self._ray.cancel(self._flying.popitem()[0], force=True)

    def _limit(self) -> int:
        available = cores()
        self._watch.look(available)
        # Runs that wait keep every core busy, and are what makes an autoscaler add nodes.
        return self._workers or max(2 * available, _LEAST_IN_FLIGHT)

    def _fill(self, tasks: Iterator[PendingRun], limit: int) -> bool:
        for task in islice(tasks, max(0, limit - len(self._flying))):
            shared = task.shared
            if shared.reference is None:
                shared.reference = self._ray.put(shared.workload)
            flight = self._remote.remote(task.scenario, shared.reference, task.metrics, BUILD)
            self._flying[flight] = task
        return bool(self._flying)

    def _collect(self, keep: Callable[[Finished], None]) -> None:
        if not self._flying:
            return
        ready, _ = self._ray.wait(list(self._flying), num_returns=len(self._flying), timeout=0)
        keep([(self._flying[reference], self._outcome(reference)) for reference in ready])
        for reference in ready:
            del self._flying[reference]

    def _outcome(self, reference: Any) -> EndedRun:
        errors = self._ray.exceptions
        try:
            return self._ray.get(reference)
        except (errors.LocalRayletDiedError, errors.OwnerDiedError) as error:
            raise RunError(f"The Ray cluster was lost: {error}") from error
        except errors.RayError as error:
            cause = str(error).strip().splitlines()[-1]
            return EndedRun(error=f"{type(error).__name__}: {cause}", traceback=str(error))
