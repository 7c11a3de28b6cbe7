"""Bookings: claims on machines or on a network's edges that last from one time to another."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from conflict_sched.cluster.fit import EVERY, fits_in
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, IntGrid, Ints
from conflict_sched.errors import RunError

# The table has a row for each booking: these columns, then its amounts. Doubles hold them exactly.
_PLACE, _START, _END, _AMOUNTS = range(4)
# Row 0 holds only the number of rows in use, so that nobody has to scan the spare ones.
_COUNT = (0, 0)


def empty_bookings(rows: int, amounts: int) -> FloatGrid:
    return np.zeros((rows + 1, _AMOUNTS + amounts))


@dataclass(frozen=True, eq=False)
class Calendar:
    """What is booked on a set of places. A booking holds at its start, but not at its end."""

    capacity: IntGrid  # (places, amounts)
    table: FloatGrid

    @property
    def _rows(self) -> FloatGrid:
        return self.table[1 : 1 + int(self.table[_COUNT])]

    def spans(self) -> FloatGrid:
        """The start and end of each booking."""
        spans = self._rows[:, _START : _END + 1]
        return spans[spans[:, 1] > spans[:, 0]]

    def free(self, start: float, end: float, counted: bool = False) -> IntGrid:
        """What each place has free throughout a window: its capacity less its peak.

        With `counted` a last column has minus the most bookings that it holds at once.
        """
        rows, capacity = self._overlapping(start, end), self.capacity
        if counted:
            capacity = np.column_stack((capacity, np.zeros(len(capacity), np.int64)))
            rows = np.column_stack((rows, np.ones(len(rows))))
        free = capacity.copy()
        if (rows[:, _START] <= start).all():  # the peak is then at the start, which saves a sort
            places = rows[:, _PLACE].astype(np.int64)
            for column, amounts in enumerate(rows[:, _AMOUNTS:].T):
                free[:, column] -= np.bincount(places, amounts, len(free)).astype(np.int64)
            return free
        places, _, levels = _steps(rows)
        firsts = np.flatnonzero(np.diff(places, prepend=-1))
        free[places[firsts]] -= np.maximum.reduceat(levels, firsts)
        return free

    def room_counter(self, starts: Floats, ends: Floats, among: Flags) -> Callable[[Ints], Ints]:
        """For some amounts, how many places have room throughout each of many windows.

        The starts and the ends both ascend. A count costs about as much as one call of `free`.
        """
        places, times, levels = _steps(self._overlapping(starts[0], ends[-1]))
        free = self.capacity[places] - levels
        # The windows that each step overlaps. A place's last step is to nothing, and blocks none.
        first, after = ends.searchsorted(times, "right"), starts.searchsorted(np.roll(times, -1))

        def count(amounts: Ints) -> Ints:
            large = among & fits_in(self.capacity, EVERY, amounts, 1)
            full = large[places] & ~fits_in(free, EVERY, amounts, 1)
            begin, stop = first[full], after[full]
            # Count a place once: each of its steps blocks from where the one before left off.
            same = np.flatnonzero(np.diff(places[full]) == 0)
            begin[same + 1] = np.maximum(begin[same + 1], stop[same])
            begins, stops = (np.bincount(at, minlength=len(starts) + 1) for at in (begin, stop))
            return large.sum() - (begins - stops).cumsum()[:-1]

        return count

    def _overlapping(self, start: float, end: float) -> FloatGrid:
        rows = self._rows
        return rows[(rows[:, _START] < end) & (rows[:, _END] > start)]

    def fitting(self, places: Ints, amounts: IntGrid, start: float, end: float) -> Flags:
        """Which claims fit throughout a window, each on top of the good ones before it."""
        free, good = self.free(start, end), np.zeros(len(places), bool)
        for claim, (place, amount) in enumerate(zip(places, amounts, strict=True)):
            if fits_in(free, place, amount, 1):
                free[place] -= amount
                good[claim] = True
        return good

    def book(self, places: Ints, amounts: IntGrid, start: float, end: float) -> Ints:
        """Write bookings, and return the rows by which to release them."""
        used = self._rows
        spare = 1 + np.flatnonzero(used[:, _END] <= used[:, _START])[: len(places)]
        total = len(used) + len(places) - len(spare)
        if total >= len(self.table):
            raise RunError(
                f"More than {len(self.table) - 1:,} bookings are open at once, which is the "
                "limit. Use fewer jobs or nearer deadlines."
            )
        rows = np.concatenate((spare, np.arange(len(used), total) + 1))
        self.table[_COUNT] = total
        self.table[rows, _PLACE], self.table[rows, _AMOUNTS:] = places, amounts
        self.table[rows, _START], self.table[rows, _END] = start, end
        return rows

    def release(self, rows: Ints) -> None:
        self.table[rows, _START : _END + 1] = -np.inf

    def copy_from(self, live: "Calendar", places: Ints | None = None) -> None:
        """Bring a stale copy up to date, on some places or on all."""
        rows = live._rows
        if places is not None:
            kept = self._rows[~np.isin(self._rows[:, _PLACE], places)]
            mixed = np.concatenate((kept, rows[np.isin(rows[:, _PLACE], places)]))
            mixed = mixed[mixed[:, _END] > mixed[:, _START]]
            # Bookings that have ended unseen could otherwise overflow the table.
            rows = mixed if len(mixed) < len(self.table) else rows
        self.table[1 : 1 + len(rows)], self.table[_COUNT] = rows, len(rows)


def _steps(rows: FloatGrid) -> tuple[Ints, Floats, IntGrid]:
    """Each start and end, by place and then time, with what the place holds after it."""
    places, amounts = rows[:, _PLACE].astype(np.int64), rows[:, _AMOUNTS:].astype(np.int64)
    # Ends come first, and the sort is stable, so back-to-back bookings do not add up.
    places, times = np.tile(places, 2), np.concatenate((rows[:, _END], rows[:, _START]))
    order = np.lexsort((times, places))
    # Each place's steps sum to zero, so one running total serves them all.
    return places[order], times[order], np.concatenate((-amounts, amounts))[order].cumsum(axis=0)
