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
    state = run.schedulers[scheduler]
    state.busy = state.queue.count + state.kept > 0 and not run.on_offer
    if state.busy:
        schedule(run, run.now, DECIDE, scheduler, 0, scheduler)
