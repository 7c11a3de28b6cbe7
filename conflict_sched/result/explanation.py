"""Why one job took as long as it did."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError, printable
from conflict_sched.escaping import html_text
from conflict_sched.result.critical_path import WorkflowExplanation, explain_workflow
from conflict_sched.result.pending import pending, refusal_text
from conflict_sched.result.phases import phases_of, resizes
from conflict_sched.result.record import Record
from conflict_sched.result.workflows import stage_graph

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SIZES_SHOWN, _RESIZES_SHOWN = 9, 60


@dataclass(frozen=True)
class SizingGame:
    players: pd.DataFrame
    costs: pd.DataFrame
    setting: dict[str, float]


@dataclass(frozen=True, eq=False, repr=False)
class Explanation:
    """One job's time and size. `players`, `costs` and `setting` are those of a sizing game."""

    #: Its row of the jobs table.
    job: pd.Series
    #: Seconds in each phase. For a finished job they add up to its response time.
    times: pd.Series
    #: Each change in an elastic job's size: its `time`, and the containers `from` and `to`.
    resizes: pd.DataFrame
    #: Why no game is shown, if none is.
    note: str
    #: The job first and then its rivals, with the `containers` of each in the game's solution.
    players: pd.DataFrame
    #: For each size: the `cost`, the expected `conflicts`, and each term of the cost in seconds.
    costs: pd.DataFrame
    #: The other inputs of those costs.
    setting: dict[str, float]
    #: If its first attempt found no room, its row of `Result.pending`. Otherwise empty.
    refusals: pd.Series
    #: If the job is a stage: its workflow's timeline and critical path. Print it, or plot it.
    workflow: WorkflowExplanation | None = None

    def plot(self) -> "Figure":
        """The phases, any resizes and, if a game sized the job, each term of its cost by size."""
        from conflict_sched.result.plots.explanation import explanation

        chosen = self.players["containers"].iloc[0] if len(self.players) else 0
        return explanation(self._headline(), self.times, self._sizes(), self.costs, chosen)

    def __repr__(self) -> str:
        return self._of_job() + ("" if self.workflow is None else f"\n\n{self.workflow}")

    def _of_job(self) -> str:
        parts = [self._headline(), _text(self.times.to_frame("seconds"))]
        if len(self.refusals):
            parts.append(refusal_text(self.refusals))
        if len(self.resizes):
            table = _text(self.resizes, index=False, max_rows=_RESIZES_SHOWN)
            parts.append(f"It was resized, in containers:\n{table}")
        if self.costs.empty:
            return printable("\n\n".join([*parts, self.note]).strip())
        setting = ", ".join(f"{name} {value:.6g}" for name, value in self.setting.items())
        parts += [
            f"The game that sized it:\n{_text(self.players)}",
            "By size, against those rivals: its cost in seconds, and the claims that it would lose:"
            f"\n{_text(self._near_choice())}",
            f"Worked out from: {setting}.",
        ]
        return printable("\n\n".join(parts))

    def _repr_html_(self) -> str:
        return f'<pre class="tex2jax_ignore mathjax_ignore">{html_text(repr(self))}</pre>'

    def _headline(self) -> str:
        job = self.job
        outcome = f"took {job['response_time']:,.1f} s"
        if (blocked := self._ready_time() - job["submit_time"]) > 0:
            outcome += f", after {blocked:,.1f} s of waiting for its parents"
        if job["status"] != "finished":
            outcome = f"was {job['status']}: {job.get('status_reason', 'no reason was kept')}"
        size = f"tasks: {job['tasks']:,}, containers: {job['containers']:,}"
        return f"Job {job['job_id']} of {job['scheduler']} ({size}) {outcome}."

    def _ready_time(self) -> float:
        if self.workflow is None:
            return self.job["submit_time"]
        return self.workflow.stages["ready_time"].loc[self.job["job_id"]]

    def _sizes(self) -> pd.Series:
        """The size of a job that was resized, by the time from which it held, up to its end."""
        if self.resizes.empty:
            return pd.Series()
        job, changes = self.job, self.resizes
        times = [job["start_time"], *changes["time"], self._ready_time() + self.times.sum()]
        return pd.Series([*changes["from"], *[changes["to"].iloc[-1]] * 2], times)

    def _near_choice(self) -> pd.DataFrame:
        costs, chosen = self.costs, self.players["containers"].iloc[0]
        place = int(np.searchsorted(costs.index, chosen))
        spread = np.linspace(0, len(costs) - 1, _SIZES_SHOWN - 3).round()
        rows = np.unique(np.clip([*spread, place - 1, place, place + 1], 0, len(costs) - 1))
        shown = costs.iloc[rows.astype(int)].loc[:, costs.any()]
        return shown.assign(**{"": np.where(shown.index == chosen, "<- chosen", "")})


def explain_job(
    record: Record, job_id: Any, game: Callable[[int], SizingGame | str]
) -> Explanation:
    """`game` finds the game behind a row of the attempts table, or says why there is none."""
    jobs, attempts = record.jobs, record.attempts
    found = jobs[jobs["job_id"].astype(str) == str(job_id)]
    if found.empty:
        some = ", ".join(map(str, jobs["job_id"].head(3)))
        raise InputError(f"The run has no job {job_id!r}. Its jobs begin with: {some}.")
    job = found.iloc[0]
    (rows,) = np.nonzero(attempts["job_id"] == job["job_id"])
    own = attempts.iloc[rows]
    times, changes = next(phases_of(record, found)), resizes(record, job, own)
    # A job is sized anew at each attempt, up to the first that places something.
    sizing = (
        game(rows[own["accepted"].gt(0).argmax() if own["accepted"].any() else -1])
        if len(rows)
        else ""
    )
    refused = pending(record, found["job_id"])
    refusals = refused.iloc[0] if len(refused) else pd.Series()
    note = sizing if isinstance(sizing, str) else ""
    if isinstance(sizing, str):
        sizing = SizingGame(pd.DataFrame(), pd.DataFrame(), {})
    players, costs = sizing.players, sizing.costs
    workflow = None
    if (graph := stage_graph(record)) is not None:
        workflow = explain_workflow(record, graph, graph.workflow[jobs.index.get_loc(job.name)])
    setting = sizing.setting
    return Explanation(job, times, changes, note, players, costs, setting, refusals, workflow)


def _text(table: pd.DataFrame, **options: Any) -> str:
    return table.to_string(float_format=lambda value: f"{value:,.2f}", **options)
