"""The cell's side of pods: it commits bookings, acts on refusals and releases what has ended."""

from typing import Any

import numpy as np

from conflict_sched.cluster.cell import touch
from conflict_sched.cluster.network.clustering import host_groups
from conflict_sched.commit.bookings.model import GROUPS, build_model, empty_ledgers, network_for
from conflict_sched.commit.bookings.plans import Embedding, NoRoom, decode
from conflict_sched.commit.bookings.room import BookingLayer
from conflict_sched.commit.layer import Transaction
from conflict_sched.compiled.kernels import python_hook
from conflict_sched.compiled.state import Ints
from conflict_sched.devices import array_module
from conflict_sched.result.record import Tables
from conflict_sched.schedulers.jobs import UNSCHEDULABLE
from conflict_sched.schedulers.placement.pods.admission import in_time
from conflict_sched.simulation.attempt import REFUSE, REJECT, SETTLED
from conflict_sched.simulation.events import set_timer
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.containers import finish_job
from conflict_sched.simulation.jobs.queue import enqueue_at
from conflict_sched.simulation.jobs.tasks import give_up
from conflict_sched.simulation.record.bookings import add_report
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Rules, Run


class Pods(Extension):
    judges_fit = True

    def __init__(self, draft: Draft) -> None:
        settings, machines = draft.scenario.pods, len(draft.machines)
        network = network_for(settings, draft.workload, machines)
        ledgers = empty_ledgers(draft.workload, network)
        if settings.clustering == "mcl":
            # Found once and handed out, since another machine's arithmetic might break a tie apart.
            xp = array_module(draft.scenario.ranking.device)
            ledgers[GROUPS] = host_groups(network, machines, settings.inflation, xp)
        self.ledgers = ledgers
        self._online = settings.admission == "online"
        self._runs_for = draft.workload.longest_tasks()
        self._booked: dict[int, Embedding] = {}
        self._rows: dict[int, tuple[Ints, Ints]] = {}

    def install(self, run: Run, setup: Setup, index: int) -> Rules:
        self._index = index
        self._model = build_model(
            setup.scenario.pods, setup.workload, run.cell.capacity, setup.scale, setup.ledgers
        )
        self._layer = BookingLayer(run.layer, self._model)
        return Rules(
            verdict=python_hook(lambda scheduler: self._verdict(run, scheduler)),
            timer=python_hook(lambda job: self._finish(run, job)),
        )

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        add_report(run, setup, self._model, self._booked, tables, summary)

    def _verdict(self, run: Run, scheduler: int) -> int:
        decision = run.desks[scheduler].scheduler.decision
        job, plan = decision.job, decision.plan
        answer = decode(plan.extra[: plan.extra_count], self._model.demands.of(job))
        if isinstance(answer, NoRoom):
            return self._turn_away(run, job, answer)
        # A plan that has queued for the commit layer, or raced, may arrive after its start.
        return self._admit(run, job, plan, answer._replace(start=max(answer.start, run.now)))

    def _turn_away(self, run: Run, job: int, answer: NoRoom) -> int:
        if answer.hopeless:
            give_up(run, job, UNSCHEDULABLE)
            return SETTLED
        retry = np.maximum(answer.retry, run.now)
        if np.isnan(retry) or retry + self._runs_for[job] > run.jobs.deadline[job]:
            return REJECT
        enqueue_at(run, job, retry)
        return SETTLED

    def _admit(self, run: Run, job: int, plan: Transaction, embedding: Embedding) -> int:
        request, progress, start = self._model.demands.of(job), run.progress, embedding.start
        if self._online and not in_time(request, start):
            return REJECT
        run.attempts.claims[plan.attempt] = pods = len(embedding.hosts)
        if (rows := self._layer.commit(plan, request, embedding)) is None:
            return REFUSE
        run.attempts.accepted[plan.attempt] = pods
        self._booked[job], self._rows[job] = embedding, rows
        progress.unplaced[job], progress.started[job], progress.placed[job] = 0, start, start
        run.work.idle[job] = pods * max(self._runs_for[job] - run.work.duration[job], 0)
        set_timer(run, self._index, start + self._runs_for[job], job)
        return SETTLED

    def _finish(self, run: Run, job: int) -> int:
        self._layer.release(*self._rows.pop(job))
        for host in self._booked[job].hosts:
            touch(run.cell, host)  # which tells quotas that a job without room may now have some
        finish_job(run, job)
        return 0
