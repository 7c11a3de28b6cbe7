"""How the core tells of what has happened.

An observer writes only its own state, so the order in which observers hear makes no difference.
A kind of room may answer with commands, such as `claims.lapse`, and so hears after them all.
The core itself listens only in `parts`, `stages`, `neighbours` and `expiry`.
Whatever really runs the containers hears as an observer, and has commands of its own:
`tasks.expect_end`, and those of `outside`.
"""

from collections.abc import Callable, Iterable

from conflict_sched.compiled.kernels import Hook, PairHook, call, hook, inline, kernel, python_hook
from conflict_sched.compiled.state import State
from conflict_sched.simulation.core.state import Listener, Run

(
    # Of a job:
    ARRIVED,  # and could fit
    ENQUEUED,
    SATISFIED,  # it needs no more containers than it has
    EMPTIED,  # it has given back its last container
    CLOSED,  # it has its final status
    CLEARED,  # it is closed, and has nothing left in the cell
    POLLED,  # the core is about to go by which of its containers are still at work
    # Of a claim:
    STARTED,
    GIVEN,  # it may have new work, which ends at `Claims.end`
    STOPPED,
    # Of a scheduler:
    ASKED,  # its decision holds a question, which it has yet to see
    ANSWERED,  # its decision holds an answer
    # Of one of `Run.decisions`, which without a lag is its scheduler:
    CONCLUDED,  # the attempt is over, and the layer's receipt is still this one's
    COMMITTED,  # before that: some claims were accepted, and what could start has started
    # Of a scheduler again:
    REFRESHED,  # its stale view has been brought up to date
    SHOWN,  # the same, for one machine. The subject is a `pair` of the two
    # Of a row of the attempts, of the losses, and of a machine:
    SETTLED,  # its counts are final
    LOST,
    SWITCHED,  # it has gone down or come back
) = range(19)
_PAIR_SHIFT = 32


@inline
def pair(high: int, low: int) -> int:
    """Two numbers as one subject, or as the value of one event."""
    return int(high) << _PAIR_SHIFT | int(low)


@inline
def unpair(value: int) -> tuple[int, int]:
    return value >> _PAIR_SHIFT, value & ((1 << _PAIR_SHIFT) - 1)


@inline
def is_heard(run: Run, kind: int) -> bool:
    return run.heard >> kind & 1 != 0


@inline
def tell(run: Run, kind: int, subject: int) -> None:
    if is_heard(run, kind):
        _tell(run, kind, subject + 0)


@kernel
def _tell(run: Run, kind: int, subject: int) -> None:
    for index in range(len(run.observers)):
        if run.observers[index].kinds >> kind & 1:
            call(run.observers[index].hear, kind, subject)
    if run.room.kinds >> kind & 1:
        call(run.room.hear, kind, subject)


def observe(run: Run, kinds: Iterable[int], hear: PairHook) -> None:
    """Have `hear(kind, subject)` called with each notice of these kinds."""
    run.observers = [*run.observers, _listener(run, kinds, hear)]


def use_room(run: Run, take: Hook, kinds: Iterable[int] = (), hear: PairHook | None = None) -> None:
    """`take(number)` judges each transaction's claims, and fills in the receipt."""
    run.layer.room, run.room = take, _listener(run, kinds, hear or PairHook())


def _listener(run: Run, kinds: Iterable[int], hear: PairHook) -> Listener:
    bits = sum(1 << kind for kind in set(kinds))
    run.heard |= bits
    run.claims.detailed |= bool(bits & (1 << STARTED | 1 << STOPPED))
    return Listener(kinds=bits, hear=hear)


class _InPython(State):
    hooks: list[Hook]  # for each kind


def in_python(functions: dict[int, Callable[[int], int]]) -> PairHook:
    """A hook that calls the function for each kind of notice with its subject."""
    hooks = [python_hook(functions[k]) if k in functions else Hook() for k in range(SWITCHED + 1)]
    return hook(_call_by_kind, _InPython(hooks=hooks))


def _call_by_kind(state: _InPython, kind: int, subject: int) -> int:
    return call(state.hooks[kind], subject)
