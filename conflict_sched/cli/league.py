"""`conflict-sched league`: sizings or placements against tuned simple rules."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from conflict_sched.cli.options import Assignments, names_in, overrides
from conflict_sched.cli.output import resumable, say
from conflict_sched.cli.sweep import Address, MetricNames, Workers, varied
from conflict_sched.cli.table import Exports, exporter


def league(
    scenarios: Annotated[
        list[str] | None,
        Argument(
            help="Scenario files, built-in scenarios, drawn cells such as drawn-7 or drawn-36-71, "
            "or all for the named ones. Default: drawn, which is drawn-0-35."
        ),
    ] = None,
    policy: Annotated[
        str | None,
        Option(
            metavar="NAME,...",
            help="Sizing policies, built in or as module:Name. Default: nash. "
            "In a league of placements, the one sizing of all.",
        ),
    ] = None,
    placement: Annotated[
        list[str] | None,
        Option(metavar="NAME,...", help="Enter placements, against the best built-in one."),
    ] = None,
    own: Annotated[
        list[str] | None,
        Option(
            "--with",
            metavar="KEY=VALUE",
            help="A key for the placements that enter, and not for their opponents. Without "
            "--placement, the scenario's own enters. May be repeated.",
        ),
    ] = None,
    tune: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=LOW..HIGH",
            help="A parameter of your policy, to tune for each scenario. May be repeated.",
        ),
    ] = None,
    trials: Annotated[int, Option(metavar="N", help="The most settings that --tune tries.")] = 24,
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
    """Set a sizing or a placement against the best simple rule, tuned for each scenario."""
    from conflict_sched.experiments.league.league import PLOT, TABLE
    from conflict_sched.experiments.league.league import league as play

    policies, export = None if policy is None else names_in([policy]), exporter(exports)
    keys = overrides(own)
    entrants = [{"schedulers.placement": name} | keys for name in names_in(placement)]
    with resumable(out):
        done = play(
            policies,
            scenarios,
            placement=entrants if placement else keys or None,
            tune=varied(tune, None),
            trials=trials,
            traces=traces or (),
            seeds=seeds,
            out=out,
            address=address,
            workers=workers,
            metrics=names_in(metrics),
            overrides=overrides(assignments),
        )
    say(done)
    export(done)
    if out:
        say(f"\nSaved {TABLE} and {PLOT} in {out}")
