"""What a policy's `observe` method hears."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from conflict_sched.commit.layer import CAUSES, NOBODY, ROLLED_BACK
from conflict_sched.result.record import STATUSES
from conflict_sched.schedulers.context import Context
from conflict_sched.schedulers.outcomes import AT_FAULT, KINDS, NOT_ACCEPTED
from conflict_sched.schedulers.users.view import Job

_STATUSES = (*STATUSES, "open")


class LostClaim(NamedTuple):
    """A claim that was rejected at commit."""

    machine: int
    cause: str  # as in the table of conflicts, or "rolled_back"
    winner: str | None  # the scheduler that took the room, if any did


@dataclass(frozen=True, slots=True)
class Outcome:
    """Something that has become of one of the scheduler's jobs."""

    #: "commit": an attempt has ended. "finish": the job has. "evicted": it lost containers to
    #: another job. "failed": it lost containers with their machine, or has ended unfinished.
    kind: str
    job: Job
    time: float
    accepted: int  # claims
    conflicts: int  # claims rejected
    lost: int  # containers
    charge: float  # seconds, under `commit.price`. It is all told as the job ends
    status: str  # of the job, which is "open" until it ends
    lost_claims: tuple[LostClaim, ...] = ()  # one for each conflict


def take_outcomes(context: Context) -> Iterator[Outcome]:
    """Those that wait for the scheduler, in order."""
    outcomes = context.decision.outcomes
    rows = zip(*(column.tolist() for column in outcomes.columns().values()), strict=True)
    outcomes.count = 0
    at_fault, others = list[LostClaim](), Counter[int]()
    for kind, index, time, first, second, third, charge, status in rows:
        if kind == AT_FAULT:
            winner = None if third == NOBODY else context.names[third]
            at_fault.append(LostClaim(first, CAUSES[second], winner))
            others[first] -= 1
        elif kind == NOT_ACCEPTED:
            others[first] += 1
        else:
            rolled_back = (LostClaim(one, CAUSES[ROLLED_BACK], None) for one in others.elements())
            lost = (*at_fault, *rolled_back)[:second]
            job, state = Job(context, index), _STATUSES[status]
            yield Outcome(KINDS[kind], job, time, first, second, third, charge, state, lost)
            at_fault, others = [], Counter()
