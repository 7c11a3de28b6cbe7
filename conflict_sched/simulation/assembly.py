"""Builds a run from its setup."""

import math
from importlib import import_module
from typing import Any

import numpy as np

from conflict_sched.commit.layer import commit_layer
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook, hook
from conflict_sched.schedulers.jobs import OPEN, Progress
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.simulation.events import KINDS
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.snapshots import refresh_views
from conflict_sched.simulation.state import (
    NONE,
    Attempts,
    Blocks,
    Containers,
    Desk,
    Retries,
    Rules,
    Run,
    Work,
)


def cell_side(setup: Setup, families: list[Extension]) -> list[Extension]:
    """All extensions of a run: its architecture, any failures, and the policy families."""
    name = setup.scenario.commit.architecture
    module = "shared" if name == "partitioned" else name
    architecture = import_module(f"conflict_sched.simulation.architectures.{module}").Architecture()
    if not setup.scenario.failures.enabled:
        return [architecture, *families]
    from conflict_sched.simulation.failures import Failures

    return [architecture, Failures(), *families]


def assemble(setup: Setup, extensions: list[Extension], policies: bool = True) -> Run:
    """Without `policies` the schedulers run elsewhere, and the caller sets the DECIDE handler."""
    scenario, jobs, cell = setup.scenario, setup.jobs, setup.new_cell()
    commit, count = scenario.commit, len(jobs.submit)
    run = Run(
        now=float(jobs.submit[0]) if count else 0.0,
        jobs=jobs,
        progress=_progress(setup),
        board=setup.new_board(),
        cell=cell,
        layer=commit_layer(cell, commit.detect == "sequence", commit.accept == "all-or-nothing"),
        work=_work(setup),
        retries=_retries(setup, extensions),
        attempts=Attempts(room=2 * count, notes=np.empty((0, len(NOTES)))),
        schedulers=len(setup.names),
        events=Heap(),
        handlers=[Hook()] * KINDS,
        bare=setup.new_cell(),
        judge_fit=not any(extension.judges_fit for extension in extensions),
        # These two architectures show schedulers less than is free.
        public=setup.new_cell() if commit.architecture in ("offers", "apollo") else cell,
        service_time=commit.service_time,
        busy_until=-math.inf,
        layer_free=-math.inf,
    )
    common: dict[Any, Any] | None = {} if policies else None
    run.desks = [_desk(run, setup, index, common) for index in range(run.schedulers)]
    stale = any(desk.refresh for desk in run.desks)
    run.refresh = hook(refresh_views, run) if stale else Hook()
    run.next_refresh = -math.inf if stale else math.inf

    installed: list[Rules] = []
    for extension in extensions:
        rules = extension.install(run, setup, len(installed))
        installed += [rules] if rules else []
    run.rules, run.rule_count = installed, len(installed)
    run.paced = any(rules.pace.function for rules in installed)
    return run


def dismantle(run: Run) -> None:
    """Hooks refer back to the run, which would keep its arrays until a garbage collection."""
    run.handlers, run.rules, run.refresh = [], [], Hook()


def _desk(run: Run, setup: Setup, index: int, common: dict[Any, Any] | None) -> Desk:
    refresh = setup.scenario.schedulers.of(setup.names[index]).refresh
    view = setup.new_cell() if refresh else run.public
    return Desk(
        scheduler=setup.new_scheduler(index, view, run.board, common),
        queue=Heap(room=64),
        held=np.zeros(len(setup.scale)),
        refresh=refresh,
        # Schedulers refresh in turn, as independent ones would, and not all at once.
        next_refresh=run.now + refresh * (index + 1) / run.schedulers,
        view_time=run.now,
    )


def _progress(setup: Setup) -> Progress:
    count = len(setup.jobs.submit)
    counts = ("containers", "unplaced", "promised", "held", "attempts", "holders")
    return Progress(
        status=np.full(count, OPEN, np.int8),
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
    return Work(
        pull=settings.tasks == "pull",
        release_each=settings.release == "container",
        # Room that is never written to costs no memory.
        containers=Containers(room=int(tasks.sum())),
        blocks=Blocks(room=2 * count),
        rows=np.empty(tasks.max(initial=0), np.int64),
        duration=setup.workload.jobs["duration"],
        fixed=np.zeros(count, np.bool_),
        first_task=np.cumsum(tasks) - tasks,
        pool=tasks.copy(),
        first_block=np.full(count, NONE),
        end=np.full(count, -np.inf),
        idle=np.zeros(count),
        task_duration=np.empty(0) if durations is None else durations,
        **{name: np.zeros(count, np.int64) for name in ("dealt", "last_block", "holder_at")},
        hands=np.ones(count, np.int64),
    )


def _retries(setup: Setup, extensions: list[Extension]) -> Retries:
    count = len(setup.jobs.submit)
    order = np.arange(count)
    for extension in extensions:
        if extension.queue_keys is not None:
            order[np.argsort(extension.queue_keys, kind="stable")] = np.arange(count)
    return Retries(
        omega=setup.scenario.jobs.retry == "omega",
        patience=setup.scenario.jobs.patience,
        pending=np.zeros(count, np.bool_),
        delay=np.zeros(count),
        since_start=np.zeros(count, np.int64),
        hopeless=np.zeros(count, np.int64),
        order=order,
    )
