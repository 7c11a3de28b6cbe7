"""The tables and figures of a run of pods: what was granted, fragmentation, footprint, utility."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.commit.bookings.model import GROUPS, Model
from conflict_sched.commit.bookings.plans import Embedding
from conflict_sched.compiled.state import Floats, IntGrid, Ints
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.record.reasons import reasons
from conflict_sched.simulation.record.tables import ready_times
from conflict_sched.simulation.setup import Setup

_NOTHING = np.zeros(0, np.int64)


@dataclass
class Booking:
    """A job that loses its pods to a failure books again."""

    job: int
    embedding: Embedding
    row: int  # of its first pod's claim


Booked = list[Booking]


def add_report(
    run: Run, setup: Setup, model: Model, booked: Booked, tables: Tables, summary: dict[str, Any]
) -> None:
    pods, links = _pods(run, setup, model, booked), _links(model, booked)
    routes = _routes(run, links, booked)
    footprint = tables["footprint"] = _footprint(setup, model, pods, routes)
    figures = _job_figures(run, setup, pods, links)

    def least(job: int) -> IntGrid:
        return model.demands.of(job).low

    jobs = tables["jobs"] = tables["jobs"].assign(
        links=np.diff(model.demands.first_link),
        **figures,
        own_pods="pods" in setup.workload.extras,
        status_reason=reasons(run, setup, least),
    )
    pods["machine"] = setup.machines["machine"].array.take(pods["machine"].to_numpy())
    for name, table in {"containers": pods, "links": links, "routes": routes}.items():
        table.insert(0, "job_id", jobs["job_id"].array.take(table.pop("job").to_numpy()))
        tables[name] = table
    tables["edges"] = _edges(setup, model)
    if GROUPS in setup.published:
        tables["machines"] = tables["machines"].assign(pod_group=setup.published[GROUPS])

    for name in figures:
        mean = jobs[name][jobs["measured"]].mean()
        summary[f"mean_{name}"] = None if np.isnan(mean) else float(mean)
    begin = float(run.jobs.submit[0]) + setup.scenario.workload.warmup if len(jobs) else 0.0
    summary.update(_time_averages(footprint, begin, max(run.now, begin)))


def _rows(first: Ints, booked: Booked) -> tuple[Ints, Ints, Ints, Ints]:
    """For each booked pod or link: its booking, job, number in that job, and row of demands."""
    jobs = np.array([one.job for one in booked], np.int64)
    counts = first[jobs + 1] - first[jobs]
    booking, number = np.arange(len(jobs)).repeat(counts), _counting(counts)
    return booking, jobs[booking], number, first[jobs[booking]] + number


def _counting(counts: Ints) -> Ints:
    return np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)


def _span(run: Run, booked: Booked, booking: Ints) -> dict[str, Floats]:
    """A booking's pods start together and are released together."""
    starts = np.array([one.embedding.start for one in booked], float)
    ends = run.claims.end[np.array([one.row for one in booked], np.int64)]
    return {"start_time": starts[booking], "end_time": ends[booking]}


def _pods(run: Run, setup: Setup, model: Model, booked: Booked) -> pd.DataFrame:
    demands = model.demands
    booking, job, number, rows = _rows(demands.first_pod, booked)
    machine = np.concatenate([_NOTHING, *(one.embedding.hosts for one in booked)])
    granted = np.concatenate([demands.low[:0], *(one.embedding.grants for one in booked)])
    columns: dict[str, Any] = {"job": job, "machine": machine, **_span(run, booked, booking)}
    columns |= dict.fromkeys(setup.resources, 0.0)
    for suffix, units in {
        "": granted,
        "_min": demands.low[rows],
        "_max": demands.high[rows],
    }.items():
        names = (name + suffix for name in setup.workload.resources)
        columns |= zip(names, (units / model.scale).T, strict=True)
    return pd.DataFrame(columns | {"pod": number, "booking": booking})


def _links(model: Model, booked: Booked) -> pd.DataFrame:
    booking, job, number, rows = _rows(model.demands.first_link, booked)
    source, destination, low, high = model.demands.links[rows].T
    granted = np.concatenate([_NOTHING, *(one.embedding.bandwidths for one in booked)])
    hops = np.concatenate([_NOTHING, *(one.embedding.hops() for one in booked)])
    amounts = {"bandwidth": granted, "bandwidth_min": low, "bandwidth_max": high}
    return pd.DataFrame(
        {"job": job, "link": number, "source": source, "destination": destination, "hops": hops}
        | {name: units / model.edge_scale for name, units in amounts.items()}
        | {"booking": booking}
    )


