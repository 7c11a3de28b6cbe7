"""Sets up Sparrow, Hawk or Eagle. A transaction is the sending of a job's probes."""

import math
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import call, hook
from conflict_sched.compiled.random import stream
from conflict_sched.compiled.state import Floats
from conflict_sched.errors import InputError
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.events import ALLOCATE, REDEEM, REPLY, REVIEW, handle
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.jobs import wanted
from conflict_sched.simulation.core.notices import STOPPED, SWITCHED, use_room
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.rooms.machine_queue import empty_machine_queues
from conflict_sched.simulation.rooms.probes import eagle, hawk, machines, sparrow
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


def extend(draft: Draft) -> Extension:
    return _Probing(draft)


def _long_jobs_rule(draft: Draft) -> tuple[float, int]:
    """The cutoff and the reserved machines. Both papers set them from the trace, as defaults do."""
    settings, jobs, count = draft.scenario.probes, draft.workload.jobs, len(draft.machines)
    if draft.scenario.commit.architecture == "sparrow" or jobs.empty:
        return math.inf, 0
    estimates = jobs.get("estimate", jobs["duration"])
    cutoff = _cutoff(estimates) if settings.cutoff is None else settings.cutoff
    if settings.reserved is None:
        work = estimates * jobs["tasks"] * jobs[draft.workload.resources[0]]
        share = work[estimates <= cutoff].sum() / (work.sum() or 1)
        # With no long job there is nothing to keep short ones clear of.
        reserved = min(round(share * count), count - 1) if (estimates > cutoff).any() else 0
        return float(cutoff), reserved
    if settings.reserved >= count:
        raise InputError(
            f"probes.reserved is {settings.reserved:,}, which leaves none of the {count:,} "
            "machines for long jobs."
        )
    return float(cutoff), settings.reserved


def _cutoff(estimates: pd.Series) -> float:
    """The longest tenth are long. If the longest estimates tie, all of those are."""
    cutoff, shorter = estimates.quantile(0.9), estimates[estimates < estimates.max()]
    return shorter.max() if cutoff >= estimates.max() and len(shorter) else cutoff


class _Probing(Extension):
    def __init__(self, draft: Draft) -> None:
        self._cutoff, self._reserved = _long_jobs_rule(draft)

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
            state = eagle.Eagle(
                probes=probes,
                overtaken=eagle.Overtaken(),
                yields=eagle.Yields(),
                unheard=np.zeros(len(run.jobs.submit)),
            )
            probes.send_short, probes.choose = (
                hook(eagle.send_short, state),
                hook(eagle.choose, state),
            )
            probes.served = hook(eagle.note_served, state)
        else:
            probes.send_short = hook(sparrow.send, probes)
        if name != "sparrow":
            centre = hawk.Centre(probes=probes, work=np.zeros(probes.length.size))
            probes.send_long = hook(hawk.send_long, centre)
        if name == "hawk":
            probes.idle = hook(hawk.steal, probes)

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
            minimum=settings.minimum or (20 if name == "eagle" else 2),
            delay=settings.delay,
            binding=BINDINGS.index(settings.binding),
            cutoff=self._cutoff,
            reserved=self._reserved,
            sticky=name == "eagle",
            smallest=run.jobs.smallest[:, 0].min(initial=2**62),
            needed=np.zeros_like(run.cell.total),
            counts=np.zeros((jobs, len(COUNTS))),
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
        if setup.scenario.commit.architecture != "sparrow" and len(run.jobs.submit):
            summary["long_job_cutoff"], summary["reserved_machines"] = self._cutoff, self._reserved


def _send(probes: Probes, scheduler: int) -> int:
    """In place of room at commit, each task is seen to by probes."""
    run, receipt = probes.run, probes.run.layer.receipt
    job = run.layer.transactions[scheduler].job
    tasks = wanted(run, job) if run.progress.fixed[job] else run.jobs.tasks[job]
    if tasks > 0:
        sender = probes.send_long if is_long(probes, job) else probes.send_short
        receipt.claims = receipt.accepted = call(sender, job, tasks)
    return 0


def _awaiting_replies(run: Run, delay: float) -> Floats:
    """The seconds of each job's round trips. A machine that fails cuts one short."""
    blocks, end = run.blocks.columns(), run.claims.columns()["end"]
    seconds = np.minimum(end[blocks["first"]] - blocks["start"], 2 * delay)
    return np.bincount(blocks["job"], seconds, len(run.jobs.submit)).astype(float)
