"""Notes each outcome for the schedulers whose policies have an `observe` method."""

from conflict_sched.compiled.kernels import hook, kernel
from conflict_sched.compiled.state import Flags, State
from conflict_sched.compiled.table import append
from conflict_sched.scenario.custom import Custom
from conflict_sched.schedulers.jobs import FINISHED
from conflict_sched.schedulers.outcomes import COMMIT, EVICTED, FAILED, FINISH
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup
from conflict_sched.simulation.state import Run, listen


class _Audience(State):
    run: Run
    observes: Flags  # for each scheduler


def extend(draft: Draft) -> Extension | None:
    def observes(name: str) -> bool:
        choices = draft.scenario.schedulers.of(name).choices().values()
        return any(isinstance(one, Custom) and hasattr(one.load(), "observe") for one in choices)

    observers = [observes(name) for name in draft.names]
    return _Observers(observers) if any(observers) else None


class _Observers(Extension):
    def __init__(self, observers: list[bool]) -> None:
        self._observers = observers

    def install(self, run: Run, setup: Setup) -> None:
        audience = _Audience(run=run, observes=self._observers)
        hooks = {"settled": _settled, "closed": _closed, "failed": _failed, "evicted": _evicted}
        listen(run, **{name: hook(function, audience) for name, function in hooks.items()})  # type: ignore[call-overload]


def _settled(audience: _Audience, attempt: int) -> int:
    attempts = audience.run.attempts
    accepted, claims = int(attempts.accepted[attempt]), int(attempts.claims[attempt])
    return _note(audience, COMMIT, int(attempts.job[attempt]), accepted, claims - accepted, 0)


def _closed(audience: _Audience, job: int) -> int:
    finished = audience.run.progress.status[job] == FINISHED
    return _note(audience, FINISH if finished else FAILED, job, 0, 0, 0)


def _failed(audience: _Audience, job: int, lost: int) -> int:
    return _note(audience, FAILED, job, 0, 0, lost)


def _evicted(audience: _Audience, job: int, lost: int) -> int:
    return _note(audience, EVICTED, job, 0, 0, lost)


@kernel
def _note(
    audience: _Audience, kind: int, job: int, accepted: int, conflicts: int, lost: int
) -> int:
    run = audience.run
    if audience.observes[run.jobs.scheduler[job]]:
        outcomes = run.schedulers[run.jobs.scheduler[job]].decision.outcomes
        row = append(outcomes, 1)
        outcomes.kind[row], outcomes.job[row], outcomes.time[row] = kind, job, run.now
        outcomes.accepted[row], outcomes.conflicts[row] = accepted, conflicts
        outcomes.lost[row], outcomes.status[row] = lost, run.progress.status[job]
        outcomes.charge[row] = run.charge[job] if lost == 0 and kind != COMMIT else 0.0
    return 0
