"""No job is tried before its parents have finished, and the workflows follow from their stages."""

from collections.abc import Iterator
from graphlib import TopologicalSorter

import numpy as np
import pandas as pd

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record, ready_times


def check(record: Record) -> Iterator[str]:
    if "workflows" not in record.tables and "workflows" not in record.summary:
        return
    jobs = record.jobs.reset_index(drop=True)
    edges = _edges(jobs)
    yield from fault(jobs.take(edges["child"][edges["parent"] < 0]), "job_id", "Lacks a parent")
    edges = edges[edges["parent"] >= 0]
    yield from _order(record, jobs, edges)
    yield from _workflows(record, jobs, edges)


def arrivals(record: Record) -> pd.Series:
    """For each job, the submission of its workflow, or else its own."""
    submitted = record.jobs["submit_time"]
    if "workflows" not in record.tables:
        return submitted
    jobs = record.jobs.reset_index(drop=True)
    return submitted.groupby(_workflow_codes(jobs, _edges(jobs))).transform("min")


def _edges(jobs: pd.DataFrame) -> pd.DataFrame:
    """By row of the jobs table, and -1 for a parent that is not there."""
    cells = jobs.get("parents", pd.Series("", jobs.index)).astype(str)
    named = cells[cells != ""].str.split(";").explode()
    rows = pd.Index(jobs["job_id"].astype(str)).get_indexer(named)
    return pd.DataFrame({"parent": rows, "child": named.index.to_numpy(np.int64)})


def _workflow_codes(jobs: pd.DataFrame, edges: pd.DataFrame) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    links = [edges[edges["parent"] >= 0]]
    for names in (
        jobs[name].astype(str).fillna("") for name in ("workflow", "part_of") if name in jobs
    ):
        rows = jobs.index.to_series()[names != ""]
        links.append(pd.DataFrame({"parent": rows.groupby(names).transform("min"), "child": rows}))
    ends = pd.concat(links).to_numpy(np.int64).T
    matrix = coo_array((np.ones(ends.shape[1]), tuple(ends)), (len(jobs), len(jobs)))
    return pd.factorize(connected_components(matrix, directed=False)[1])[0]


def _order(record: Record, jobs: pd.DataFrame, edges: pd.DataFrame) -> Iterator[str]:
    parents = jobs[["finish_time", "status"]].take(edges["parent"]).set_axis(edges["child"])
    ends = parents["finish_time"].fillna(np.inf).groupby("child").max()
    due = np.maximum(jobs["submit_time"], ends.reindex(jobs.index, fill_value=-np.inf))
    wrong = ready_times(jobs).fillna(np.inf) != due
    yield from fault(jobs[wrong], "job_id", "Its ready_time is not when its parents had finished")
    for table, verb in ((record.attempts, "Was tried"), (record.containers, "Ran")):
        first = jobs["job_id"].map(table.groupby("job_id")["start_time"].min())
        early = (first < due) & jobs.index.isin(ends.index)
        yield from fault(jobs[early], "job_id", f"{verb} before its parents had finished")
    failed = parents["status"][parents["status"] != "finished"]
    is_alike = (failed == jobs["status"].to_numpy()[failed.index]).groupby("child").any()
    others = jobs.take(is_alike.index[~is_alike])
    # One that is too large for the cell ends as it arrives, whatever becomes of its parents.
    others = others[(others["status"] != "unschedulable") | (others["attempts"] > 0)]
    yield from fault(others, "job_id", "Did not end as the unfinished job that it follows")


def _earliest_ends(jobs: pd.DataFrame, edges: pd.DataFrame, offsets: pd.Series) -> list[float]:
    parents: dict[int, list[int]] = {}
    for parent, child in edges.itertuples(index=False):
        parents.setdefault(child, []).append(parent)
    lengths, ends = jobs["longest_task"].tolist(), (offsets + jobs["longest_task"]).tolist()
    for job in TopologicalSorter(parents).static_order():
        ends[job] = max([ends[job], *(ends[one] + lengths[job] for one in parents.get(job, ()))])
    return ends


def _workflows(record: Record, jobs: pd.DataFrame, edges: pd.DataFrame) -> Iterator[str]:
    codes, table = _workflow_codes(jobs, edges), record.tables["workflows"]
    submit = jobs["submit_time"].groupby(codes).min()
    if len(table) != len(submit):
        yield f"The table has {len(table):,} workflows, but the jobs form {len(submit):,}."
        return
    finish = jobs["finish_time"].groupby(codes).max(skipna=False)
    ends = _earliest_ends(jobs, edges, jobs["submit_time"] - submit.to_numpy()[codes])
    response, path = finish - submit, pd.Series(ends).groupby(codes).max()
    stretch = (response / path.clip(10)).clip(1)
    names = ["submit_time", "finish_time", "response_time", "critical_path", "stretch"]
    found = np.column_stack([submit, finish, response, path, stretch])
    agree = np.isclose(table[names], found, 1e-9, 0, equal_nan=True).all(axis=1)
    agree &= (table["status"] == "finished").to_numpy() == finish.notna().to_numpy()
    yield from fault(table[~agree], "workflow", "Its own and its stages' figures disagree")
    measured = jobs["measured"].groupby(codes).all()
    response = response[measured]
    figures = {
        "workflows": len(response),
        "finished_workflows": response.count(),
        "unfinished_workflows": response.isna().sum(),
        "mean_workflow_response_time": response.mean(),
        **{f"p{n}_workflow_response_time": response.quantile(n / 100) for n in (50, 90, 99)},
        "mean_workflow_stretch": stretch[measured].mean(),
    }
    for field, value in figures.items():
        stated = record.summary[field]
        if not np.isclose(np.nan if stated is None else stated, value, 1e-9, 0, equal_nan=True):
            yield f"The summary has {field} = {stated}, but the tables give {value}."
