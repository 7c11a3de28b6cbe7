"""Notes each outcome for the schedulers whose policies have an `observe` method."""

from conflict_sched.compiled.kernels import hook, kernel
from conflict_sched.compiled.state import Flags, State
from conflict_sched.compiled.table import append
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.schedulers.outcomes import (
    AT_FAULT,
    COMMIT,
    EVICTED,
    FAILED,
    FINISH,
    NOT_ACCEPTED,
)
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import CLEARED, LOST, SETTLED, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup


class _Observing(State):
    run: Run
    observes: Flags  # for each scheduler


def extend(draft: Draft) -> Extension | None:
    def observes(name: str) -> bool:
        choices = draft.scenario.own_choices(draft.scenario.schedulers.of(name)).values()
        return any(hasattr(one.load(), "observe") for one in choices)

    observers = [observes(name) for name in draft.names]
    return _Observers(observers) if any(observers) else None


class _Observers(Extension):
    def __init__(self, observers: list[bool]) -> None:
        self._observers = observers

    def install(self, run: Run, setup: Setup) -> None:
        observing = _Observing(run=run, observes=self._observers)
        observe(run, (SETTLED, LOST, CLEARED), hook(_hear, observing))


def _hear(observing: _Observing, kind: int, subject: int) -> int:
    attempts, losses = observing.run.attempts, observing.run.losses
    if kind == SETTLED:
        accepted, claims = int(attempts.accepted[subject]), int(attempts.claims[subject])
        if accepted < claims:
            _note_lost_claims(observing, subject)
        return _note(observing, COMMIT, int(attempts.job[subject]), accepted, claims - accepted, 0)
    if kind == LOST:
        cause = FAILED if losses.by[subject] == NONE else EVICTED
        return _note(observing, cause, losses.job[subject], 0, 0, losses.containers[subject])
    # A job's end is told only once it holds nothing, since its charge grows until then.
    finished = observing.run.progress.status[subject] == FINISHED
    return _note(observing, FINISH if finished else FAILED, subject, 0, 0, 0)


@kernel
def _note_lost_claims(observing: _Observing, attempt: int) -> None:
    """The attempt's transaction has only just been judged, so its conflicts are the last."""
    run, attempts, conflicts = observing.run, observing.run.attempts, observing.run.layer.conflicts
    plan = run.redeeming if run.on_offer else run.layer.transactions[run.concluding]
    job, first = int(attempts.job[attempt]), conflicts.count
    for machine in plan.machines[attempts.accepted[attempt] : attempts.claims[attempt]]:
        _note(observing, NOT_ACCEPTED, job, int(machine), 0, 0)
    while first > 0 and conflicts.attempt[first - 1] == attempt:
        first -= 1
    for row in range(first, conflicts.count):
        cause, winner = int(conflicts.cause[row]), int(conflicts.winner[row])
        _note(observing, AT_FAULT, job, int(conflicts.machine[row]), cause, winner)


@kernel
def _note(
    observing: _Observing, kind: int, job: int, accepted: int, conflicts: int, lost: int
) -> int:
    run = observing.run
    if observing.observes[run.progress.decider[job]]:
        outcomes = run.decisions[run.progress.decider[job]].outcomes
        row = append(outcomes, 1)
        is_last = lost == 0 and kind != COMMIT
        outcomes.kind[row], outcomes.job[row] = kind, job
        outcomes.time[row] = run.progress.ended[job] if is_last else run.now
        outcomes.accepted[row], outcomes.conflicts[row] = accepted, conflicts
        outcomes.lost[row], outcomes.status[row] = lost, run.progress.status[job]
        outcomes.charge[row] = run.charge[job] if is_last else 0.0
    return 0
