"""Booked room at commit. A pod is one claim, which includes the links that leave it."""

import math

import numpy as np

from conflict_sched.cluster.cell import empty_cell
from conflict_sched.cluster.fit import DOWN
from conflict_sched.commit.bookings.demands import Request, booked_until, in_time
from conflict_sched.commit.bookings.model import Model
from conflict_sched.commit.bookings.plans import USUAL_RETRY, Embedding, NoRoom
from conflict_sched.commit.layer import (
    BANDWIDTH,
    CommitLayer,
    commit_layer,
    hold,
    note_shown,
    overtaken_since,
    record_conflict,
    reject,
    sign,
)
from conflict_sched.commit.transaction import ADMISSION, CANNOT_FIT, UNTIL, Transaction
from conflict_sched.compiled.state import Flags, Floats, Ints


class BookedRoom:
    """Judges room by the calendars, and sequence and blame by the run's own commit layer."""

    def __init__(self, layer: CommitLayer, model: Model, online: bool, runs_for: Floats) -> None:
        self._layer, self._model, self._online, self._runs_for = layer, model, online, runs_for
        self._rows: dict[int, tuple[Ints, Ints]] = {}  # of the two calendars, by job
        # Edges are claimed as machines are, so a second layer can say who claimed one last.
        edges, schedulers = empty_cell(model.edges.capacity), len(layer.transactions)
        self._edge_layer = commit_layer(edges, schedulers, layer.by_sequence, True)

    def take(self, plan: Transaction) -> None:
        """Book all of a plan or none of it, and fill in the receipt."""
        request, receipt = self._model.demands.of(plan.job), self._layer.receipt
        if isinstance(plan.booking, NoRoom):
            return self._turn_away(plan, request)
        # A plan that has queued for the commit layer, or raced, may arrive after its start.
        plan.booking = booking = plan.booking._replace(start=max(plan.booking.start, plan.time))
        if self._online and not in_time(request, booking.start):
            hold(receipt, ADMISSION, UNTIL, math.inf)
        elif self._book(plan, request, booking):
            receipt.accepted = plan.count
            receipt.started = plan.count if booking.start == plan.time else 0

    def release(self, job: int) -> None:
        host_rows, edge_rows = self._rows.pop(job)
        self._model.hosts.release(host_rows)
        self._model.edges.release(edge_rows)

    def show(self, plan: Transaction, view: Model) -> None:
        """Tell a scheduler with a stale view what is booked on the places that its plan named."""
        edges, _ = plan.booking.edge_claims()
        view.hosts.copy_from(self._model.hosts, plan.booking.hosts)
        view.edges.copy_from(self._model.edges, edges)
        for edge in edges:
            note_shown(self._edge_layer, plan.scheduler, edge, self._edge_layer.serial)

    def _turn_away(self, plan: Transaction, request: Request) -> None:
        retry = np.maximum(plan.booking.retry, plan.time)
        if plan.booking.hopeless:
            hold(self._layer.receipt, ADMISSION, CANNOT_FIT, math.inf)
        elif np.isnan(retry) or retry + self._runs_for[plan.job] > request.deadline:
            hold(self._layer.receipt, ADMISSION, UNTIL, math.inf)
        elif plan.booking.retry != USUAL_RETRY:
            hold(self._layer.receipt, ADMISSION, UNTIL, retry)

    def _book(self, plan: Transaction, request: Request, embedding: Embedding) -> bool:
        layer, edge_layer, model = self._layer, self._edge_layer, self._model
        edge_layer.serial = layer.serial = layer.serial + 1
        window = embedding.start, booked_until(request, embedding.start)
        (hosts, grants), (edges, bandwidths) = embedding.host_claims(), embedding.edge_claims()
        up = layer.cell.free[hosts, 0] != DOWN
        lost_pods = _lost(layer, plan, hosts, model.hosts.fitting(hosts, grants, *window) & up)
        lost_hops = _lost(edge_layer, plan, edges, model.edges.fitting(edges, bandwidths, *window))
        if lost_pods or lost_hops:
            self._blame_links(plan, request, embedding, lost_pods, lost_hops)
            return False
        for signed, places in ((layer, hosts), (edge_layer, edges)):
            for place in places:
                sign(signed, place, plan.scheduler)
        self._rows[plan.job] = (
            model.hosts.book(hosts, grants, *window),
            model.edges.book(edges, bandwidths, *window),
        )
        return True

    def _blame_links(
        self,
        plan: Transaction,
        request: Request,
        embedding: Embedding,
        lost_pods: list[int],
        lost_hops: list[int],
    ) -> None:
        """Move the edges' conflicts to the run's record, one for each pod not yet at fault."""
        on_edges = self._edge_layer.conflicts
        sources = request.links[:, 0].repeat(embedding.hops())[lost_hops]
        for pod in np.setdiff1d(sources, lost_pods).astype(np.int64):
            rows = np.flatnonzero(sources == pod)
            winner, fitted = on_edges.winner[rows[0]], bool(on_edges.fitted[rows].all())
            machine = embedding.hosts[pod]
            record_conflict(self._layer.conflicts, plan.attempt, machine, winner, BANDWIDTH, fitted)
        on_edges.count = 0


def _lost(layer: CommitLayer, plan: Transaction, places: Ints, fitted: Flags) -> list[int]:
    """The claims at fault, each of which is recorded in the layer."""
    lost = []
    for claim, place in enumerate(places):
        overtaken = layer.by_sequence and overtaken_since(layer, plan, place)
        if overtaken or not fitted[claim]:
            reject(layer, plan, place, overtaken, fitted[claim])
            lost.append(claim)
    return lost
