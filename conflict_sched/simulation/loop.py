"""The event loop."""

import math

from conflict_sched.compiled.heap import earlier, pop
from conflict_sched.compiled.kernels import call, entry, inline
from conflict_sched.progress import progress
from conflict_sched.schedulers.jobs import OPEN, UNSCHEDULABLE
from conflict_sched.simulation.events import ENQUEUE, KIND_SHIFT, TIMER, WORK_END, job_of, timer_of
from conflict_sched.simulation.jobs.containers import close_job
from conflict_sched.simulation.jobs.queue import arrive, enqueue
from conflict_sched.simulation.jobs.tasks import end_work
from conflict_sched.simulation.state import Run

# Between so many events Python gets a turn, to show progress and to notice Ctrl-C.
_EVENTS = 20_000


def run_to_end(run: Run) -> None:
    step = entry(advance)
    with progress("Simulating", len(run.jobs.submit)) as report:
        while step(run, math.inf, _EVENTS) < math.inf:
            report(run.closed)
    close_the_rest(run)


def close_the_rest(run: Run) -> None:
    """With no events left, nothing can change for the jobs still waiting."""
    for job in (run.progress.status == OPEN).nonzero()[0]:
        close_job(run, int(job), UNSCHEDULABLE)


def advance(run: Run, until: float, most: int) -> float:
    """Handle at most so many events, up to a time. Returns the next one's time, or infinity."""
    events, submit = run.events, run.jobs.submit
    while run.arrived < submit.size or events.count > run.machine_events:
        arrival = run.arrived < submit.size and (
            events.count == 0
            or earlier(submit[run.arrived], ENQUEUE << KIND_SHIFT, events.time[0], events.key[0])
        )
        time = submit[run.arrived] if arrival else events.time[0]
        if time > until or most == 0:
            return time
        most -= 1
        run.now = time
        if time >= run.next_refresh:
            call(run.refresh, 0)
        if arrival:
            arrive(run)
        else:
            _handle(run, events.key[0], pop(events))
    return math.inf


@inline
def _handle(run: Run, key: int, value: int) -> None:
    kind = key >> KIND_SHIFT
    if kind == WORK_END:
        end_work(run, job_of(key), value)
    elif kind == ENQUEUE:
        enqueue(run, job_of(key))
    elif kind == TIMER:
        run.timers -= 1
        rules, value = timer_of(run, value)
        call(rules.timer, value)
    else:
        call(run.handlers[kind], value)