def _routes(run: Run, links: pd.DataFrame, booked: Booked) -> pd.DataFrame:
    hops = links["hops"].to_numpy()
    names = ("booking", "job", "link", "bandwidth")
    booking, job, link, bandwidth = (links[name].to_numpy().repeat(hops) for name in names)
    edge = np.concatenate([_NOTHING, *(path for one in booked for path in one.embedding.paths)])
    columns = {"job": job, "link": link, "hop": _counting(hops), "edge": edge}
    return pd.DataFrame(
        columns | _span(run, booked, booking) | {"bandwidth": bandwidth, "booking": booking}
    )


def _edges(setup: Setup, model: Model) -> pd.DataFrame:
    first, second = model.network.edges.T
    ends = {"edge": np.arange(len(first)), "first": first, "second": second}
    return pd.DataFrame(ends).assign(bandwidth=setup.scenario.pods.edge_bandwidth)


def _job_figures(
    run: Run, setup: Setup, pods: pd.DataFrame, links: pd.DataFrame
) -> dict[str, Floats]:
    """Of each job's last booking. NaN for a job that never ran, and for a share of nothing."""
    last = pods.groupby("job")["booking"].max()
    pods, links = (table[table["booking"].isin(last)] for table in (pods, links))
    resources, jobs = list(setup.workload.resources), range(len(run.jobs.submit))
    granted = pods.groupby("job")[resources].sum().reindex(jobs)
    most = pods.groupby("job")[[f"{name}_max" for name in resources]].sum().reindex(jobs)
    by_link = links.groupby("job")[["bandwidth", "bandwidth_max"]].sum().reindex(jobs)
    return {
        "delay": run.progress.started - ready_times(run, setup),
        "utility": (granted.sum(axis=1) / most.sum(axis=1)).to_numpy(),
        "resource_utility": (granted / most.to_numpy()).mean(axis=1).to_numpy(),
        "link_utility": (by_link["bandwidth"] / by_link["bandwidth_max"]).to_numpy(),
    }


def _footprint(
    setup: Setup, model: Model, pods: pd.DataFrame, routes: pd.DataFrame
) -> pd.DataFrame:
    """A row for each time at which a job starts or ends, which holds until the next."""
    times, edges = np.unique(pods[["start_time", "end_time"]]), len(model.network.edges)
    columns = {
        "time": times,
        "host_fragmentation": _active(times, pods, "machine") / len(setup.machines),
        "edge_fragmentation": _active(times, routes, "edge") / edges,
    }
    for name, total in zip(setup.workload.resources, setup.capacity.sum(axis=0), strict=False):
        columns[f"{name}_footprint"] = _held(times, pods, pods[name]) / (total or 1.0)
    total = edges * setup.scenario.pods.edge_bandwidth
    columns["edge_footprint"] = _held(times, routes, routes["bandwidth"]) / total
    return pd.DataFrame(columns)


def _held(times: Floats, claims: pd.DataFrame, amounts: Any) -> Floats:
    def level(weights: Any) -> Floats:
        starts, ends = (times.searchsorted(claims[end]) for end in ("start_time", "end_time"))
        steps = np.bincount(starts, weights, len(times)) - np.bincount(ends, weights, len(times))
        return steps.cumsum().astype(float)

    return np.where(level(None) > 0, level(amounts), 0.0)  # exactly, whatever rounding has left


def _active(times: Floats, claims: pd.DataFrame, place: str) -> Floats:
    """How many places have a claim. Each claim counts from where its place's earlier ones end."""
    claims = claims.sort_values("start_time", kind="stable")
    covered = claims.groupby(place)["end_time"].cummax().groupby(claims[place]).shift()
    spans = {end: np.fmax(claims[end], covered) for end in ("start_time", "end_time")}
    return _held(times, pd.DataFrame(spans), None)


def _time_averages(footprint: pd.DataFrame, begin: float, end: float) -> dict[str, float]:
    seconds = np.diff(np.maximum(footprint["time"], begin), append=end)
    totals = footprint.drop(columns="time").mul(seconds, axis=0).sum()
    return {str(name): float(total / (end - begin or 1.0)) for name, total in totals.items()}
