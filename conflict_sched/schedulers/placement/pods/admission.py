"""When a job starts: online admission books ahead, and offline admission tries now."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from conflict_sched.cluster.fit import EVERY, fits_in, slots_in
from conflict_sched.cluster.network.paths import Router
from conflict_sched.commit.bookings.calendar import Calendar
from conflict_sched.commit.bookings.demands import Request, booked_until, in_time
from conflict_sched.commit.bookings.plans import USUAL_RETRY, Embedding, NoRoom
from conflict_sched.compiled.state import Flags, FloatGrid, Floats, Ints
from conflict_sched.schedulers.placement.pods.hosts import HostChooser
from conflict_sched.schedulers.placement.pods.links import route_links

TICK = 1.0


@dataclass(frozen=True, eq=False)
class PodPlanner:
    """Plans on a snapshot of the bookings, and never writes to it."""

    hosts: Calendar
    edges: Calendar
    chooser: HostChooser
    router: Router
    online: bool

    def plan(self, request: Request, allowed: Flags, up: Flags, now: float) -> Embedding | NoRoom:
        """`now` is when the plan will reach the cell."""
        capacity = self.hosts.capacity[allowed]
        if not all(
            fits_in(capacity, EVERY, low, 1).any() for low in np.unique(request.low, axis=0)
        ):
            return NoRoom(math.nan, hopeless=True)
        spans = self.hosts.spans()
        spans = spans[spans[:, 1] > now]
        starts = online_starts(request, spans, now) if self.online else np.array([now])
        if not len(starts):
            return NoRoom(math.nan)
        horizon = request.deadline if request.deadline > now else now + TICK
        order = cache(lambda: self.chooser.order(self.hosts.free(now, horizon, counted=True)))
        for start in self._promising(request, allowed & up, starts):
            if embedding := self._embed(request, allowed & up, order, start):
                return embedding
        if len(spans):
            return NoRoom(math.nan if self.online else max(spans[:, 1].min(), now + TICK))
        # The cell is empty, but the maxima granted to some pods may have left no room for others.
        least = request._replace(high=request.low, links=request.links[:, [0, 1, 2, 2]])
        if embedding := self._embed(least, allowed & up, order, now):
            return embedding
        if not up.all() and self._embed(least, allowed, order, now):
            return NoRoom(USUAL_RETRY)
        return NoRoom(math.nan, hopeless=True)

    def _promising(self, request: Request, allowed: Flags, starts: Floats) -> Iterator[float]:
        """The first start, and then those that a quick count of room does not rule out."""
        yield float(starts[0])
        if not len(starts := starts[1:]):
            return
        count = self.hosts.room_counter(starts, booked_until(request, starts), allowed)
        possible = np.all([count(low) > 0 for low in np.unique(request.low, axis=0)], axis=0)
        pods, least, slots = len(request.low), request.low.min(axis=0), np.zeros(len(starts))
        for each in range(1, pods + 1):
            slots += (more := count(least * each))
            if not more[slots < pods].any():
                break
        yield from starts[possible & (slots >= pods)].tolist()

    def _embed(
        self, request: Request, allowed: Flags, order: Callable[[], Ints], start: float
    ) -> Embedding | None:
        end = booked_until(request, start)
        free = self.hosts.free(start, end, counted=True)
        # Offline, a job is tried again at every completion, so failing must be cheap.
        if slots_in(free, allowed, request.low.min(axis=0)).sum() < len(request.low):
            return None
        if (pods := self.chooser.place(request, order(), free, allowed)) is None:
            return None
        if not len(request.links):
            return Embedding(start, *pods, request.links[:, 0], [])
        links = route_links(self.router, request.links, pods[0], self.edges.free(start, end)[:, 0])
        return None if links is None else Embedding(start, *pods, *links)


def online_starts(request: Request, spans: FloatGrid, now: float) -> Floats:
    """The starts worth trying, in order: those at which the job would overlap other bookings.

    That is when one ends, and the first tick at which the job would run into one. The second can
    help too, by making a pod settle for its minimum, which leaves room for the next.
    """
    if math.isnan(request.deadline):
        return np.array([now])
    meetings = np.floor(spans[:, 0] - request.duration) + TICK
    starts = np.unique(np.concatenate(([now], spans[:, 1], meetings)))
    return starts[(starts >= now) & in_time(request, starts)]
