"""Those who wait for room are given their turn when some is freed. Each has an event for that."""

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.scenario.tables.simulation import FIRST_DELAY
from conflict_sched.simulation.core.events import DECIDE, RESIZE, WAKE, schedule
from conflict_sched.simulation.core.state import Run


@inline
def mark_freed(run: Run, machine: int) -> None:
    """Have sleepers look at a machine."""
    sleep = run.sleep
    if sleep.count > 0 and not sleep.is_freed[machine]:
        sleep.is_freed[machine], sleep.freed[sleep.changes] = True, machine
        sleep.changes += 1
        wake_soon(run)


@inline
def wake_soon(run: Run) -> None:
    if not run.sleep.is_due:
        run.sleep.is_due = True
        schedule(run, run.now, WAKE, 0, 0, 0)


@inline
def resize_soon(run: Run) -> None:
    if run.resizing.count > 0 and not run.resizing.due:
        run.resizing.due = True
        schedule(run, run.now + FIRST_DELAY, RESIZE, 0, 0, 0)


@inline
def backfill_soon(run: Run) -> None:
    for scheduler in run.backfilling:
        if not run.schedulers[scheduler].busy:
            next_decision(run, scheduler)


@kernel
def next_decision(run: Run, scheduler: int) -> None:
    """The scheduler is free to go on, unless it must wait for an offer."""
    state, keeper = run.schedulers[scheduler], run.schedulers[keeper_of(run, scheduler)]
    state.busy = keeper.queue.count + keeper.kept > 0 and not run.on_offer
    if state.busy:
        schedule(run, run.now, DECIDE, scheduler, 0, scheduler)


@inline
def keeper_of(run: Run, scheduler: int) -> int:
    """The scheduler whose queue this one takes its jobs from."""
    return scheduler if run.board.sharers == 1 else 0


@inline
def call_idle(run: Run, keeper: int) -> None:
    """A job has joined a queue. Of those who share one, the next in turn that is idle takes it."""
    sharers = run.board.sharers
    for step in range(1, sharers + 1):
        scheduler = keeper if sharers == 1 else (run.last_called + step) % sharers
        if not run.schedulers[scheduler].busy:
            run.last_called = scheduler
            next_decision(run, scheduler)
            return
