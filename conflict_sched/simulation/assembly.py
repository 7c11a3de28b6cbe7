"""Chooses a scenario's extensions, and builds its run."""

import math
from collections.abc import Iterator
from dataclasses import replace
from importlib import import_module
from itertools import cycle
from typing import Any

import numpy as np

from conflict_sched.cluster.cell import Cell
from conflict_sched.commit.layer import Check
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook, PairHook, hook
from conflict_sched.scenario.combinations import check_workload
from conflict_sched.scenario.loading import Scenario
from conflict_sched.scenario.policies import built_in
from conflict_sched.scenario.tables.schedulers import BLOCKING
from conflict_sched.simulation import failures, gpu_models, quotas, shapes, stand_ins
from conflict_sched.simulation.core.elastic import look_over
from conflict_sched.simulation.core.empty import empty_run
from conflict_sched.simulation.core.events import RESIZE, handle
from conflict_sched.simulation.core.eviction import allow_losses
from conflict_sched.simulation.core.expiry import install_expiry
from conflict_sched.simulation.core.flights import install_flights
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.neighbours import install_tallies
from conflict_sched.simulation.core.notices import use_room
from conflict_sched.simulation.core.parts import install_parts
from conflict_sched.simulation.core.preemption import install_evictions
from conflict_sched.simulation.core.ranks import JobHeap
from conflict_sched.simulation.core.snapshots import copies_for, install_snapshots
from conflict_sched.simulation.core.stages import install_stages
from conflict_sched.simulation.core.state import Discipline, Listener, Run, SchedulerState, Sleep
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.observers import (
    container_counts,
    estimates,
    lanes,
    outcomes,
    paths,
    price,
    trends,
)
from conflict_sched.simulation.queues import disciplines
from conflict_sched.simulation.rooms import calendar
from conflict_sched.simulation.rooms.now import take_now
from conflict_sched.simulation.setup import Draft, Setup, check_views, complete, make_draft
from conflict_sched.workload.model.workload import Workload


def _architecture(draft: Draft) -> Extension | None:
    module = draft.scenario.commit.traits.module
    return import_module(f"{__package__}.rooms.{module}").extend(draft) if module else None


#: Each returns an extension if the run needs one. Their additions to the result come in this
#: order, and the queues come after all that can change how long a task takes.
_EXTENSIONS = (
    trends.extend,
    lanes.extend,
    _architecture,
    failures.extend,
    container_counts.extend,
    gpu_models.extend,
    shapes.extend,
    stand_ins.extend,
    disciplines.extend,
    estimates.extend,
    paths.extend,
    quotas.extend,
    calendar.extend,
    price.extend,
    outcomes.extend,
)


def set_up(
    scenario: Scenario, workload: Workload, pooled: bool = False
) -> tuple[Setup, list[Extension]]:
    draft = make_draft(scenario, workload, pooled)
    check_workload(draft.scenario, workload, draft.names)
    check_views(draft)
    extensions = [one for extend in _EXTENSIONS if (one := extend(draft)) is not None]
    resources = {name: pair for one in extensions for name, pair in one.resources.items()}
    published = {name: array for one in extensions for name, array in one.published.items()}
    return complete(draft, resources, published), extensions


def assemble(setup: Setup, extensions: list[Extension], outside: bool) -> Run:
    """With `outside` the schedulers' policies run elsewhere."""
    run = empty_run(setup)
    in_view = [name for extension in extensions for name in extension.in_view]
    common: dict[Any, Any] = {}
    copies = cycle(setup.new_cell() for _ in range(copies_for(len(setup.machines))))
    left, right = (np.empty(len(setup.shape), np.int32) for _ in "lr")
    run.schedulers = [
        _scheduler(
            run,
            setup,
            index,
            JobHeap(ranks=run.ranks, top=NONE, left=left, right=right),
            in_view,
            copies,
            common,
            outside,
        )
        for index in range(len(setup.names))
    ]
    run.decisions = [state.decision for state in run.schedulers]
    run.layer.transactions = [decision.plan for decision in run.decisions]
    if not all(state.waits for state in run.schedulers):
        landing = setup.new_scheduler(0, run.cell, run.board, run.running, common, False)
        install_flights(run, landing.decision)
    if run.cell.neighbours.kind.size:
        install_tallies(run)
    if not (setup.scenario.commit.traits.module or setup.books):
        use_room(run, hook(take_now, run.layer))
    if any(state.refresh for state in run.schedulers):
        install_snapshots(run, setup.in_parts)
    if setup.can_lose:
        allow_losses(run)
    if setup.scenario.commit.preempt != "none":
        install_evictions(run)
        run.running.is_logged = outside
    if setup.places_by_running:
        run.claims.detailed, run.running.is_logged = True, outside
    if setup.scenario.jobs.elastic:
        handle(run, RESIZE, hook(look_over, run))
    if "part_of" in setup.workload.jobs:
        install_parts(run, setup.workload.jobs["part_of"].to_numpy())
    if "expires" in setup.workload.jobs:
        install_expiry(run, setup.workload.jobs["expires"].to_numpy(float, copy=True))
    for extension in extensions:
        extension.install(run, setup)
    # Last, so that every observer has heard of a parent's end before its children are queued.
    if (graph := setup.workload.graph) is not None and graph.parents.size:
        install_stages(run, graph)
    return run


def dismantle(run: Run) -> None:
    """Hooks refer back to the run, which would keep its arrays until a garbage collection."""
    run.handlers, run.observers, run.room, run.sleep = [], [], Listener(), Sleep()
    run.refresh, run.show, run.learned = Hook(), Hook(), PairHook()
    run.stays_blocked, run.send, run.show_own = Hook(), Hook(), Hook()
    run.layer.checks, run.layer.preemption, run.layer.room = [], Check(), Hook()
    for state in run.schedulers:
        state.discipline = Discipline()


def _scheduler(
    run: Run,
    setup: Setup,
    index: int,
    queue: JobHeap,
    in_view: list[str],
    copies: Iterator[Cell],
    common: dict[Any, Any],
    outside: bool,
) -> SchedulerState:
    settings, snapshot = setup.scenario.schedulers.of(setup.names[index]), run.public
    if settings.refresh:
        own = {
            name: np.zeros(setup.published[name].shape, setup.published[name].dtype)
            for name in in_view
        }
        setup, snapshot = replace(setup, published=setup.published | own), next(copies)
    # A line promises an order, and a booking a start, which a transaction in flight could break.
    waits = not setup.scenario.commit.lag or settings.queue in BLOCKING or setup.books
    view = snapshot if waits else setup.new_cell()
    shown = setup.new_cell() if settings.queue in ("easy", "backfill") else view
    policies = setup.new_scheduler(index, shown, run.board, run.running, common, not outside)
    sizing, is_sized = built_in("sizing", settings.sizing), not setup.scenario.commit.traits.probes
    return SchedulerState(
        decision=policies.decision,
        policies=policies,
        outside=outside,
        learns_from=setup.learners.get(setup.names[index], 0),
        chooses_cpu=is_sized and (sizing is None or sizing.plays_game),
        moulds=settings.placement == "moldable",
        queue=queue,
        over_quota=Heap(room=1),
        spare_row=NONE,
        arrival=math.nan,
        held=np.zeros(len(setup.scale)),
        published=setup.published,
        waits=waits,
        snapshot=snapshot,
        view=view,
        refresh=settings.refresh,
    )
