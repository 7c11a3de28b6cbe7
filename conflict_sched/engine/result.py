"""The outcome of one run, as users meet it."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from conflict_sched.errors import InputError
from conflict_sched.result.audit.checks import find_faults
from conflict_sched.result.explanation import Explanation, explain_job
from conflict_sched.result.folder import read_folder, write_folder
from conflict_sched.result.lead import brief_lead
from conflict_sched.result.metrics import metric
from conflict_sched.result.pending import pending
from conflict_sched.result.record import Record

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from conflict_sched.scenario.loading import Scenario
    from conflict_sched.workload.model.workload import Workload


@dataclass(frozen=True, eq=False, repr=False)
class Result(Record):
    """Times are seconds, and resources in the workload's own units."""

    #: What was run, including any objects that the saved scenario can only name.
    _source: "tuple[Scenario, Workload] | None" = None

    def __repr__(self) -> str:
        summary = self.summary
        mean = summary["mean_response_time"]
        return (
            f"<Result: {brief_lead(summary)}"
            f"{summary['finished_jobs']:,} of {summary['jobs']:,} jobs finished"
            + ("" if mean is None else f", mean response time {mean:,.1f} s")
            + f", {summary['conflicts']:,} conflicts>"
        )

    def _repr_html_(self) -> str:
        from conflict_sched.result.display import summary_html

        return summary_html(self)

    def plot(self) -> "Figure":
        """Sizes chosen, slowdown by size, utilisation and who won conflicts, in one figure."""
        from conflict_sched.result.plots.figures import overview

        return overview(self)

    def plot_sizes(self) -> "Figure":
        """The containers that finished jobs got, and their slowdown, by their number of tasks."""
        from conflict_sched.result.plots.figures import by_size

        return by_size(self)

    def plot_response_times(self, *others: "Result") -> "Figure":
        """The share of jobs finished within each time, beside that of any other runs."""
        from conflict_sched.result.plots.figures import response_times

        if not all(isinstance(other, Result) for other in others):
            raise InputError("Give each other run as a Result: a.plot_response_times(b, c).")
        return response_times([self, *others])

    def plot_utilisation(self, *, start: float | None = None, end: float | None = None) -> "Figure":
        """The share of each resource that containers hold, between two times of the run."""
        from conflict_sched.result.plots.figures import utilisation

        return utilisation(self, start, end)

    def plot_conflicts(self, *, start: float | None = None, end: float | None = None) -> "Figure":
        """The rate of rejected claims by cause, between two times of the run."""
        from conflict_sched.result.plots.figures import conflicts

        return conflicts(self, start, end)

    def plot_attribution(self) -> "Figure":
        """How many claims each scheduler lost to each other one.

        Each row also gives the median age of the loser's view, and the share of its lost claims
        that would have fitted. Beyond 24 schedulers, those least involved share a row and a column.
        """
        from conflict_sched.result.plots.figures import attribution

        return attribution(self)

    def plot_timeline(
        self,
        machines: Iterable[int | str] | None = None,
        *,
        start: float | None = None,
        end: float | None = None,
    ) -> "Figure":
        """What each scheduler holds on these machines, or on the four with the most conflicts."""
        from conflict_sched.result.plots.timeline import timeline

        return timeline(self, machines, start, end)

    def audit(self) -> list[str]:
        """What is wrong with the tables, by checks that share no code with the engine."""
        return find_faults(self)

    def metric(self, name: str) -> float | dict[str, float]:
        """A built-in metric of the measured jobs, such as "start_delay" or "jain_owner".

        With "_by_size", "_by_class", "_by_owner" or "_by_" any column, it is one for each group.
        """
        return metric(self, name)

    def pending(self) -> pd.DataFrame:
        """For each job that at first found no room, how many machines each filter refused it.

        The index is `job_id`. After the `time`, the columns are in kube-scheduler's order. A
        machine counts under the first filter that refuses it, or under each resource that it lacks.
        """
        return pending(self)

    def explain(self, job_id: int | str, *, workload: "Workload | None" = None) -> Explanation:
        """Where a job's time went and, under `nash`, why it got its size. Print it, or plot it.

        The decision is found by repeating the run up to it. A result that was loaded needs its
        `workload` for that, if the run was given one.
        """
        from conflict_sched.engine.repeat import repeat_decision

        return explain_job(
            self, job_id, lambda at: repeat_decision(self, at, self._source, workload)
        )

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder, whole or not at all."""
        write_folder(self, Path(folder), overwrite)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Result":
        """Read a folder that `save` wrote. Each table is read when it is first used."""
        return cls(**vars(read_folder(Path(folder).expanduser())))
