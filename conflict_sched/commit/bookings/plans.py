"""A scheduler's answer for one job, and its form in a live run's log."""

from typing import NamedTuple

import numpy as np

from conflict_sched.commit.bookings.demands import Request
from conflict_sched.commit.transaction import Transaction
from conflict_sched.compiled.state import Floats, IntGrid, Ints

#: For a job that waits for a machine to come back, which nobody can foresee.
USUAL_RETRY = -np.inf


class Embedding(NamedTuple):
    """Where a job's pods and links go, and from when."""

    start: float
    hosts: Ints
    grants: IntGrid
    bandwidths: Ints
    paths: list[Ints]  # each link's edges

    def host_claims(self) -> tuple[Ints, IntGrid]:
        return self.hosts, self.grants

    def hops(self) -> Ints:
        return np.array([len(path) for path in self.paths], np.int64)

    def edge_claims(self) -> tuple[Ints, IntGrid]:
        hops = self.hops()
        edges = np.concatenate([hops[:0], *self.paths])
        return edges, self.bandwidths.repeat(hops)[:, None]


class NoRoom(NamedTuple):
    """The job cannot be placed."""

    retry: float  # when to try again, NaN for never, or USUAL_RETRY
    hopeless: bool = False  # not even an empty cell would take it


def propose(transaction: Transaction, booking: Embedding | NoRoom) -> None:
    """Put a booking in a transaction, with a claim for each pod."""
    hosts = booking.hosts if isinstance(booking, Embedding) else ()
    transaction.booking, transaction.count = booking, len(hosts)
    transaction.machines[: len(hosts)] = hosts


def encode(plan: Embedding | NoRoom) -> Floats:
    if isinstance(plan, NoRoom):
        return np.array(plan, float)
    parts = [plan.hosts, plan.grants.ravel(), plan.bandwidths, plan.hops(), *plan.paths]
    return np.append(plan.start, np.concatenate(parts))


def decode(payload: Floats, request: Request) -> Embedding | NoRoom:
    if len(payload) == len(NoRoom._fields):
        return NoRoom(float(payload[0]), bool(payload[1]))
    sizes = np.cumsum([len(request.low), request.low.size, len(request.links), len(request.links)])
    hosts, grants, bandwidths, hops, edges = np.split(payload[1:].astype(np.int64), sizes)
    paths = np.split(edges, hops.cumsum())[:-1]
    return Embedding(float(payload[0]), hosts, grants.reshape(request.low.shape), bandwidths, paths)
