"""From a scenario and a target to the fewest machines, or schedulers, that meet it."""

import warnings
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from conflict_sched.errors import InputError, suggestion, whole_number
from conflict_sched.experiments.batch.grid import Grid, Seeds
from conflict_sched.experiments.batch.metrics import MetricsGiven
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import check_metric
from conflict_sched.experiments.batch.trials import Trials, stacked
from conflict_sched.experiments.capacity.result import Capacity
from conflict_sched.experiments.capacity.search import rungs, search
from conflict_sched.experiments.capacity.target import WAIT, Target, Verdict
from conflict_sched.scenario.loading import Source
from conflict_sched.scenario.tables.schedulers import MAX_SCHEDULERS
from conflict_sched.workload.limits import MAX_MACHINES
from conflict_sched.workload.model.workload import Workload

MAX_SEEDS = 1000
_LIMITS = {"machines": MAX_MACHINES, "schedulers": MAX_SCHEDULERS}
#: By default the search stops at so many, or at this multiple of the scenario's own machines.
_USUAL_MOST, _TIMES_OWN = {"machines": 1024, "schedulers": 256}, 16


def capacity(
    scenario: Source = None,
    target: Mapping[Any, float] | None = None,
    *,
    of: str = "machines",
    seeds: Seeds = 10,
    least: int = 1,
    most: int | None = None,
    overrides: Mapping[str, Any] | None = None,
    workload: Workload | Callable[[int], Workload] | None = None,
    out: str | Path | None = None,
    address: str | None = None,
    workers: int | None = None,
    metrics: MetricsGiven = None,
) -> Capacity:
    """Find the fewest "machines" or "schedulers" (`of`) that meet a target, with a 95% interval.

    `target` maps figures to the most that their means over `seeds` may be. A figure is one of the
    summary, a metric's name, a function of a `Result`, or any percentile of jobs, such as
    "p95_start_delay". In a percentile, an unfinished job counts as never served. With any other
    figure no job may be left unfinished, unless the target gives "unfinished_jobs" a limit.

    Counts from `least` to `most` are searched, and each keeps the cell's mix of machines. One at
    which a run fails misses the target. The other arguments are those of `sweep`, so the same call
    resumes. `workload` may also be a function that draws one from a seed.

    Examples:
        >>> small = {"workload.jobs": 50, "schedulers.sizing": "cap:8"}
        >>> machines = conflict_sched.capacity(small, {"p95_start_delay": 60}, seeds=2).fewest
    """
    if of not in _LIMITS:
        raise InputError(f"capacity cannot count {of!r}. {suggestion(str(of), _LIMITS)}")
    least = whole_number("least", least, 1, _LIMITS[of])
    most = None if most is None else whole_number("most", most, least, _LIMITS[of])
    runner = Runner(scenario, overrides, workload, out, address, workers, metrics)
    if of == "machines" and runner.scenario.run.on_kubernetes:
        raise InputError("A real cluster has the nodes that it has. Use a calibrated scenario.")
    aim = Target.of(target, runner.metrics)
    runner.metrics = aim.metrics
    if of == "machines":
        _refuse_waits(aim)
    chosen = Grid.of({}, seeds, runner.scenario.seed).seeds
    whole_number("The number of seeds", len(chosen), 1, MAX_SEEDS)

    trials = Trials(runner)
    own = _own_machines(trials, aim, chosen[0])
    counts = _Counts(trials, aim, of, chosen)
    with warnings.catch_warnings():
        # The first run has warned of the cell. Each count would again, mostly of jobs that it
        # cannot hold, and the table counts those.
        warnings.filterwarnings("ignore", module=r"conflict_sched\.cluster\.")
        verdicts = search(counts.judge, _ladder(of, own, least, most), least)
    results = stacked("count", {count: counts.runs[count] for count in verdicts})
    if results["error"].notna().all():
        raise trials.failure(f"Every number of {of} failed. The first error")
    runs = len(results) + 1
    reused = max(runs - trials.simulated, 0)
    done = Capacity(of, aim, results, runner.stored_scenario(), runs, reused)
    if runner.store:
        done._write(runner.store)
    return done


def _refuse_waits(target: Target) -> None:
    for name in filter(WAIT.fullmatch, target.limits):
        asked = name.partition("_wait")[0]
        raise InputError(
            f"{asked}_wait ends at a job's first attempt, even if that finds no room, so it cannot "
            f"tell whether machines suffice. The wait for a container is {asked}_start_delay."
        )


def _own_machines(trials: Trials, target: Target, seed: int) -> int:
    """One run of the scenario as it is shows its cell, and that the target's figures exist."""
    (run,) = trials.run([{}], [seed], "Simulating")
    if run["error"].notna().any():
        raise trials.failure("The scenario fails as it is")
    for name in target.limits:
        check_metric(run, (), name)
    return int(run["machines"].item())


def _ladder(of: str, own: int, least: int, most: int | None) -> Iterable[int]:
    if of == "schedulers":
        # More schedulers also conflict more, so long steps could pass over all that would do.
        return rungs(least, most or max(_USUAL_MOST[of], least), 1.25)
    # A cell that is far too small is slow to simulate, so the search begins at the scenario's.
    first = max(own, least)
    return rungs(first, most or min(max(_USUAL_MOST[of], _TIMES_OWN * first), MAX_MACHINES), 2)


class _Counts:
    """Runs each count on all the seeds, and keeps the runs."""

    def __init__(self, trials: Trials, target: Target, of: str, seeds: list[int]) -> None:
        self._trials, self._target, self._of, self._seeds = trials, target, of, seeds
        self.runs: dict[int, pd.DataFrame] = {}

    def judge(self, counts: Sequence[int]) -> list[Verdict]:
        label = f"Trying {', '.join(f'{count:,}' for count in counts)} {self._of}"
        tables = self._trials.run(list(map(self._keys, counts)), self._seeds, label)
        for count, runs in zip(counts, tables, strict=True):
            self._check(count, runs)
            self.runs[count] = runs
        return list(map(self._target.verdict, tables))

    def _keys(self, count: int) -> dict[str, Any]:
        if self._of == "schedulers":
            return {"schedulers.count": count}
        return {"cluster.machines": count, "cluster.share": 1.0, "cluster.mix": "kept"}

    def _check(self, count: int, runs: pd.DataFrame) -> None:
        found = sum(name.startswith("schedulers.") and name.endswith(".jobs") for name in runs)
        if self._of == "schedulers" and found not in (0, count):
            raise InputError(
                f"The number of schedulers stays {found:,} whatever schedulers.count is: the "
                "architecture is monolithic, or the jobs name their schedulers."
            )
