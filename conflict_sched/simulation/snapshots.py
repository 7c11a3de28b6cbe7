"""Stale views: copies of the cell that are refreshed at fixed intervals."""

import math

from conflict_sched.cluster.cell import catch_up
from conflict_sched.compiled.kernels import call
from conflict_sched.simulation.state import Run


def refresh_views(run: Run, _: int) -> int:
    """Runs before the first event at or after a refresh, when the cell is still as it was then."""
    run.next_refresh = math.inf
    for scheduler in range(run.schedulers):
        desk = run.desks[scheduler]
        if desk.refresh > 0:
            if desk.next_refresh <= run.now:
                missed = (run.now - desk.next_refresh) // desk.refresh
                desk.view_time = desk.next_refresh + missed * desk.refresh
                desk.next_refresh = desk.view_time + desk.refresh
                desk.view_serial = run.layer.serial
                desk.seen = catch_up(desk.scheduler.decision.cell, run.public, desk.seen)
                for rules in range(run.rule_count):
                    call(run.rules[rules].refreshed, scheduler)
            run.next_refresh = min(run.next_refresh, desk.next_refresh)
    return 0
