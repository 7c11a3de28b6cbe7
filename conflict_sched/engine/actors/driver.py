"""The caller's side of a run on Ray: starts the actors, shows progress, and always ends them."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import cloudpickle

from conflict_sched.engine.actors.cell import CellActor, unpack_record
from conflict_sched.engine.actors.remote import MAX_RESTARTS, Remote
from conflict_sched.engine.actors.scheduler import SchedulerActor
from conflict_sched.engine.ray_start import connect
from conflict_sched.errors import InputError, RunError
from conflict_sched.progress import progress
from conflict_sched.result.record import Record
from conflict_sched.scenario.loading import Scenario
from conflict_sched.simulation.assembly import set_up
from conflict_sched.simulation.setup import Setup
from conflict_sched.workload.model.workload import Workload

#: Roughly what a process needs for itself once it has loaded Ray, Numba and pandas.
_ACTOR_BYTES = 200e6


@dataclass(frozen=True)
class Actors:
    """Ray's handles to the actors of one run."""

    cell: Any
    schedulers: list[Any]
    jobs: int

    def turns(self) -> Iterator[int]:
        """Run to the end, now and then yielding the number of jobs closed."""
        while (closed := _get(self.cell.take_turn.remote())) is not None:
            yield closed

    def result(self) -> Record:
        return unpack_record(_get(self.cell.finish.remote()))


def run_on_ray(cell: type[CellActor], scenario: Scenario, workload: Workload) -> Record:
    with started(cell, scenario, workload) as actors:
        with progress("Simulating", actors.jobs) as report:
            for closed in actors.turns():
                report(closed)
        return actors.result()


@contextmanager
def started(cell: type[CellActor], scenario: Scenario, workload: Workload) -> Iterator[Actors]:
    """Actors that are ready for their first turn, and are ended however the block is left."""
    # Done here as well as in the cell, so that bad input is refused before Ray starts.
    setup, _ = set_up(scenario, workload)
    ray = connect(scenario.run.address)
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    with ExitStack() as stack:
        with _starting(len(setup.names) + 1):
            remotes = _start_schedulers(setup, stack)
            # The run cannot outlive its caller anyway, so no other node's loss need end it.
            here = NodeAffinitySchedulingStrategy(ray.get_runtime_context().get_node_id(), True)
            # Last to start is first to be ended, before it can try to revive a scheduler.
            actor = _start(stack, cell, scheduling_strategy=here)
            actor.hide_progress.remote()
            prepared = actor.prepare.remote(setup.scenario, setup.workload, remotes)
            _prepare_schedulers(setup, remotes)
            _get(prepared)
            _get(actor.open_lines.remote())
        yield Actors(actor, [remote.actor for remote in remotes], len(workload.jobs))


@contextmanager
def schedulers_on_ray(setup: Setup) -> Iterator[list[Remote]]:
    """As `started`, for a cell that stays in this process."""
    connect(setup.scenario.run.address)
    with ExitStack() as stack:
        with _starting(len(setup.names)):
            remotes = _start_schedulers(setup, stack)
            _prepare_schedulers(setup, remotes)
            for remote in remotes:
                remote.open_line()
        yield remotes


def _starting(actors: int) -> AbstractContextManager[Any]:
    return progress(f"Starting {actors} actors (a first run also compiles)")


def _start(stack: ExitStack, kind: type, *arguments: Any, **options: Any) -> Any:
    import ray

    actor = _remote(kind).options(**options).remote(*arguments)
    stack.callback(ray.kill, actor)
    return actor


def _start_schedulers(setup: Setup, stack: ExitStack) -> list[Remote]:
    import ray

    packed = for_schedulers(setup)
    _check_memory(len(setup.names), len(packed), ray.cluster_resources().get("memory", 0.0))
    stored = ray.put(packed)
    options = {
        "max_restarts": MAX_RESTARTS,
        "max_task_retries": -1,
        "scheduling_strategy": "SPREAD",
    }
    return [
        Remote(name, _start(stack, SchedulerActor, index, **options), stored)
        for index, name in enumerate(setup.names)
    ]


def for_schedulers(setup: Setup) -> bytes:
    """A plain pickle, since each needs arrays that it can write to."""
    if not setup.books:  # a booking lasts as long as its longest task. No other policy sees that
        setup = replace(setup, workload=replace(setup.workload, task_durations=None))
    return cloudpickle.dumps(setup)


@cache
def _remote(kind: type) -> Any:
    import ray

    # Actors may outnumber the cores, and Ray's record of each call costs a good part of the call.
    options: dict[str, Any] = {"num_cpus": 0, "enable_task_events": False}
    return ray.remote(**options)(kind)


def _check_memory(schedulers: int, setup_bytes: int, memory: float) -> None:
    needed = schedulers * (_ACTOR_BYTES + setup_bytes)
    if needed > memory:
        raise InputError(
            f"{schedulers:,} scheduler actors need about {needed / 1e9:,.1f} GB, and Ray has "
            f"{memory / 1e9:,.1f} GB. Use fewer schedulers, more nodes or the local engine."
        )


def _prepare_schedulers(setup: Setup, remotes: list[Remote]) -> None:
    # One scheduler of each kind goes first, and the rest find its kernels in the cache.
    settings = map(setup.scenario.schedulers.of, setup.names)
    kinds = [(str(one.sizing), str(one.placement)) for one in settings]
    for group in (dict(zip(kinds, remotes, strict=True)).values(), remotes):
        _get([one.actor.prepare.remote(one.setup) for one in group], "A scheduler's actor")


def _get(awaited: Any, who: str = "The cell's actor") -> Any:
    """`ray.get`, with the errors that a run in this process would raise."""
    import ray

    try:
        return ray.get(awaited)
    except ray.exceptions.RayTaskError as error:
        # Ray's own error holds the traceback from the actor, down into a user's policy.
        kind = InputError if isinstance(error.cause, InputError) else RunError
        ours = isinstance(error.cause, InputError | RunError)
        raise kind(str(error.cause) if ours else f"The run failed: {error.cause!r}.") from error
    except ray.exceptions.RayError as error:
        raise RunError(
            f"{who} was lost ({type(error).__name__}), so the run has stopped without a result. "
            "Its process may have been killed or run out of memory, or Ray may have gone down."
        ) from error
