"""A job's state and size, from its arrival to its final status."""

from conflict_sched.compiled.kernels import call, inline, kernel
from conflict_sched.compiled.state import Ints
from conflict_sched.schedulers.jobs import ABANDONED, FINISHED, REJECTED, UNSCHEDULABLE
from conflict_sched.simulation.core.job_state import (
    ACTIVE,
    DECIDING,
    ENDED,
    FOR_ROOM,
    NONE,
    ON_CLAIMS,
    ON_ROOM,
    QUEUED,
    WAITING,
)
from conflict_sched.simulation.core.notices import CLEARED, CLOSED, SATISFIED, tell
from conflict_sched.simulation.core.state import Run

#: How a job can end, and the status that each gives it. `record.reasons` puts them in words.
DONE, TOO_LARGE, NO_ROOM, MACHINES_GONE, OTHER_PARTS, OVER_QUOTA, NOT_ADMITTED = range(7)
OUT_OF_ATTEMPTS, LOSSES, OUTAGES, DROPPED, EXPIRED = range(7, 12)
_STATUS = (FINISHED, *[UNSCHEDULABLE] * 4, *[REJECTED] * 2, *[ABANDONED] * 4, UNSCHEDULABLE)


@inline
def set_state(run: Run, job: int, state: int) -> None:
    """The one change of state. An attempt or a timer may outlive its job, which stays ENDED."""
    if run.progress.state[job] != ENDED:
        run.progress.state[job] = state


@inline
def has_ended(run: Run, job: int) -> bool:
    return run.progress.state[job] == ENDED


@inline
def is_due(run: Run, job: int) -> bool:
    """Whether the job is in an attempt, or will come to one with no further help."""
    state = run.progress.state[job]
    return state in (QUEUED, DECIDING) or (state == WAITING and run.waiting.wakes[job] != ON_CLAIMS)


@inline
def is_asleep(run: Run, job: int) -> bool:
    is_for_room = run.waiting.wakes[job] == ON_ROOM and run.waiting.reason[job] == FOR_ROOM
    return run.progress.state[job] == WAITING and is_for_room


@inline
def stop_sleeping(run: Run, job: int) -> None:
    """A job that slept for more containers no longer does, nor keeps room that it was woken for."""
    if run.sleep.to_grow and run.progress.state[job] != DECIDING:
        call(run.sleep.cancel, job)
        if is_asleep(run, job):
            set_state(run, job, ACTIVE)


@inline
def has_claims(run: Run, job: int) -> bool:
    return run.progress.held[job] + run.progress.pending[job] > 0


@inline
def wanted(run: Run, job: int) -> int:
    """Containers to place, or -1 if the job is yet to be sized."""
    progress = run.progress
    if has_ended(run, job):
        return 0
    if not progress.fixed[job] or (progress.outdated[job] and ungiven(run, job) > 0):
        return -1
    return max(progress.unplaced[job] - progress.pending[job], 0)


@inline
def ungiven(run: Run, job: int) -> int:
    """Under "pull", the tasks that no container has taken."""
    return run.work.pool[job] - run.work.given[job]


@inline
def is_elastic(run: Run, job: int) -> bool:
    """Whether a job that has started is sized anew at each attempt."""
    return run.work.elastic and not run.jobs.gang[job]


@inline
def count_attempt(run: Run, job: int, containers: int) -> None:
    """Until a claim is accepted, the job's size is the one that its last attempt chose."""
    progress = run.progress
    progress.attempts[job] += 1
    if not progress.fixed[job]:
        progress.containers[job] = progress.target[job] = progress.unplaced[job] = containers
    progress.outdated[job] = False


@kernel
def resize(run: Run, job: int, containers: int) -> None:
    """Give a running job a new target. It grows by claims, and shrinks as its tasks end."""
    progress = run.progress
    if not has_ended(run, job):
        progress.target[job] = containers
        progress.containers[job] = max(progress.containers[job], containers)
        need(run, job, min(max(containers - progress.held[job], 0), ungiven(run, job)))


@kernel
def make_do(run: Run, job: int, containers: int) -> None:
    """A job that holds nothing will share its tasks among fewer containers than it asked for."""
    progress = run.progress
    progress.target[job] = progress.unplaced[job] = run.work.shares[job] = containers
    if progress.widest[job] == 0:
        progress.containers[job] = containers


@inline
def fix_shape(run: Run, job: int, shape: Ints) -> None:
    """A claim has been accepted, so the job's size and CPU now stand."""
    run.progress.fixed[job], run.smallest.shape[job, 0] = True, shape[0]
    for resource in range(shape.size):
        run.progress.shape[job, resource] = shape[resource]


@kernel
def need(run: Run, job: int, containers: int) -> None:
    """Say how many more containers the job needs than it holds."""
    run.progress.unplaced[job] = containers
    if containers == 0:
        stop_sleeping(run, job)
        if not is_due(run, job):
            set_state(run, job, ACTIVE)
            run.waiting.reason[job] = NONE
        review_place(run, job)
        tell(run, SATISFIED, job)
        note_if_cleared(run, job)


@inline
def review_place(run: Run, job: int) -> bool:
    """Tell the job's queue that what it holds or needs has changed. Returns if it is held up."""
    return call(run.schedulers[run.jobs.scheduler[job]].discipline.review, job) != 0


@kernel
def close_job(run: Run, job: int, ending: int) -> None:
    """Give a job its final status. `tasks.give_up` does that for one that may hold containers."""
    progress = run.progress
    stop_sleeping(run, job)
    set_state(run, job, ENDED)
    progress.ending[job], progress.status[job], progress.ended[job] = (
        ending,
        _STATUS[ending],
        run.now,
    )
    # Claims on an offer start when it is answered, as in Google's simulator.
    progress.unplaced[job] = min(progress.unplaced[job], progress.pending[job]) * run.on_offer
    run.closed += 1
    review_place(run, job)
    tell(run, CLOSED, job)
    note_if_cleared(run, job)


@kernel
def note_if_cleared(run: Run, job: int) -> None:
    progress = run.progress
    is_empty = progress.held[job] + min(progress.unplaced[job], progress.pending[job]) == 0
    if has_ended(run, job) and is_empty and not progress.cleared[job]:
        progress.cleared[job] = True
        tell(run, CLEARED, job)
