"""Sets up Sparrow, Hawk or Eagle. A transaction is the sending of a job's probes."""

import math
from typing import Any

import numpy as np

from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import call, hook
from conflict_sched.compiled.random import stream
from conflict_sched.compiled.state import Floats
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.events import ALLOCATE, REDEEM, REPLY, REVIEW, handle
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import wanted
from conflict_sched.simulation.core.notices import (
    ARRIVED,
    STOPPED,
    SWITCHED,
    in_python,
    observe,
    use_room,
)
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.rooms.machine_queue import empty_machine_queues
from conflict_sched.simulation.rooms.probes import eagle, hawk, machines, sparrow
from conflict_sched.simulation.rooms.probes.least_work import install_least_work
from conflict_sched.simulation.rooms.probes.long_jobs import long_jobs_rule
from conflict_sched.simulation.rooms.probes.state import (
    BINDINGS,
    COUNTS,
    LATE,
    LongTasks,
    LongWork,
    Probes,
    Sampler,
    is_long,
)
from conflict_sched.simulation.setup import Draft, Setup

# Reviewing the cutoff whenever the jobs have grown by a tenth keeps its cost linear in them.
_REVIEW_GROWTH = 1.1


def extend(draft: Draft) -> Extension:
    return _Probing(draft)


class _Probing(Extension):
    def __init__(self, draft: Draft) -> None:
        reserved, count = draft.scenario.probes.reserved, len(draft.machines)
        self._has_long = (
            draft.scenario.commit.architecture != "sparrow" and len(draft.scheduler) > 0
        )
        self._next_review = 1
        if self._has_long and reserved is not None and reserved >= count:
            raise InputError(
                f"probes.reserved is {reserved:,}, which leaves none of the {count:,} "
                "machines for long jobs."
            )

    def install(self, run: Run, setup: Setup) -> None:
        self._probes = probes = self._empty(run, setup)
        name = setup.scenario.commit.architecture
        use_room(run, hook(_send, probes), (STOPPED, SWITCHED), hook(machines.hear, probes))
        handle(run, REDEEM, hook(machines.land, probes))
        handle(run, REPLY, hook(machines.replied, probes))
        handle(run, ALLOCATE, hook(machines.serve_changed, probes))
        if probes.binding == LATE:  # a slot is held from its request for a task until the reply
            run.pace.varies, run.pace.round_trip = True, 2 * probes.delay
        else:
            handle(run, REVIEW, hook(sparrow.read_loads, probes))
        if name == "eagle":
            probes.send_short = hook(eagle.send_short, eagle.Eagle(probes=probes))
            install_least_work(probes)
        else:
            probes.send_short = hook(sparrow.send, probes)
        if name != "sparrow":
            centre = hawk.Centre(probes=probes, work=np.zeros(probes.length.size))
            probes.send_long = hook(hawk.send_long, centre)
        if name == "hawk":
            searched = np.full(probes.length.size, NONE)
            probes.idle = hook(hawk.steal, hawk.Stealing(probes=probes, searched=searched))
        if self._has_long and "estimate" in setup.published:
            observe(run, [ARRIVED], in_python({ARRIVED: lambda _: self._review(run, setup)}))
        elif self._has_long:
            probes.cutoff, probes.reserved = long_jobs_rule(setup, len(run.jobs.submit))

    def _review(self, run: Run, setup: Setup) -> int:
        """A predictor's estimates are not known in advance, so the rule follows those so far."""
        if run.arrived >= self._next_review:
            self._probes.cutoff, self._probes.reserved = long_jobs_rule(setup, run.arrived)
            self._next_review = math.ceil(_REVIEW_GROWTH * run.arrived)
        return 0

    def _empty(self, run: Run, setup: Setup) -> Probes:
        settings, name = setup.scenario.probes, setup.scenario.commit.architecture
        jobs, count = len(run.jobs.submit), len(setup.machines)
        sampler = Sampler(
            random=stream(setup.scenario.seed, "probes"),
            replacement=name != "sparrow" if settings.replacement is None else settings.replacement,
            drawn=np.zeros(count),
            listed=np.zeros(count),
        )
        zeros = ("length", "freed", "long_tasks", "long_running", "long_queued", "map")
        return Probes(
            run=run,
            queues=empty_machine_queues(run),
            sampler=sampler,
            heap=Heap(),
            ratio=settings.ratio,
            minimum=settings.minimum,
            delay=settings.delay,
            binding=BINDINGS.index(settings.binding),
            cutoff=math.inf,
            sticky=name == "eagle",
            smallest=run.jobs.smallest[:, 0].min(initial=2**62),
            room=run.cell.free[:1].copy(),
            counts=np.zeros((jobs, len(COUNTS))),
            long=np.zeros(jobs),
            awaiting=np.zeros_like(run.cell.free),
            period=np.full(count, NONE),
            periods=LongWork(),
            running=LongTasks(),
            **{name: np.zeros(count) for name in zeros},
        )

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        if self._probes.binding == LATE:
            idle = run.work.idle + _awaiting_replies(run, self._probes.delay)
            tables["jobs"] = tables["jobs"].assign(idle_time=idle)
        counts = self._probes.counts[tables["jobs"]["measured"].to_numpy()].sum(axis=0)
        summary.update(zip(COUNTS, counts.tolist(), strict=True))
        if self._has_long:
            cutoff = self._probes.cutoff  # infinite if no job came that could run
            summary["long_job_cutoff"] = cutoff if math.isfinite(cutoff) else None
            summary["reserved_machines"] = self._probes.reserved


def _send(probes: Probes, scheduler: int) -> int:
    """In place of room at commit, each task is seen to by probes."""
    run, receipt = probes.run, probes.run.layer.receipt
    job = run.layer.transactions[scheduler].job
    tasks = wanted(run, job) if run.progress.fixed[job] else run.jobs.tasks[job]
    if not run.progress.fixed[job]:
        probes.long[job] = run.jobs.estimate[job] > probes.cutoff
    if tasks > 0:
        sender = probes.send_long if is_long(probes, job) else probes.send_short
        receipt.claims = receipt.accepted = call(sender, job, tasks)
    return 0


def _awaiting_replies(run: Run, delay: float) -> Floats:
    """The seconds of each job's round trips. A machine that fails cuts one short."""
    blocks, end = run.blocks.columns(), run.claims.columns()["end"]
    seconds = np.minimum(end[blocks["first"]] - blocks["start"], 2 * delay)
    return np.bincount(blocks["job"], seconds, len(run.jobs.submit)).astype(float)
