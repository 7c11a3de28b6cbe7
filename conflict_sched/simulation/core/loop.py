"""The event loop."""

import math

from conflict_sched.compiled.heap import earlier, pop
from conflict_sched.compiled.kernels import call, inline
from conflict_sched.schedulers.deciding import decide
from conflict_sched.simulation.core.attempt import begin_attempt, end_attempt, submit, take_answer
from conflict_sched.simulation.core.events import (
    COMMIT,
    DECIDE,
    ENQUEUE,
    KIND_SHIFT,
    WORK_END,
    job_of,
)
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.queue import arrive, enqueue
from conflict_sched.simulation.core.state import Run, SchedulerState
from conflict_sched.simulation.core.tasks import end_work

#: The key of an arrival, which comes just before every job that is queued again at its instant.
_ARRIVAL = (ENQUEUE << KIND_SHIFT) - 1


def advance(run: Run, until: float, most: int) -> float:
    """Handle at most so many events, up to a time. Returns the next one's time, or infinity.

    It stops early at a question for a scheduler outside, and leaves that in `run.asked`.
    """
    events, arrivals = run.events, run.jobs.submit
    while _take_answers(run):
        more = run.arrived < arrivals.size
        awaits_machine = run.sleep.count > 0 and run.returns > 0
        # A real container has no event for its end, and its machine may fail before that.
        awaits_machine |= run.progress.holding > 0 and run.machine_events > 0
        if not (more or awaits_machine) and events.count <= run.machine_events:
            return math.inf
        arrival = more and (
            events.count == 0
            or earlier(arrivals[run.arrived], _ARRIVAL, events.time[0], events.key[0])
        )
        time = arrivals[run.arrived] if arrival else events.time[0]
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
    return run.now


@inline
def _take_answers(run: Run) -> bool:
    """Returns False while a question is left for a scheduler outside."""
    while run.answered != NONE or run.asked != NONE:
        if run.answered != NONE:
            scheduler, run.answered = run.answered, NONE
        elif _is_for_outside(run.schedulers[run.asked]):
            return False
        else:
            scheduler, run.asked = run.asked, NONE
            # A plan depends on the snapshot alone, so making it at once saves copying the cell.
            decide(run.schedulers[scheduler].policies)
        if take_answer(run, scheduler):
            end_attempt(run, scheduler)
    return True


@inline
def _is_for_outside(state: SchedulerState) -> bool:
    decision = state.decision
    if state.learns_from == 0 or decision.containers > 0:
        return state.outside
    jobs = decision.jobs
    return jobs.tasks[decision.job] >= state.learns_from and not jobs.gang[decision.job]


@inline
def _handle(run: Run, key: int, value: int) -> None:
    kind = key >> KIND_SHIFT
    if kind == WORK_END:
        end_work(run, job_of(key), value)
    elif kind == ENQUEUE:
        enqueue(run, job_of(key))
    elif kind == DECIDE:
        run.schedulers[value].busy = begin_attempt(run, value)
    elif kind != COMMIT:
        call(run.handlers[kind], value)
    elif submit(run, value):
        end_attempt(run, value)
