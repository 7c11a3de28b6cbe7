"""`conflict-sched compare`: policies and architectures on the same seeds."""

from typing import Annotated, Any

from typer import Option

from conflict_sched.cli.options import Assignments, Overwrite, ScenarioFile, names_in, overrides
from conflict_sched.cli.output import say
from conflict_sched.cli.sweep import (
    SEEDS_HELP,
    Address,
    Arms,
    MetricNames,
    Vary,
    Workers,
    parse_values,
    varied,
)
from conflict_sched.cli.table import Baseline, Best, Exports, Layout, Metric, Pivot, Within

_LIST = "A,B,..."


def compare(
    scenario: ScenarioFile = None,
    sizing: Annotated[list[str] | None, Option(metavar=_LIST, help="Sizing policies.")] = None,
    placement: Annotated[
        list[str] | None, Option(metavar=_LIST, help="Placement policies.")
    ] = None,
    architecture: Annotated[list[str] | None, Option(metavar=_LIST, help="Architectures.")] = None,
    vary: Vary = None,
    arms: Arms = None,
    seeds: Annotated[int, Option(metavar="N", help=SEEDS_HELP)] = 5,
    metric: Metric = None,
    baseline: Baseline = None,
    within: Within = None,
    pivot: Pivot = None,
    best: Best = None,
    assignments: Assignments = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="Save the runs, the table and a plot here.")
    ] = None,
    overwrite: Overwrite = False,
    address: Address = None,
    workers: Workers = None,
    metrics: MetricNames = None,
    exports: Exports = None,
) -> None:
    """Compare policies or architectures over paired seeds. The first is the default baseline."""
    from conflict_sched.experiments.compare.compare import PLOT, axes_of, check_folder
    from conflict_sched.experiments.compare.compare import compare as run_comparison

    axes = axes_of(_listed(sizing), _listed(placement), _listed(architecture), varied(vary, arms))
    layout = Layout(metric, baseline, within, pivot, best, exports)
    layout.check(axes)
    if out is not None:
        check_folder(out, overwrite)
    comparison = run_comparison(
        scenario,
        vary=axes,
        seeds=seeds,
        metric=metric,
        baseline=baseline,
        within=layout.keys,
        overrides=overrides(assignments),
        address=address,
        workers=workers,
        metrics=names_in(metrics),
    )
    # The table comes first, so that a full disk does not cost it too.
    shown = layout.of(comparison)
    say(f"{shown}\n")
    if out is not None:
        comparison.save(out, overwrite=overwrite)
    say(f"Saved in {out}, with the plot {PLOT}." if out else "Add --out DIR to save a plot.")
    layout.export(shown)


def _listed(texts: list[str] | None) -> list[Any] | None:
    return parse_values(",".join(texts)) if texts else None
