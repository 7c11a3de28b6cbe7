"""Chooses a scenario's extensions, and builds its run."""

import math
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import cycle
from typing import Any

import numpy as np

from conflict_sched.cluster.cell import Cell
from conflict_sched.commit.layer import Check, commit_layer
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook, PairHook
from conflict_sched.compiled.table import MAX_ROWS
from conflict_sched.scenario.combinations import check_workload
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.jobs import OPEN, Progress
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.schedulers.order.keys import queue_keys
from conflict_sched.simulation import failures
from conflict_sched.simulation.events import KINDS
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.extensions import (
    container_counts,
    elastic,
    estimates,
    gpu_models,
    observers,
    pods,
    prices,
    quotas,
    shapes,
    trends,
)
from conflict_sched.simulation.preemption import extension as preemption
from conflict_sched.simulation.queues import disciplines
from conflict_sched.simulation.setup import Draft, Setup, complete, make_draft
from conflict_sched.simulation.snapshots import copies_for, install_snapshots
from conflict_sched.simulation.state import (
    NONE,
    Attempts,
    Blocks,
    Containers,
    Folded,
    Listeners,
    Retries,
    Run,
    SchedulerState,
    Work,
)
from conflict_sched.workload.model.workload import Workload


def _architecture(draft: Draft) -> Extension | None:
    module = draft.scenario.commit.traits.module
    return import_module(f"{__package__}.architectures.{module}").extend(draft) if module else None


#: Each returns an extension if the run needs one. Listeners, checks at commit and additions to the
#: result all come in this order. An architecture may begin the next attempt as one concludes, so
#: whatever reads the concluded one stands before it.
_EXTENSIONS = (
    trends.extend,
    preemption.extend,
    disciplines.extend,
    elastic.extend,
    _architecture,
    failures.extend,
    container_counts.extend,
    gpu_models.extend,
    shapes.extend,
    estimates.extend,
    quotas.extend,
    pods.extend,
    prices.extend,
    observers.extend,
)


def set_up(scenario: Scenario, workload: Workload) -> tuple[Setup, list[Extension]]:
    draft = make_draft(scenario, workload)
    check_workload(scenario, workload, draft.names)
    extensions = [one for extend in _EXTENSIONS if (one := extend(draft)) is not None]
    resources = {name: pair for one in extensions for name, pair in one.resources.items()}
    ledgers = {name: array for one in extensions for name, array in one.ledgers.items()}
    return complete(draft, resources, ledgers), extensions


def assemble(setup: Setup, extensions: list[Extension], outside: bool) -> Run:
    """With `outside` the schedulers' policies run elsewhere."""
    commit, jobs, cell = setup.scenario.commit, setup.jobs, setup.new_cell()
    count, schedulers = len(jobs.submit), len(setup.names)
    rules = commit.detect == "sequence", commit.accept == "all-or-nothing"
    run = Run(
        now=float(jobs.submit[0]) if count else 0.0,
        jobs=jobs,
        progress=_progress(setup),
        board=setup.new_board(),
        cell=cell,
        layer=commit_layer(cell, schedulers, *rules),
        work=_work(setup),
        retries=_retries(setup),
        attempts=Attempts(room=2 * count, notes=np.empty((0, len(NOTES)))),
        charge=np.zeros(count),
        evictable_room=np.zeros(len(setup.scale)),
        folded=Folded(beyond=MAX_ROWS),
        listeners=Listeners(),
        events=Heap(),
        handlers=[Hook()] * len(KINDS),
        asked=NONE,
        answered=NONE,
        bare=setup.new_cell(),
        public=setup.new_cell() if commit.traits.hides_room else cell,
        service_time=commit.service_time,
        busy_until=-math.inf,
        next_refresh=math.inf,
        layer_free=-math.inf,
        places_late=commit.traits.places_late,
        on_offer=commit.traits.on_offer,
    )
    in_view = [name for extension in extensions for name in extension.in_view]
    common: dict[Any, Any] = {}
    copies = cycle(setup.new_cell() for _ in range(copies_for(len(cell.free))))
    run.schedulers = [
        _scheduler(run, setup, index, in_view, copies, common, outside)
        for index in range(schedulers)
    ]
    run.layer.transactions = [state.decision.plan for state in run.schedulers]
    if any(state.refresh for state in run.schedulers):
        install_snapshots(run, setup.in_parts)
    for extension in extensions:
        extension.install(run, setup)
    return run


