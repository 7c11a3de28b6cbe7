"""`conflict-sched table`, and the options that lay out the table of a comparison or a sweep."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from conflict_sched.cli.options import names_in
from conflict_sched.cli.output import say
from conflict_sched.errors import InputError

if TYPE_CHECKING:
    from conflict_sched.experiments.tables.pivot import GridResults
    from conflict_sched.experiments.tables.view import View


class End(StrEnum):
    LOWEST = "lowest"
    HIGHEST = "highest"
    NONE = "none"


Metric = Annotated[
    str | None,
    Option(
        metavar="NAME",
        help="The figure of the summary to compare by. Default: mean_response_time, or "
        "mean_workflow_response_time if there are workflows.",
    ),
]
Baseline = Annotated[
    str | None, Option(metavar="ARM", help="Set the other arms against this one, seed by seed.")
]
Within = Annotated[
    list[str] | None,
    Option(
        metavar="KEY,...",
        help="Compare arms at each value of these keys, or of none. Default: the keys of the "
        "workload, the cluster and failures, and schedulers.count.",
    ),
]
Pivot = Annotated[
    str | None, Option(metavar="KEY", help="Give each value of this key a column of the table.")
]
Best = Annotated[
    End | None, Option(help="Mark the best mean of each group. --pivot does so by default.")
]
Exports = Annotated[
    list[Path] | None,
    Option(
        "--export",
        metavar="FILE",
        help="For a paper: the table as .tex or .md, or the figure as .pdf. May be repeated.",
    ),
]


@dataclass(frozen=True)
class Layout:
    metric: str | None
    baseline: str | None
    within: list[str] | None
    pivot: str | None
    best: End | None
    exports: list[Path] | None

    @property
    def keys(self) -> list[str] | None:
        """The keys of --within."""
        return [key for key in names_in(self.within) if key != "none"] if self.within else None

    def check(self, axes: dict[str, Any]) -> None:
        """Refuse what can be refused before any run is spent."""
        from conflict_sched.experiments.batch.grid import Grid
        from conflict_sched.experiments.tables.pairing import Pairing
        from conflict_sched.experiments.tables.pivot import pairing_for

        exporter(self.exports)
        points = Grid.of(axes, None, 0).points()
        if self.pivot is not None:
            pairing_for(points, self.pivot, self.baseline, self.keys)
        elif self.baseline is not None or self.within or self.best:
            Pairing.of(points, self.baseline, self.keys)

    def of(self, done: "GridResults") -> "View":
        best = None if self.best is None else self.best != End.NONE and self.best.value
        if self.pivot is None:
            return done.showing(self.metric, self.baseline, self.keys, best)
        return done.pivot(self.pivot, self.metric, self.baseline, self.keys, best)

    def export(self, shown: "View") -> None:
        exporter(self.exports)(shown)


def exporter(files: list[Path] | None) -> Callable[[Any], None]:
    """Checks the files now, before any run is spent, and returns what writes them."""
    from conflict_sched.experiments.batch.paper import check_export

    for file in files or []:
        check_export(file)

    def write(subject: Any) -> None:
        for file in files or []:
            subject.export(file)
            say(f"Wrote {file}")

    return write


def table(
    folder: Annotated[
        str,
        Argument(
            metavar="DIR", help="The folder of a comparison or a sweep, or a sweep's s3:// address."
        ),
    ],
    metric: Metric = None,
    baseline: Baseline = None,
    within: Within = None,
    pivot: Pivot = None,
    best: Best = None,
    exports: Exports = None,
) -> None:
    """Print or export another table of a saved comparison or sweep. Nothing is run again."""
    from conflict_sched.experiments.batch.store import Store
    from conflict_sched.experiments.compare.compare import MARKER, Comparison
    from conflict_sched.experiments.sweep.sweep import Sweep

    export = exporter(exports)
    is_comparison = Path(folder, MARKER).expanduser().is_file()
    if not is_comparison and not Store(folder).exists():
        raise InputError(f"{folder} holds no comparison or sweep. Name a folder that --out wrote.")
    done = Comparison.load(folder) if is_comparison else Sweep.load(folder)
    shown = Layout(metric, baseline, within, pivot, best, exports).of(done)
    say(shown)
    export(shown)
