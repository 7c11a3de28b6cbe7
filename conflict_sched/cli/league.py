"""`conflict-sched league`: sizing policies against tuned simple rules, over many scenarios."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from conflict_sched.cli.options import Assignments, overrides
from conflict_sched.cli.output import say
from conflict_sched.cli.sweep import Address, Exports, MetricNames, Workers, exporter, names_in


def league(
    scenarios: Annotated[
        list[str] | None,
        Argument(help="Scenario files, built-in scenarios' names, or all. Default: all."),
    ] = None,
    policy: Annotated[
        str, Option(metavar="NAME,...", help="Sizing policies, built in or as module:Name.")
    ] = "nash",
    traces: Annotated[
        list[Path] | None,
        Option(
            "--trace",
            metavar="PATH",
            help="Add the scenarios of a google-2011 folder or of a .tr file. May be repeated.",
        ),
    ] = None,
    seeds: Annotated[int, Option(metavar="N", help="How many seeds to score on.")] = 5,
    out: Annotated[
        str | None,
        Option(metavar="DIR", help="Keeps the table, the plot and the runs, which are reused."),
    ] = None,
    assignments: Assignments = None,
    address: Address = None,
    workers: Workers = None,
    metrics: MetricNames = None,
    exports: Exports = None,
) -> None:
    """Set a sizing policy against the best simple rule, tuned for each of many scenarios."""
    from conflict_sched.experiments.league.league import PLOT, TABLE
    from conflict_sched.experiments.league.league import league as play

    policies, export = names_in([policy]), exporter(exports)
    try:
        done = play(
            policies,
            scenarios,
            traces=traces or (),
            seeds=seeds,
            out=out,
            address=address,
            workers=workers,
            metrics=names_in(metrics),
            overrides=overrides(assignments),
        )
    except KeyboardInterrupt:
        kept = f" Finished runs are in {out}, and the same command resumes." if out else ""
        say(f"Stopped.{kept}", err=True)
        raise typer.Exit(130) from None
    say(done)
    export(done)
    if out:
        say(f"\nSaved {TABLE} and {PLOT} in {out}")
