"""A run's workflows: their table and their figures, from the jobs table alone."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conflict_sched.result.metrics import bounded
from conflict_sched.result.record import Record, Tables
from conflict_sched.workload.model.stages import graph_of, written_parents
from conflict_sched.workload.parsing import values

if TYPE_CHECKING:
    from conflict_sched.workload.model.graph import Graph

Figures = dict[str, Any]


def stage_graph(record: Record) -> "Graph | None":
    """In a run of an earlier release, `parents` and `workflow` were the user's own columns."""
    return graph_of(record.jobs, "The jobs table") if "workflows" in record.tables else None


def report_workflows(graph: "Graph | None", tables: Tables, summary: Figures) -> None:
    """Add the table `workflows`, and its figures overall and for each scheduler."""
    if graph is None:
        return
    jobs = tables["jobs"]
    if "parents" in jobs:  # a table that was changed by hand may have them in any form
        jobs = tables["jobs"] = jobs.assign(parents=written_parents(jobs["job_id"], graph))
    table = tables["workflows"] = _table(jobs, graph)
    measured = table[table["measured"]]
    finished = measured[measured["status"] == "finished"]
    response = finished["response_time"]
    times = {"mean": response.mean(), **{f"p{n}": response.quantile(n / 100) for n in (50, 90, 99)}}
    summary |= {
        "workflows": len(measured),
        "finished_workflows": len(finished),
        "unfinished_workflows": len(measured) - len(finished),
        **{f"{name}_workflow_response_time": _figure(time) for name, time in times.items()},
        "mean_workflow_stretch": _figure(finished["stretch"].mean()),
    }
    for name, figures in _by_scheduler(jobs, table.take(graph.workflow), summary).items():
        summary["schedulers"][name] |= figures


def _table(jobs: pd.DataFrame, graph: "Graph") -> pd.DataFrame:
    first = jobs.take(graph.first_job).reset_index(drop=True)
    finish = graph.largest(jobs["finish_time"])
    response = finish - first["submit_time"].to_numpy()
    path = graph.critical_paths(jobs["longest_task"], jobs["submit_time"])
    failed = first_unfinished(jobs, graph)
    status = np.where(failed >= 0, jobs["status"].array.take(failed), "finished")
    return pd.DataFrame(
        {
            "workflow": _names(jobs, graph),
            "scheduler": first["scheduler"],
            "stages": np.bincount(graph.workflow),
            "tasks": np.bincount(graph.workflow, jobs["tasks"]).astype(np.int64),
            "submit_time": first["submit_time"],
            "finish_time": finish,
            "response_time": response,
            "critical_path": path,
            "stretch": bounded(response, path),
            "status": pd.array(status, "str"),
            "measured": first["measured"],
        }
    )


def first_unfinished(jobs: pd.DataFrame, graph: "Graph") -> np.ndarray:
    """For each workflow, a stage that did not finish though its parents did, or -1."""
    failed = graph.order[(jobs["status"] != "finished").to_numpy()[graph.order]]
    workflows, places = np.unique(graph.workflow[failed], return_index=True)
    first = np.full(graph.workflows, -1)
    first[workflows] = failed[places]
    return first


def _names(jobs: pd.DataFrame, graph: "Graph") -> pd.Series:
    """A workflow that has no name goes by the id of its first job."""
    names = jobs["job_id"].take(graph.first_job).reset_index(drop=True)
    if "workflow" not in jobs:
        return names
    given = values.text(jobs["workflow"])
    given = given.where(given != "").groupby(graph.workflow).first()
    return values.as_integers(given.fillna(values.text(names)))


def _by_scheduler(jobs: pd.DataFrame, theirs: pd.DataFrame, summary: Figures) -> Figures:
    """`theirs` has each job's workflow. Schedulers share a workflow as they share its stages."""
    share = jobs["measured"].to_numpy() / theirs["stages"].to_numpy()
    counts = (theirs["status"] == "finished").to_numpy() & jobs["measured"].to_numpy()
    amounts = {
        "response_time": theirs["response_time"].to_numpy() * share,
        **{name: jobs[name].to_numpy() for name in ("containers", "charge") if name in jobs},
    }
    columns = {"finished": share * counts, "unfinished": share * ~counts}
    columns |= {name: np.where(counts, amount, 0) for name, amount in amounts.items()}
    sums = pd.DataFrame(columns, jobs.index).groupby(jobs["scheduler"]).sum()
    return {
        scheduler: {
            # Rounded, so that the thirds of a whole workflow add up to 1.
            **{f"{name}_workflows": round(own[name], 9) for name in ("finished", "unfinished")},
            **{
                f"mean_workflow_{n}": _figure(own[n] / (own["finished"] or np.nan)) for n in amounts
            },
        }
        for scheduler, own in sums.reindex(summary["schedulers"], fill_value=0.0)
        .to_dict("index")
        .items()
    }


def _figure(value: float) -> float | None:
    return None if np.isnan(value) else float(value)