def dismantle(run: Run) -> None:
    """Hooks refer back to the run, which would keep its arrays until a garbage collection."""
    run.handlers, run.listeners, run.refresh = [], Listeners(), Hook()
    run.show, run.learned = Hook(), PairHook()
    run.layer.checks, run.layer.preemption, run.layer.other_room = [], Check(), Hook()
    run.retries.sleep, run.evictable, run.evictions = Hook(), PairHook(), None
    for state in run.schedulers:
        state.admit = state.pick = Hook()


def _scheduler(
    run: Run,
    setup: Setup,
    index: int,
    in_view: list[str],
    copies: Iterator[Cell],
    common: dict[Any, Any],
    outside: bool,
) -> SchedulerState:
    refresh, view = setup.scenario.schedulers.of(setup.names[index]).refresh, run.public
    if refresh:
        own = {
            name: np.zeros(setup.ledgers[name].shape, setup.ledgers[name].dtype) for name in in_view
        }
        setup, view = replace(setup, ledgers=setup.ledgers | own), next(copies)
    policies = setup.new_scheduler(index, view, run.board, common, policies=not outside)
    return SchedulerState(
        decision=policies.decision,
        policies=policies,
        outside=outside,
        learns_from=setup.learners.get(setup.names[index], 0),
        queue=Heap(room=64),
        deferred=Heap(room=1),
        spare_row=NONE,
        arrival=math.nan,
        held=np.zeros(len(setup.scale)),
        ledgers=setup.ledgers,
        refresh=refresh,
    )


def _progress(setup: Setup) -> Progress:
    count = len(setup.jobs.submit)
    counts = ("containers", "target", "unplaced", "promised", "held", "attempts", "holders")
    return Progress(
        status=np.full(count, OPEN, np.int8),
        ending=np.zeros(count, np.int8),
        fixed=np.zeros(count, np.bool_),
        outdated=np.zeros(count, np.bool_),
        shape=setup.jobs.shape.copy(),
        **{name: np.zeros(count, np.int64) for name in counts},
        **{name: np.full(count, np.nan) for name in ("started", "placed", "finish")},
    )


def _work(setup: Setup) -> Work:
    tasks, settings, durations = (
        setup.jobs.tasks,
        setup.scenario.jobs,
        setup.workload.task_durations,
    )
    count = len(tasks)
    probes = setup.scenario.commit.traits.probes  # where a container runs one task, and is released
    return Work(
        pull=settings.pulls and not probes,
        elastic=settings.elastic,
        release_each=settings.releases_each or probes,
        # Room that is never written to costs no memory.
        containers=Containers(room=int(tasks.sum())),
        blocks=Blocks(room=2 * count),
        rows=np.empty(tasks.max(initial=0), np.int64),
        duration=setup.workload.jobs["duration"],
        first_task=np.cumsum(tasks) - tasks,
        pool=tasks.copy(),
        first_block=np.full(count, NONE),
        end=np.full(count, -np.inf),
        idle=np.zeros(count),
        task_duration=np.empty(0) if durations is None else durations,
        **{name: np.zeros(count, np.int64) for name in ("given", "last_block", "holder_at")},
        shares=np.ones(count, np.int64),
    )


def _retries(setup: Setup) -> Retries:
    count = len(setup.jobs.submit)
    order = np.arange(count)
    if (keys := queue_keys(setup.scenario.pods.queue, setup.workload)) is not None:
        order[np.argsort(keys, kind="stable")] = np.arange(count)
    return Retries(
        omega=setup.scenario.jobs.retry == "omega",
        patience=setup.scenario.jobs.patience,
        **{name: np.zeros(count, np.bool_) for name in ("pending", "turned_back")},
        **{name: np.zeros(count) for name in ("delay", "ready", "rank", "fruitless")},
        random_failures=setup.scenario.failures.rate > 0,
        **{name: np.zeros(count, np.int64) for name in ("since_start", "hopeless", "stalled")},
        order=order,
    )
