"""Why a workflow took as long as it did: the stages that decided its end, and where they waited."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from conflict_sched.errors import printable
from conflict_sched.result.phases import PHASES, phases_of
from conflict_sched.result.record import Record, ready_times
from conflict_sched.result.workflows import first_unfinished

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from conflict_sched.workload.model.graph import Graph

#: Of a longer path, only the stages that lost the most time are split into phases.
MOST_STAGES = 200
_STAGES_SHOWN = 30
_UNSUBMITTED, _OTHERS = "not yet submitted", "in other stages"


@dataclass(frozen=True, eq=False, repr=False)
class WorkflowExplanation:
    """A workflow's timeline. Its realised critical path leads back from the stage that ended last,
    or from one that failed, through each stage's last parent.
    """

    #: Its row of the workflows table.
    workflow: pd.Series
    #: By `job_id`: when each stage was submitted, ready, started and finished, and `critical`.
    stages: pd.DataFrame
    #: By `job_id`, along the path: seconds `waiting for parents`, and then in each phase.
    path: pd.DataFrame
    #: Seconds of the whole path in each phase. If it finished, they add up to its response time.
    times: pd.Series

    def plot(self) -> "Figure":
        """Each stage's waits and run, with the critical path marked, and that path's phases."""
        from conflict_sched.result.plots.workflow import workflow

        return workflow(self.headline(), self.stages, self.times)

    def headline(self) -> str:
        one = self.workflow
        outcome = f"took {one['response_time']:,.1f} s"
        if one["status"] != "finished":
            outcome = f"was {one['status']} at job {self.path.index[-1]}"
        return (
            f"Workflow {one['workflow']} (stages: {one['stages']:,}) {outcome}. "
            f"Its tasks alone need {one['critical_path']:,.1f} s."
        )

    def __repr__(self) -> str:
        timeline = self.stages.loc[self.path.index, ["ready_time", "finish_time"]]
        path = timeline.join(self.path.loc[:, self.path.any()])
        options = {"float_format": "{:,.2f}".format, "max_rows": _STAGES_SHOWN}
        return printable(
            f"{self.headline()}\n\nThe stages that decided its end:\n{path.to_string(**options)}"
            f"\n\nAlong them:\n{self.times.to_frame('seconds').to_string(**options)}"
        )


def explain_workflow(record: Record, graph: "Graph", code: int) -> WorkflowExplanation:
    """`code` is its row of the workflows table."""
    jobs = record.jobs.assign(ready_time=ready_times(record.jobs)).reset_index(drop=True)
    workflow, rows = record.tables["workflows"].iloc[code], _realised_path(jobs, graph, code)
    on_path = jobs.take(rows)
    lost = (on_path["response_time"] - on_path["longest_task"]).fillna(np.inf)
    split = on_path.loc[lost.nlargest(MOST_STAGES).index]
    path = pd.DataFrame(list(phases_of(record, split)), split.index).fillna(0.0)
    path = path[[*path.columns.drop(PHASES[-1]), PHASES[-1]]].reindex(on_path.index)
    times = path.sum()
    if len(split) < len(rows):
        times[_OTHERS] = on_path["response_time"].drop(split.index).sum()
    if (late := on_path["ready_time"].iloc[0] - workflow["submit_time"]) > 0:
        times = pd.concat([pd.Series({_UNSUBMITTED: late}), times])
    path.insert(0, "waiting for parents", on_path["ready_time"] - on_path["submit_time"])
    stages = jobs[graph.workflow == code]
    stages = stages[["job_id", "submit_time", "ready_time", "start_time", "finish_time"]]
    stages = stages.assign(critical=stages.index.isin(rows)).set_index("job_id")
    return WorkflowExplanation(workflow, stages, path.set_axis(pd.Index(on_path["job_id"])), times)


def _realised_path(jobs: pd.DataFrame, graph: "Graph", code: int) -> list[int]:
    finish, submit = jobs["finish_time"].to_numpy(), jobs["submit_time"].to_numpy()
    last = first_unfinished(jobs, graph)[code]
    if last < 0:
        # Children first, so that a last stage that takes no time is on the path.
        stages = graph.order[graph.workflow[graph.order] == code][::-1]
        last = stages[finish[stages].argmax()]
    path = [int(last)]
    while len(parents := graph.parents_of(path[-1])):
        parent = parents[finish[parents].argmax()]
        if finish[parent] < submit[path[-1]]:
            break
        path.append(int(parent))
    return path[::-1]
