"""Omega's shared state: decide on a snapshot, then commit. A partitioned cell runs the same way."""

from conflict_sched.compiled.kernels import hook
from conflict_sched.schedulers.decision import decide
from conflict_sched.simulation.attempt import await_decision, begin_attempt, submit
from conflict_sched.simulation.events import COMMIT, DECIDE, handle
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.state import Run


class Architecture(Extension):
    def install(self, run: Run, setup: Setup, index: int) -> None:
        handle(run, DECIDE, hook(_decide, run))
        handle(run, COMMIT, hook(submit, run))


def _decide(run: Run, scheduler: int) -> int:
    desk = run.desks[scheduler]
    desk.busy = begin_attempt(run, scheduler)
    if desk.busy:
        # A plan depends on the snapshot alone, so making it at once saves copying the cell.
        decide(desk.scheduler)
        await_decision(run, scheduler)
    return 0
