"""No edge carries more than it can, every link has its path, and grants are within their range."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record

_TOLERANCE = 1e-8
_BOOKING = ["job_id", "booking"]
_LINK = [*_BOOKING, "link"]
_SPAN = ["start_time", "end_time"]


def check(record: Record) -> Iterator[str]:
    tables = record.tables
    if "pod" not in tables["containers"] and "routes" not in tables:
        return
    jobs, edges = tables["jobs"], tables["edges"].set_index("edge", drop=False)
    # Runs that number no bookings have one for each job.
    booked = (tables[name] for name in ("containers", "links", "routes"))
    pods, links, routes = (table.assign(booking=table.get("booking", 0)) for table in booked)
    yield from _over_capacity(routes, edges)
    yield from _out_of_range(pods, "A pod")
    yield from _out_of_range(links, "A link")
    ran = jobs[jobs["status"] == "finished"]
    served = ran["job_id"].map(links["job_id"].value_counts()).fillna(0)
    bookings = ran["job_id"].map(pods.groupby("job_id")["booking"].nunique())
    yield from fault(ran[served != ran["links"] * bookings], "job_id", "Ran without all its links")
    if record.scenario["pods"]["admission"] == "online":
        late = ran["finish_time"] > ran.get("deadline", np.inf)
        yield from fault(ran[late], "job_id", "Was admitted online but missed its deadline")

    # The network's first vertices are the machines, in order.
    vertex = pd.Index(tables["machines"]["machine"]).get_indexer(pods["machine"])
    at = pods.assign(vertex=vertex).set_index([*_BOOKING, "pod"])
    links = links.join(at[["vertex", *_SPAN]], on=[*_BOOKING, "source"])
    links = links.join(at["vertex"].rename("target"), on=[*_BOOKING, "destination"])
    yield from _broken_paths(links, routes.join(edges[["first", "second"]], on="edge"))


def _over_capacity(routes: pd.DataFrame, edges: pd.DataFrame) -> Iterator[str]:
    ends = routes.assign(time=routes["end_time"], bandwidth=-routes["bandwidth"])
    # Ends come first and the sort is stable, so bandwidth freed at an instant can be reused at it.
    steps = pd.concat([ends, routes.assign(time=routes["start_time"])], ignore_index=True)
    steps = steps.sort_values("time", kind="stable")
    used = steps.groupby("edge")["bandwidth"].cumsum()
    within = used <= steps["edge"].map(edges["bandwidth"]) * (1 + _TOLERANCE)
    yield from fault(steps[~within], "edge", "Over its bandwidth")


def _out_of_range(table: pd.DataFrame, what: str) -> Iterator[str]:
    for name in table.columns:
        if f"{name}_min" in table:
            within = table[name].between(table[f"{name}_min"], table[f"{name}_max"])
            yield from fault(table[~within], "job_id", f"{what}'s {name} is outside its range")


def _broken_paths(links: pd.DataFrame, routes: pd.DataFrame) -> Iterator[str]:
    """Walk all links from their sources, a hop at a time. One that goes astray stays lost."""
    link = pd.MultiIndex.from_frame(links[_LINK]).get_indexer(
        pd.MultiIndex.from_frame(routes[_LINK])
    )
    yield from fault(routes[link < 0], "job_id", "Reserves an edge for no link")
    routes, link = routes[link >= 0], link[link >= 0]
    terms = ["bandwidth", *_SPAN]
    differs = (routes[terms].to_numpy() != links[terms].to_numpy()[link]).any(axis=1)
    yield from fault(routes[differs], "job_id", "An edge does not hold what its link was granted")
    vertex, ends = (
        links["vertex"].to_numpy(float, copy=True),
        routes[["first", "second"]].to_numpy(),
    )
    for rows in routes.groupby("hop").indices.values():
        here, (first, second) = vertex[link[rows]], ends[rows].T
        vertex[link[rows]] = np.select([here == first, here == second], [second, first], np.nan)
    astray = vertex != links["target"]
    yield from fault(links[astray], "job_id", "A link's path does not join its pods")
