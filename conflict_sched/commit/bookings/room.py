"""The commit of a job's bookings. A pod is one claim, which includes the links that leave it."""

import numpy as np

from conflict_sched.cluster.cell import empty_cell
from conflict_sched.commit.bookings.demands import Request
from conflict_sched.commit.bookings.model import Model
from conflict_sched.commit.bookings.plans import Embedding
from conflict_sched.commit.layer import (
    BANDWIDTH,
    CommitLayer,
    Transaction,
    commit_layer,
    overtaken_since,
    record_conflict,
    reject,
    sign,
)
from conflict_sched.compiled.state import Flags, Ints
from conflict_sched.schedulers.placement.pods.admission import booked_until


class BookingLayer:
    """Judges room by the calendars, and sequence and blame by the run's own commit layer."""

    def __init__(self, layer: CommitLayer, model: Model) -> None:
        self._layer, self._model = layer, model
        # Edges are claimed as machines are, so a second layer can say who claimed one last.
        self._edge_layer = commit_layer(empty_cell(model.edges.capacity), layer.by_sequence)

    def commit(
        self, plan: Transaction, request: Request, embedding: Embedding
    ) -> tuple[Ints, Ints] | None:
        """Book it all and return the ledgers' rows, or record the conflicts and book nothing."""
        layer, edge_layer, model = self._layer, self._edge_layer, self._model
        edge_layer.serial = layer.serial = layer.serial + 1
        window = embedding.start, booked_until(request, embedding.start)
        (hosts, grants), (edges, bandwidths) = embedding.host_claims(), embedding.edge_claims()
        lost_pods = _lost(layer, plan, hosts, model.hosts.fitting(hosts, grants, *window))
        lost_hops = _lost(edge_layer, plan, edges, model.edges.fitting(edges, bandwidths, *window))
        if lost_pods or lost_hops:
            self._blame_links(plan, request, embedding, lost_pods, lost_hops)
            return None
        for signed, places in ((layer, hosts), (edge_layer, edges)):
            for place in places:
                sign(signed, place, plan.scheduler)
        return model.hosts.book(hosts, grants, *window), model.edges.book(
            edges, bandwidths, *window
        )

    def release(self, host_rows: Ints, edge_rows: Ints) -> None:
        self._model.hosts.release(host_rows)
        self._model.edges.release(edge_rows)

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
