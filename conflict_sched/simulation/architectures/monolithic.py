"""One scheduler for all jobs. It places on the live cell as its decision ends."""

from conflict_sched.compiled.kernels import Hook, call, hook
from conflict_sched.compiled.state import State
from conflict_sched.schedulers.decision import choose_machines, choose_size
from conflict_sched.simulation.attempt import await_decision, begin_attempt, submit
from conflict_sched.simulation.events import COMMIT, DECIDE, handle
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Setup
from conflict_sched.simulation.state import Run


class _Monolith(State):
    run: Run
    submit: Hook


class Architecture(Extension):
    def install(self, run: Run, setup: Setup, index: int) -> None:
        handle(run, DECIDE, hook(_size, run))
        handle(run, COMMIT, hook(_place, _Monolith(run=run, submit=hook(submit, run))))


def _size(run: Run, scheduler: int) -> int:
    desk = run.desks[scheduler]
    desk.busy = begin_attempt(run, scheduler)
    if desk.busy:
        choose_size(desk.scheduler)
        await_decision(run, scheduler)
    return 0


def _place(monolith: _Monolith, scheduler: int) -> int:
    run = monolith.run
    desk = run.desks[scheduler]
    if not desk.submitted:
        decision = desk.scheduler.decision
        decision.now = run.attempts.snapshot[decision.plan.attempt] = run.now
        choose_machines(desk.scheduler)
    return call(monolith.submit, scheduler)
