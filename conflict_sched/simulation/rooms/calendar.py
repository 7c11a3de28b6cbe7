"""Jobs of pods are gangs whose room is booked in calendars, and may start later."""

from collections.abc import Callable
from typing import Any

from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.network.clustering import host_groups
from conflict_sched.commit.bookings import model
from conflict_sched.commit.bookings.room import BookedRoom
from conflict_sched.commit.claims import LAPSED, RESERVED
from conflict_sched.compiled.kernels import entry, python_hook
from conflict_sched.devices import array_module
from conflict_sched.result.record import Tables
from conflict_sched.scenario.policies import built_in
from conflict_sched.simulation.core.claims import add_pending, lapse, note_grants
from conflict_sched.simulation.core.events import REDEEM, handle, schedule
from conflict_sched.simulation.core.notices import (
    CONCLUDED,
    EMPTIED,
    REFRESHED,
    in_python,
    use_room,
)
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.tasks import start
from conflict_sched.simulation.core.waiting import requeue
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.record.bookings import Booking, add_report
from conflict_sched.simulation.setup import Draft, Setup


def extend(draft: Draft) -> Extension | None:
    return Pods(draft) if draft.books else None


class Pods(Extension):
    in_view = (model.HOSTS, model.EDGES)

    def __init__(self, draft: Draft) -> None:
        settings, machines = draft.scenario.pods, len(draft.machines)
        network = model.network_for(settings, draft.workload, machines)
        published = model.empty_calendars(draft.workload, network)
        if settings.clustering == "mcl":
            # Found once and handed out, since another machine's arithmetic might break a tie apart.
            xp = array_module(draft.scenario.ranking.device)
            published[model.GROUPS] = host_groups(network, machines, settings.inflation, xp)
        self.published = published
        self._bookings: list[Booking] = []

    def install(self, run: Run, setup: Setup) -> None:
        settings, workload = setup.scenario.pods, setup.workload
        self._run, online = run, settings.admission == "online"
        self.model = model.build_model(
            setup.scenario, workload, run.cell.capacity, setup.scale, setup.published
        )
        runs_for = run.pace.startup + workload.longest_tasks()
        self._room = BookedRoom(run.layer, self.model, online, runs_for)
        heard: dict[int, Callable[[int], int]] = {EMPTIED: self._release}
        if any(state.refresh for state in run.schedulers):
            heard |= {REFRESHED: self._refresh, CONCLUDED: self._show}
        run.layer.books = run.claims.detailed = True
        use_room(run, python_hook(self._book), heard, in_python(heard))
        handle(run, REDEEM, python_hook(self._start))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        started = [booking for booking in self._bookings if run.claims.state[booking.row] != LAPSED]
        add_report(run, setup, self.model, started, tables, summary)
        sizings = (built_in("sizing", setup.scenario.schedulers.of(n).sizing) for n in setup.names)
        if any(one and one.plays_game for one in sizings):  # but pods are never sized
            summary["predicted_conflicts"] = None

    def _book(self, scheduler: int) -> int:
        run, plan = self._run, self._run.layer.transactions[scheduler]
        self._room.take(plan)
        receipt = run.layer.receipt
        if receipt.accepted:
            # Either way, the next rows of the claims are this booking's.
            self._bookings.append(Booking(plan.job, plan.booking, run.claims.count))
            note_grants(run, plan.booking.grants)
        if receipt.accepted and not receipt.started:
            for host in plan.booking.hosts:
                entry(add_pending)(run, plan.job, host, RESERVED, 1)
            schedule(run, plan.booking.start, REDEEM, scheduler, plan.job, len(self._bookings) - 1)
        return 0

    def _start(self, number: int) -> int:
        run, booking = self._run, self._bookings[number]
        job, hosts = booking.job, booking.embedding.hosts
        if (run.cell.free[hosts, 0] == DOWN).any():
            for claim in range(booking.row, booking.row + len(hosts)):
                entry(lapse)(run, claim)
            self._room.release(job)
            entry(requeue)(run, job, 0.0)
        else:
            entry(start)(run, job, booking.row, len(hosts))
        return 0

    def _release(self, job: int) -> int:
        self._room.release(job)
        return 0

    def _refresh(self, scheduler: int) -> int:
        view = self.model.seen_in(self._run.schedulers[scheduler].published)
        view.hosts.copy_from(self.model.hosts)
        view.edges.copy_from(self.model.edges)
        return 0

    def _show(self, scheduler: int) -> int:
        state = self._run.schedulers[scheduler]
        if state.refresh and self._run.layer.receipt.claims:
            self._room.show(state.decision.plan, self.model.seen_in(state.published))
        return 0
