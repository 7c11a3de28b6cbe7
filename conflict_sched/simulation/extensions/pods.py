"""Jobs of pods are gangs whose room is booked in calendars, and may start later."""

from typing import Any

from conflict_sched.cluster.fit import DOWN
from conflict_sched.cluster.network.clustering import host_groups
from conflict_sched.commit.bookings import model
from conflict_sched.commit.bookings.room import BookedRoom
from conflict_sched.compiled.kernels import entry, python_hook
from conflict_sched.devices import array_module
from conflict_sched.result.record import Tables
from conflict_sched.scenario.policies import built_in
from conflict_sched.simulation.events import REDEEM, handle, schedule
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.jobs.tasks import start_containers
from conflict_sched.simulation.record.bookings import Booking, add_report
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Run, listen


def extend(draft: Draft) -> Extension | None:
    return Pods(draft) if draft.books else None


class Pods(Extension):
    in_view = (model.HOSTS, model.EDGES)

    def __init__(self, draft: Draft) -> None:
        settings, machines = draft.scenario.pods, len(draft.machines)
        network = model.network_for(settings, draft.workload, machines)
        ledgers = model.empty_ledgers(draft.workload, network)
        if settings.clustering == "mcl":
            # Found once and handed out, since another machine's arithmetic might break a tie apart.
            xp = array_module(draft.scenario.ranking.device)
            ledgers[model.GROUPS] = host_groups(network, machines, settings.inflation, xp)
        self.ledgers = ledgers
        self._bookings: list[Booking] = []

    def install(self, run: Run, setup: Setup) -> None:
        settings, workload = setup.scenario.pods, setup.workload
        self._run, online = run, settings.admission == "online"
        self.model = model.build_model(
            settings, workload, run.cell.capacity, setup.scale, setup.ledgers
        )
        self._room = BookedRoom(run.layer, self.model, online, workload.longest_tasks())
        run.layer.books, run.layer.other_room = True, python_hook(self._book)
        handle(run, REDEEM, python_hook(self._start))
        listen(run, committed=python_hook(self._booked), emptied=python_hook(self._release))
        if any(state.refresh for state in run.schedulers):
            listen(run, refreshed=python_hook(self._refresh), concluded=python_hook(self._show))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        started = [booking for booking in self._bookings if booking.row is not None]
        add_report(run, setup, self.model, started, tables, summary)
        sizings = (built_in("sizing", setup.scenario.schedulers.of(n).sizing) for n in setup.names)
        if any(one and one.plays_game for one in sizings):  # but pods are never sized
            summary["predicted_conflicts"] = None

    def _book(self, scheduler: int) -> int:
        self._room.take(self._run.layer.transactions[scheduler])
        return 0

    def _booked(self, scheduler: int) -> int:
        run, plan = self._run, self._run.layer.transactions[scheduler]
        booking = Booking(plan.job, plan.booking)
        if run.layer.receipt.started:
            booking.row = run.work.containers.count - plan.count
        else:
            schedule(run, plan.booking.start, REDEEM, scheduler, plan.job, len(self._bookings))
        self._bookings.append(booking)
        return 0

    def _start(self, number: int) -> int:
        run, booking = self._run, self._bookings[number]
        job, hosts = booking.job, booking.embedding.hosts.astype("int32")
        promise(run, job, -len(hosts))
        if (run.cell.free[hosts, 0] == DOWN).any():
            self._room.release(job)
            requeue(run, job, 0.0)
        else:
            booking.row = run.work.containers.count
            entry(start_containers)(run, job, hosts, len(hosts))
        return 0

    def _release(self, job: int) -> int:
        self._room.release(job)
        return 0

    def _refresh(self, scheduler: int) -> int:
        view = self.model.seen_in(self._run.schedulers[scheduler].ledgers)
        view.hosts.copy_from(self.model.hosts)
        view.edges.copy_from(self.model.edges)
        return 0

    def _show(self, scheduler: int) -> int:
        state = self._run.schedulers[scheduler]
        if state.refresh and self._run.layer.receipt.claims:
            self._room.show(state.decision.plan, self.model.seen_in(state.ledgers))
        return 0
