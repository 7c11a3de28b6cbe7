"""Expected conflicts between schedulers that place containers of one shape at random."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import fft, optimize, signal, stats

from conflict_sched.errors import InputError

Floats = NDArray[np.float64]
MAX_SLOTS = 20_000  # on one machine
#: Distributions are followed this many standard deviations from their mean.
_REACH = 9


def expected_conflicts(
    free_slots: ArrayLike,
    requests: Sequence[int] | ArrayLike,
    *,
    draw: Literal["slots", "machines"] = "slots",
    by_scheduler: bool = False,
) -> float | Floats:
    """The expected number of claims that no longer fit, when all plan on the same snapshot.

    `free_slots` has the containers that fit each machine, and `requests` the containers that each
    scheduler wants, in commit order. A request is cut to the slots that there are.

    With `draw="slots"` a scheduler picks distinct slots uniformly. With "machines" it picks, for
    each container, any machine that still has room, as `random` placement does. Both are exact.

    `by_scheduler=True` gives an array instead of the total: each scheduler's rejected claims.

    Examples:
        >>> lost = conflict_sched.game.expected_conflicts([4] * 500, [300, 200, 500])
    """
    free, wanted = _counts(free_slots, "free_slots"), _counts(requests, "requests")
    if draw not in ("slots", "machines"):
        raise InputError(f'draw must be "slots" or "machines", not {draw!r}.')
    if free.max(initial=0) > MAX_SLOTS:
        raise InputError(f"free_slots may have at most {MAX_SLOTS:,} slots on one machine.")
    sizes, machines = np.unique(free[free > 0], return_counts=True)
    wanted = np.minimum(wanted, free.sum())
    drawn = _by_slots if draw == "slots" else _by_machines
    chances = {k: drawn(sizes, machines, k) for k in np.unique(wanted[wanted > 0]).tolist()}
    shares = np.zeros(wanted.size)
    for kind, (size, count) in enumerate(zip(sizes, machines, strict=True)):
        taken = np.ones(1)  # the distribution of a machine's slots that earlier commits hold
        for scheduler in np.flatnonzero(wanted):
            claimed = signal.convolve(taken, chances[wanted[scheduler]][kind]).clip(0)
            shares[scheduler] += count * claimed[size:] @ np.arange(claimed[size:].size)
            taken = np.append(claimed[:size], claimed[size:].sum())
    return shares if by_scheduler else float(shares.sum())


def _counts(values: ArrayLike, name: str) -> NDArray[np.int64]:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a list of whole numbers.") from None
    if numbers.ndim != 1:
        raise InputError(f"{name} must be a flat list, but has the shape {numbers.shape}.")
    bad = ~((numbers >= 0) & (numbers < 2**53) & (numbers == np.floor(numbers)))
    if bad.any():
        first = int(bad.argmax())
        raise InputError(f"{name}[{first}] is {numbers[first]:g}, not a whole number from 0.")
    return numbers.astype(np.int64)


def _by_slots(sizes: NDArray[np.int64], machines: NDArray[np.int64], k: int) -> list[Floats]:
    """For a machine of each size, the distribution of the containers that it is given."""
    total = sizes @ machines
    return [_hypergeometric(int(total), int(size), k) for size in sizes]


def _hypergeometric(total: int, size: int, k: int) -> Floats:
    # By the ratio of neighbouring terms: SciPy's own takes time in proportion to the total.
    least, most = max(0, size + k - total), min(size, k)
    x = np.arange(least, most, dtype=np.float64)
    steps = np.log((size - x) * (k - x) / ((x + 1) * (total - size - k + x + 1)))
    logs = np.append(0.0, np.cumsum(steps))
    chances = np.exp(logs - logs.max())
    return np.append(np.zeros(least), chances / chances.sum())


def _by_machines(sizes: NDArray[np.int64], machines: NDArray[np.int64], k: int) -> list[Floats]:
    """The same for draws of machines.

    Let each machine take containers at the times of its own Poisson process until it is full. The
    first k in time are placed just as the scheduler places them. At the time of the k-th, the
    machine that takes it and all others together hold k - 1, so integrating over that time gives
    the joint distribution. The sum over machines comes from their characteristic functions.
    """
    if k == sizes @ machines or machines.sum() == 1:
        return [np.append(np.zeros(min(size, k)), 1.0) for size in sizes]
    caps = np.minimum(sizes, k)
    chances = [np.zeros(cap + 1) for cap in caps]
    for time, weight in zip(*_last_draw_times(caps, machines, k), strict=True):
        for total, part in zip(chances, _last_draw_at(time, caps, machines, k), strict=True):
            total += weight * part
    return [total / total.sum() for total in chances]


def _capped_poisson(time: float, caps: NDArray[np.int64]) -> list[Floats]:
    counts = np.arange(min(caps.max(), int(time + _REACH * time**0.5) + 30) + 1)
    exactly, at_least = stats.poisson.pmf(counts, time), stats.poisson.sf(counts - 1, time)
    return [np.append(exactly[:cap], at_least[cap]) for cap in np.minimum(caps, counts[-1])]


def _moments(each: list[Floats], machines: NDArray[np.int64]) -> tuple[float, float]:
    """The mean and standard deviation of the containers on all machines."""
    means = np.array([p @ np.arange(p.size) for p in each])
    variances = [p @ (np.arange(p.size) - mean) ** 2 for p, mean in zip(each, means, strict=True)]
    return float(machines @ means), float(machines @ variances) ** 0.5


def _last_draw_times(
    caps: NDArray[np.int64], machines: NDArray[np.int64], k: int
) -> tuple[Floats, Floats]:
    """Nodes and weights that cover the times at which the k-th container may be drawn."""

    def ahead(log_time: float, spreads: float) -> float:
        mean, spread = _moments(_capped_poisson(np.exp(log_time), caps), machines)
        return mean + spreads * spread - (k - 0.5)

    latest = np.log(caps.max() + _REACH * caps.max() ** 0.5 + 60.0)
    low, high = (optimize.brentq(ahead, -60, latest, (s,), 1e-7) for s in (_REACH, -_REACH))
    # Where few containers or few free slots decide it, the tails are longer than a normal's.
    few = min(k, int(caps @ machines) - k + 1)
    low, high = low - 24 / k, high + 3 / few
    nodes, weights = np.polynomial.legendre.leggauss(160 if few < 100 else 48)
    times = np.exp(low + (high - low) * (nodes + 1) / 2)
    return times, weights * times


def _last_draw_at(
    time: float, caps: NDArray[np.int64], machines: NDArray[np.int64], k: int
) -> list[Floats]:
    """The density of the k-th draw at this time, by what it leaves on each kind of machine."""
    each = _capped_poisson(time, caps)
    mean, spread = _moments(each, machines)
    longest = max(p.size for p in each)
    points = fft.next_fast_len(int(abs(mean - k) + 2 * _REACH * spread) + 2 * longest + 64, True)
    # `still` leaves out the case of a full machine, which draws no more.
    still = [p[:cap] for p, cap in zip(each, caps, strict=True)]
    whole = np.array([fft.rfft(p, points) for p in each])
    whole[whole == 0] = 1e-300
    logs = np.log(whole)
    drawing = np.array([fft.rfft(p, points) for p in still]) / whole
    all_logs, all_drawing = machines @ logs, machines @ drawing
    parts = []
    for kind, cap in enumerate(caps):
        others = np.exp(all_logs - logs[kind])
        hold, hold_and_draw = fft.irfft([others, others * (all_drawing - drawing[kind])], points)
        part, here = np.zeros(cap + 1), np.arange(each[kind].size)
        part[here] = each[kind] * hold_and_draw[(k - 1 - here) % points]
        here = np.arange(still[kind].size)[:cap]
        part[here + 1] += still[kind] * hold[(k - 1 - here) % points]
        parts.append(part.clip(0))
    return parts
