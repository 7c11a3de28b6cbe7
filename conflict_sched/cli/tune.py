"""`conflict-sched tune`: the best values of keys, or of a policy's parameters."""

from typing import Annotated

from typer import Option

from conflict_sched.cli.options import Assignments, ScenarioFile, names_in, overrides
from conflict_sched.cli.output import resumable, say_answer
from conflict_sched.cli.sweep import Address, Arms, KeptIn, MetricNames, Workers, varied
from conflict_sched.cli.table import Exports, exporter


def tune(
    scenario: ScenarioFile = None,
    vary: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=LOW..HIGH",
            help="A key, or a parameter of your policy, with a range such as 0.1..10 or "
            "cap:1..512, or a list A,B,... May be repeated.",
        ),
    ] = None,
    arms: Arms = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="A figure of the summary, a metric or module:function. "
            "Default: the mean response time.",
        ),
    ] = None,
    best: Annotated[
        str | None,
        Option(
            metavar="lowest|highest",
            help="Default: highest for utilisation, utility and fairness, and otherwise lowest.",
        ),
    ] = None,
    trials: Annotated[int, Option(metavar="N", help="The most settings to try.")] = 40,
    seeds: Annotated[int, Option(metavar="N", help="Seeds for each of the leading trials.")] = 10,
    fresh_seeds: Annotated[
        int, Option(metavar="N", help="Further seeds, on which the winner is scored.")
    ] = 10,
    at_once: Annotated[
        int | None,
        Option(
            metavar="N", help="Trials in a round: more fill a cluster. Default: 2 for each key."
        ),
    ] = None,
    assignments: Assignments = None,
    out: KeptIn = None,
    address: Address = None,
    workers: Workers = None,
    metrics: MetricNames = None,
    exports: Exports = None,
) -> None:
    """Search for the best values of keys or parameters, and score them on fresh seeds."""
    from conflict_sched.experiments.tune.result import NAME
    from conflict_sched.experiments.tune.tune import tune as run_search

    export = exporter(exports)
    with resumable(out):
        done = run_search(
            scenario,
            varied(vary, arms),
            metric=metric,
            best=best,
            trials=trials,
            seeds=seeds,
            fresh_seeds=fresh_seeds,
            at_once=at_once,
            overrides=overrides(assignments),
            out=out,
            address=address,
            workers=workers,
            metrics=names_in(metrics),
        )
    say_answer(done, export, NAME, out)
