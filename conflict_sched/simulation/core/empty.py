"""A run before its first event, as yet with no schedulers."""

import math
from typing import Any

import numpy as np

from conflict_sched.cluster.affinity import Affinity
from conflict_sched.cluster.requests import Requests
from conflict_sched.commit.claims import Claims, Grants
from conflict_sched.commit.layer import commit_layer
from conflict_sched.commit.transaction import Transaction, Victims
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook
from conflict_sched.compiled.random import below, stream
from conflict_sched.compiled.table import MAX_ROWS
from conflict_sched.schedulers.jobs import OPEN
from conflict_sched.schedulers.notes import NOTES
from conflict_sched.schedulers.order.keys import queue_keys
from conflict_sched.schedulers.preemption.rights import new_rights
from conflict_sched.simulation.core.events import KINDS
from conflict_sched.simulation.core.job_state import (
    NONE,
    Blocks,
    Losses,
    Progress,
    Resizing,
    Waiting,
    Work,
)
from conflict_sched.simulation.core.pace import Pace
from conflict_sched.simulation.core.ranks import Ranks
from conflict_sched.simulation.core.state import Attempts, DroppedAttempts, Run, Sleep
from conflict_sched.simulation.setup import Setup


def empty_run(setup: Setup) -> Run:
    commit, jobs, cell = setup.scenario.commit, setup.jobs, setup.new_cell()
    count, resources, most = len(jobs.submit), len(setup.scale), int(jobs.tasks.max(initial=1))
    rules = commit.detect == "sequence", commit.accept == "all-or-nothing"
    # Rows that are never written to cost no memory.
    progress, claims = _progress(setup), Claims(room=int(jobs.tasks.sum()))
    running = setup.new_running(claims, progress.shape)
    random = stream(setup.scenario.seed, "preemption")
    bare = setup.bare_cell()
    together = np.where(jobs.gang, jobs.tasks, 1)
    return Run(
        now=float(jobs.submit[0]) if count else 0.0,
        jobs=jobs,
        smallest=Requests(
            shape=jobs.smallest.copy(), together=together, constraint=jobs.constraint
        ),
        progress=progress,
        waiting=_waiting(setup),
        ranks=_ranks(setup),
        work=_work(setup),
        pace=Pace(affinity=Affinity(), startup=setup.scenario.jobs.startup),
        resizing=Resizing(
            **_zeros(count * setup.scenario.jobs.elastic, np.int64, "watched is_watched resizes"),
            **_zeros(count * setup.scenario.jobs.elastic, np.float64, "free time"),
        ),
        sleep=Sleep(),
        cell=cell,
        bare=bare,
        usable=setup.bare_cell() if setup.scenario.failures.enabled else bare,
        public=setup.new_cell() if commit.traits.hides_room else cell,
        layer=commit_layer(cell, len(setup.names), *rules),
        claims=claims,
        blocks=Blocks(room=2 * count, shape=np.empty((0, resources))),
        grants=Grants(room=1, shape=np.empty((0, resources))),
        gathered=np.empty(most, np.int64),
        redeeming=Transaction(
            machines=np.empty(most, np.int32),
            devices=np.zeros(most * (cell.device > 0)),
            shape=np.zeros(resources),
            victims=Victims(room=1),
        ),
        running=running,
        rights=new_rights(commit, jobs, cell, running),
        losses=Losses(),
        order=Heap(),
        first_candidate=below(random, len(cell.free)),
        random=random,
        board=setup.new_board(),
        attempts=Attempts(room=2 * count, notes=np.empty((0, len(NOTES)))),
        dropped=DroppedAttempts(beyond=MAX_ROWS),
        charge=np.zeros(count),
        events=Heap(),
        handlers=[Hook()] * len(KINDS),
        asked=NONE,
        answered=NONE,
        busy_until=-math.inf,
        next_refresh=math.inf,
        lag=commit.lag,
        last_called=NONE,
        service_time=commit.service_time,
        layer_free=-math.inf,
        places_late=commit.traits.places_late,
        on_offer=commit.traits.on_offer,
    )


def _zeros(count: int, kind: type, names: str) -> dict[str, Any]:
    return {name: np.zeros(count, kind) for name in names.split()}


def _progress(setup: Setup) -> Progress:
    count = len(setup.jobs.submit)
    return Progress(
        status=np.full(count, OPEN, np.int8),
        decider=setup.scheduler.copy(),
        shape=setup.jobs.shape.copy(),
        **_zeros(count, np.int8, "state ending"),
        **_zeros(count, np.bool_, "cleared fixed outdated"),
        **_zeros(count, np.int64, "containers target unplaced pending held widest attempts"),
        **_zeros(count, np.int64, "holders holder_at"),
        **{name: np.full(count, np.nan) for name in ("ready", "started", "placed", "ended")},
    )


def _work(setup: Setup) -> Work:
    tasks, settings = setup.jobs.tasks, setup.scenario.jobs
    count, durations = len(tasks), setup.workload.task_durations
    probes = setup.scenario.commit.traits.probes  # where a container runs one task, and is released
    return Work(
        pull=settings.pulls and not probes,
        elastic=settings.elastic,
        makes_do=settings.retry != "omega" and not probes,
        release_each=settings.releases_each or probes,
        duration=setup.workload.jobs["duration"],
        first_task=np.cumsum(tasks) - tasks,
        pool=tasks.copy(),
        shares=np.ones(count, np.int64),
        end=np.full(count, -np.inf),
        idle=np.zeros(count),
        task_duration=np.empty(0) if durations is None else durations,
        **_zeros(count, np.int64, "given first_block last_block"),
        **_zeros(count, np.bool_, "end_is_bound has_idle"),
    )


def _waiting(setup: Setup) -> Waiting:
    count = len(setup.jobs.submit)
    return Waiting(
        drops=setup.scenario.jobs.drop,
        omega=setup.scenario.jobs.retry == "omega",
        patience=setup.scenario.jobs.patience,
        retry_delay=setup.scenario.commit.retry_delay,
        random_failures=setup.scenario.failures.rate > 0,
        reason=np.full(count, NONE, np.int8),
        wakes=np.zeros(count, np.int8),
        **_zeros(count, np.float64, "delay ready stalled_at"),
        **_zeros(count, np.int64, "since_start hopeless stalled fruitless"),
    )


def _ranks(setup: Setup) -> Ranks:
    count = len(setup.jobs.submit)
    tie = np.arange(count)
    if (keys := queue_keys(setup.scenario.pods.queue, setup.workload)) is not None:
        tie[np.argsort(keys, kind="stable")] = np.arange(count)
    return Ranks(tier=np.zeros(count, np.int64), rank=np.zeros(count), tie=tie)
