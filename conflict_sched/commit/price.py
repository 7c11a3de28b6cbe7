"""The congestion price: what a container is charged, in seconds, for the room that it takes.

Each resource has a potential, which rises ever faster with the share of it that is in use. A
container pays for the rise that it causes, so a request costs the same however it is split. It pays
for the time that it really holds, so no estimate enters. docs/prices.md has the formula.
"""

from conflict_sched.compiled.kernels import inline

_LEVEL = 10.0
#: The potential starts as this power of the share in use, so plentiful room is nearly free.
_FLATNESS = 8
#: Keeps it finite in a full cell.
_SOFTENING = 0.98


@inline
def _potential(share: float) -> float:
    """Only a request that does not fit reckons with a share above 1."""
    return _LEVEL * share**_FLATNESS / (1 - _SOFTENING * min(share, 1.0))


@inline
def rise(share: float, added: float) -> float:
    return _potential(share + added) - _potential(share) if added > 0 else 0.0


@inline
def overlap(seconds: float, horizon: float) -> float:
    """How much of a holding time meets the arrivals, if those go on for about `horizon` more."""
    return seconds * horizon / max(seconds + horizon, 1e-300)
