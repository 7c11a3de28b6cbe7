"""`conflict-sched compare`: policies and architectures on the same seeds."""

from typing import Annotated, Any

from typer import Option

from conflict_sched.cli.options import Assignments, Overwrite, ScenarioFile, overrides
from conflict_sched.cli.output import say
from conflict_sched.cli.sweep import (
    SEEDS_HELP,
    Address,
    Arms,
    Exports,
    MetricNames,
    Vary,
    Workers,
    exporter,
    names_in,
    parse_values,
    varied,
)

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
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="The figure of the summary to compare by. Default: mean_response_time, or "
            "mean_workflow_response_time if there are workflows.",
        ),
    ] = None,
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
    """Compare policies or architectures over paired seeds. The first named is the baseline."""
    from conflict_sched.experiments.compare.compare import PLOT
    from conflict_sched.experiments.compare.compare import compare as run_comparison

    export = exporter(exports)
    comparison = run_comparison(
        scenario,
        sizing=_listed(sizing),
        placement=_listed(placement),
        architecture=_listed(architecture),
        vary=varied(vary, arms),
        seeds=seeds,
        metric=metric,
        overrides=overrides(assignments),
        out=out,
        overwrite=overwrite,
        address=address,
        workers=workers,
        metrics=names_in(metrics),
    )
    saved = f"Saved in {out}, with the plot {PLOT}." if out else "Add --out DIR to save a plot."
    say(f"{comparison}\n\n{saved}")
    export(comparison)


def _listed(texts: list[str] | None) -> list[Any] | None:
    return parse_values(",".join(texts)) if texts else None
