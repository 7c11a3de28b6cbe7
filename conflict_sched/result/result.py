"""The outcome of one run, in memory and in its folder."""

import json
import tomllib
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
import tomli_w

from conflict_sched.errors import InputError, check_version
from conflict_sched.folders import whole_folder
from conflict_sched.result.audit.checks import find_faults
from conflict_sched.result.record import Record, Tables

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FORMAT_VERSION = 1
MARKER = "summary.json"
# What a folder must hold to be read at all. A run writes more.
_FIGURES = ("jobs", "tasks", "finished_jobs", "conflicts")
_COLUMNS = {
    "jobs": ("job_id", "scheduler", "submit_time", "finish_time", "status"),
    "containers": ("job_id", "machine", "start_time", "end_time"),
    "machines": ("machine",),
    "attempts": ("job_id", "start_time", "end_time", "claims", "accepted"),
    "conflicts": ("time", "job_id", "machine", "cause", "winner"),
}


@dataclass(frozen=True, eq=False, repr=False)
class Result(Record):
    """Times are seconds, and resources in the workload's own units."""

    def __repr__(self) -> str:
        summary = self.summary
        mean = summary["mean_response_time"]
        return (
            f"<Result: {summary['finished_jobs']:,} of {summary['jobs']:,} jobs finished"
            + ("" if mean is None else f", mean response time {mean:,.1f} s")
            + f", {summary['conflicts']:,} conflicts>"
        )

    def _repr_html_(self) -> str:
        from conflict_sched.result.display import summary_html

        return summary_html(self)

    def plot(self) -> "Figure":
        """Response times, utilisation, conflicts and their attribution, in one figure."""
        from conflict_sched.result.plots.figures import overview

        return overview(self)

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
        """How many claims each scheduler lost to each other one."""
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

    def save(self, folder: str | PathLike[str], *, overwrite: bool = False) -> None:
        """Write a folder, whole or not at all."""
        with whole_folder(Path(folder), MARKER, overwrite) as fresh:
            (fresh / "scenario.toml").write_text(tomli_w.dumps(self.scenario), encoding="utf-8")
            (fresh / MARKER).write_text(json.dumps(self.summary, indent=2) + "\n", encoding="utf-8")
            for name, table in self.tables.items():
                table.to_parquet(fresh / f"{name}.parquet", index=False, write_page_checksum=True)

    @classmethod
    def load(cls, folder: str | PathLike[str]) -> "Result":
        """Read a folder that `save` wrote. Each table is read when it is first used."""
        folder = Path(folder).expanduser()
        if not (folder / MARKER).is_file():
            raise InputError(f"{folder} is not a run's folder: it has no {MARKER}.")
        summary = _read_summary(folder / MARKER)
        scenario = _read(
            folder / "scenario.toml", lambda f: tomllib.loads(f.read_text("utf-8-sig"))
        )
        found = sorted(file.stem for file in folder.glob("[!.]*.parquet"))
        files = {name: folder.resolve() / f"{name}.parquet" for name in [*_COLUMNS, *found]}
        tables = {name: partial(_read_table, file, _stamp(file)) for name, file in files.items()}
        return cls(summary, scenario, Tables(**tables))


def _read_summary(file: Path) -> dict[str, Any]:
    summary = _read(file, lambda file: json.loads(file.read_bytes()))
    if not isinstance(summary, dict) or "format_version" not in summary:
        raise InputError(f"{file} has no format_version: it is damaged, or not a run's summary.")
    check_version(summary["format_version"], FORMAT_VERSION, file)
    wrong = [name for name in _FIGURES if not isinstance(summary.get(name), int)]
    if not isinstance(summary.get("mean_response_time", ""), int | float | None):
        wrong.append("mean_response_time")
    if wrong:
        raise InputError(f"{file} is damaged: it has no number for {', '.join(wrong)}.")
    return summary


def _read_table(file: Path, stamp: tuple[int, int] | None) -> pd.DataFrame:
    # Otherwise a folder that was overwritten would mix its tables with the earlier run's summary.
    if _stamp(file) != stamp:
        raise InputError(f"{file} has changed since the result was loaded. Load it again.")
    if stamp is None:
        raise InputError(f"{file} is missing.")
    table = _read(file, partial(pd.read_parquet, page_checksum_verification=True))
    if missing := [name for name in _COLUMNS.get(file.stem, ()) if name not in table]:
        raise InputError(f"{file} is damaged: it has no column {', '.join(missing)}.")
    return table


def _stamp(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_mtime_ns, file.stat().st_size) if file.is_file() else None


def _read(file: Path, reader: Callable[[Path], Any]) -> Any:
    try:
        return reader(file)
    except (OSError, ValueError, KeyError, TypeError, pa.ArrowException) as error:
        raise InputError(f"Cannot read {file}: {getattr(error, 'strerror', '') or error}") from None
