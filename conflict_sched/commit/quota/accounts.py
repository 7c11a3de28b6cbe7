"""The quota rule: what each owner has been granted this period, and whether it may have more."""

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.linked import unlink
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, Int8s, Ints, State

#: What is counted: jobs, CPU-hours and memory-hours.
MEASURES = JOBS, CPU, MEMORY = 0, 1, 2
#: Where a job stands. It is waiting while ARRIVED or SEEN.
FUTURE, ARRIVED, SEEN, GONE = range(4)
#: What `judge` finds. OVER_LIMIT may pass in a later period, and NEVER in none.
PASSES, OVER_SHARE, OVER_LIMIT, NEVER = range(4)
NO_JOB = -1
# Ten charges of 0.1 must fit a limit of 1, and a share of a third a limit of a third.
_SLACK = 1 + 1e-9


class Book(State):
    """The owners' accounts, and the jobs that wait for a grant."""

    limit: FloatGrid  # (owners, measures), and infinite where there is none
    share: FloatGrid
    spent: FloatGrid
    total: Floats
    known: Flags  # whether one of its jobs has been judged
    unspent: Ints  # for each measure, the known owners that have had none of it
    absent: int  # known owners with no job waiting
    unseen: int  # jobs that are ARRIVED

    owner: Ints  # of each job
    charge: FloatGrid  # (jobs, measures), set on arrival
    stage: Int8s
    #: Each owner's waiting jobs, as a linked list in no useful order.
    first: Ints
    after: Ints
    before: Ints


def empty_book(limit: FloatGrid, share: FloatGrid, owner: Ints) -> Book:
    return Book(
        limit=limit,
        share=share,
        spent=np.zeros(limit.shape),
        total=np.zeros(len(MEASURES)),
        known=np.zeros(len(limit)),
        unspent=np.zeros(len(MEASURES)),
        owner=owner,
        charge=np.zeros((len(owner), len(MEASURES))),
        stage=np.full(len(owner), FUTURE),
        first=np.full(len(limit), NO_JOB),
        after=np.full(len(owner), NO_JOB),
        before=np.full(len(owner), NO_JOB),
    )


@kernel
def arrive(book: Book, job: int, cpu: float, memory: float, seconds: float) -> None:
    """A job starts to wait. It will be charged for its request over its declared time."""
    charge, hours = book.charge, seconds / 3600
    charge[job, JOBS], charge[job, CPU], charge[job, MEMORY] = 1.0, cpu * hours, memory * hours
    owner = book.owner[job]
    book.after[job] = head = book.first[owner]
    if head != NO_JOB:
        book.before[head] = job
    elif book.known[owner]:
        book.absent -= 1
    book.first[owner], book.stage[job] = job, ARRIVED
    book.unseen += 1


@kernel
def withdraw(book: Book, job: int) -> None:
    """A job waits no longer."""
    owner = book.owner[job]
    unlink(book.first, book.before, book.after, owner, job)
    if book.known[owner] and book.first[owner] == NO_JOB:
        book.absent += 1
    if book.stage[job] == ARRIVED:
        book.unseen -= 1
    book.stage[job] = GONE


@kernel
def judge(book: Book, job: int) -> int:
    """Whether a waiting job may be granted. Its owner is known from now on."""
    owner = book.owner[job]
    if book.stage[job] == ARRIVED:
        book.stage[job] = SEEN
        book.unseen -= 1
    if not book.known[owner]:
        book.known[owner] = True
        for measure in MEASURES:
            book.unspent[measure] += 1
    for measure in MEASURES:
        if book.charge[job, measure] > book.limit[owner, measure] * _SLACK:
            return NEVER
    if not within_limits(book, job):
        return OVER_LIMIT
    return PASSES if within_shares(book, owner) else OVER_SHARE


@inline
def within_limits(book: Book, job: int) -> bool:
    owner, within = book.owner[job], True
    for measure in MEASURES:
        wanted = book.spent[owner, measure] + book.charge[job, measure]
        within &= wanted <= book.limit[owner, measure] * _SLACK
    return within


@inline
def within_shares(book: Book, owner: int) -> bool:
    """Shares bind only while every known owner is waiting and has had something."""
    within = True
    for measure in MEASURES:
        if book.absent == 0 and book.unspent[measure] == 0:
            allowed = book.share[owner, measure] * book.total[measure]
            within &= book.spent[owner, measure] <= allowed * _SLACK
    return within


@kernel
def grant(book: Book, job: int) -> None:
    """Charge a job that has been judged to its owner."""
    owner = book.owner[job]
    for measure in MEASURES:
        charge = book.charge[job, measure]
        if book.spent[owner, measure] == 0 and charge > 0:
            book.unspent[measure] -= 1
        book.spent[owner, measure] += charge
        book.total[measure] += charge
    withdraw(book, job)


@kernel
def reset(book: Book) -> None:
    """Begin a new period. Owners stay known."""
    for measure in MEASURES:
        book.total[measure], book.unspent[measure] = 0.0, 0
        for owner in range(book.known.size):
            book.spent[owner, measure] = 0.0
            book.unspent[measure] += book.known[owner]


@kernel
def next_passing(book: Book, job: int) -> int:
    """Walk the waiting jobs that would pass, from NO_JOB back to NO_JOB."""
    owner = -1 if job == NO_JOB else book.owner[job]
    job = NO_JOB if job == NO_JOB else book.after[job]
    while job == NO_JOB or not within_limits(book, job):
        if job != NO_JOB:
            job = book.after[job]
            continue
        owner += 1
        if owner == book.known.size:
            return NO_JOB
        if within_shares(book, owner):
            job = book.first[owner]
    return job
