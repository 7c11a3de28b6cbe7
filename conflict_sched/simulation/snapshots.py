"""Stale views: copies of the cell that are refreshed at fixed intervals, and by receipts."""

import math

from conflict_sched.cluster.cell import catch_up, copy_machine
from conflict_sched.commit.layer import note_shown
from conflict_sched.compiled.kernels import kernel, notify, notify_pair
from conflict_sched.compiled.state import Int32s
from conflict_sched.simulation.state import Run


def refresh_views(run: Run, _: int) -> int:
    """Runs before the first event at or after a refresh, when the cell is still as it was then."""
    run.next_refresh = math.inf
    for scheduler in range(len(run.schedulers)):
        state = run.schedulers[scheduler]
        if state.refresh > 0:
            if state.next_refresh <= run.now:
                missed = (run.now - state.next_refresh) // state.refresh
                state.view_time = state.next_refresh + missed * state.refresh
                state.next_refresh = state.view_time + state.refresh
                state.view_serial = run.layer.serial
                state.seen = catch_up(state.decision.cell, run.public, state.seen)
                notify(run.listeners.refreshed, scheduler)
            run.next_refresh = min(run.next_refresh, state.next_refresh)
    return 0


@kernel
def learn(run: Run, scheduler: int, machines: Int32s, count: int) -> None:
    """However old its view, a scheduler learns the state of the machines that it won or lost."""
    state = run.schedulers[scheduler]
    if state.refresh > 0:
        for claim in range(count):
            copy_machine(state.decision.cell, run.public, machines[claim])
            note_shown(run.layer, scheduler, machines[claim])
            notify_pair(run.listeners.shown, scheduler, machines[claim])
