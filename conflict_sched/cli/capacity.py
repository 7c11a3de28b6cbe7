"""`conflict-sched capacity`: the fewest machines, or schedulers, that meet a target."""

from typing import Annotated

from typer import Option

from conflict_sched.cli.options import Assignments, ScenarioFile, names_in, overrides
from conflict_sched.cli.output import resumable, say_answer
from conflict_sched.cli.sweep import SEEDS_HELP, Address, KeptIn, MetricNames, Workers
from conflict_sched.cli.table import Exports, exporter
from conflict_sched.errors import InputError, RunError


def capacity(
    target: Annotated[
        list[str],
        Option(
            metavar="FIGURE=MOST",
            help="The most that a figure may be, as in p95_start_delay=60. May be repeated.",
        ),
    ],
    scenario: ScenarioFile = None,
    of: Annotated[str, Option(metavar="machines|schedulers", help="What to count.")] = "machines",
    seeds: Annotated[int, Option(metavar="N", help=SEEDS_HELP)] = 10,
    least: Annotated[int, Option(metavar="N", help="The fewest to try.")] = 1,
    most: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The most to try. Default: 256 schedulers, or 16 times the scenario's machines "
            "and at least 1,024.",
        ),
    ] = None,
    assignments: Assignments = None,
    out: KeptIn = None,
    address: Address = None,
    workers: Workers = None,
    metrics: MetricNames = None,
    exports: Exports = None,
) -> None:
    """Find the fewest machines, or schedulers, that meet a target, with a 95% interval."""
    from conflict_sched.experiments.capacity.capacity import capacity as run_search
    from conflict_sched.experiments.capacity.result import NAME

    if floors := [text for text in target if ">" in text]:
        raise InputError(f"A target is the most that a figure may be, so {floors[0]!r} is none.")
    export = exporter(exports)
    with resumable(out):
        done = run_search(
            scenario,
            overrides([text.replace("<=", "=") for text in target]),
            of=of,
            seeds=seeds,
            least=least,
            most=most,
            overrides=overrides(assignments),
            out=out,
            address=address,
            workers=workers,
            metrics=names_in(metrics),
        )
    say_answer(done, export, NAME, out)
    if done.fewest is None:
        raise RunError(f"The target is not met. Ease it, or allow more {of} with --most.")
    if len(done.failed):
        raise RunError("Runs failed, so fewer might do. The same command tries them again.")
