"""`conflict-sched sweep`: a grid of runs that can be stopped and resumed."""

import re
from typing import Annotated, Any

from typer import Option

from conflict_sched.cli.options import (
    Assignments,
    ScenarioFile,
    names_in,
    overrides,
    parse_value,
    split_assignment,
)
from conflict_sched.cli.output import resumable, say
from conflict_sched.cli.table import Baseline, Best, Exports, Layout, Metric, Pivot, Within
from conflict_sched.errors import InputError, RunError

Vary = Annotated[
    list[str] | None,
    Option(metavar="KEY=A,B,...", help="A scenario key and its values. May be repeated."),
]
Arms = Annotated[
    list[str] | None,
    Option("--arm", metavar="KEY=VALUE,...", help="Keys that change together. Once for each arm."),
]
Address = Annotated[
    str | None,
    Option(
        metavar="HOST:PORT",
        help="Run on this Ray cluster. On its head: auto. From outside it: ray://HEAD:10001.",
    ),
]
KeptIn = Annotated[
    str | None,
    Option(metavar="DIR", help="A folder or s3:// address for the runs. The same command resumes."),
]
Workers = Annotated[
    int | None,
    Option(
        metavar="N",
        help="The most runs at one time; 1 needs no Ray. Default: every core, once that pays.",
    ),
]
MetricNames = Annotated[
    list[str] | None,
    Option(
        "--metrics",
        metavar="NAME,...",
        help="Further figures: built in, such as start_delay_by_size, or module:function.",
    ),
]
SEEDS_HELP = "How many seeds, counting up from the scenario's."


def parse_values(text: str) -> list[Any]:
    """Values between commas. Those that hold commas themselves are written as in a TOML array."""
    values = parse_value(f"[{text}]")
    if isinstance(values, list):
        return values
    return [parse_value(part) for part in text.split(",") if part.strip()]


def varied(assignments: list[str] | None, arms: list[str] | None) -> dict[str, list[Any]]:
    axes: dict[str, list[Any]] = {}
    if arms:
        # Only a comma before KEY= ends a value, which may itself be an array.
        axes["arm"] = [overrides(re.split(r",(?=\s*[\w.-]+\s*=)", arm)) for arm in arms]
    for key, text in map(split_assignment, assignments or []):
        if key in axes:
            raise InputError(f"{key} is varied twice. Give all its values at once, as A,B,C.")
        axes[key] = parse_values(text)
    return axes


def sweep(
    out: Annotated[
        str, Option(metavar="DIR", help="A folder or s3:// address. Runs found there are reused.")
    ],
    scenario: ScenarioFile = None,
    vary: Vary = None,
    arms: Arms = None,
    seeds: Annotated[int | None, Option(metavar="N", help=f"{SEEDS_HELP} Default: 1.")] = None,
    assignments: Assignments = None,
    address: Address = None,
    workers: Workers = None,
    metrics: MetricNames = None,
    metric: Metric = None,
    baseline: Baseline = None,
    within: Within = None,
    pivot: Pivot = None,
    best: Best = None,
    exports: Exports = None,
) -> None:
    """Run a grid of scenario values, times seeds. The same command resumes it."""
    from conflict_sched.experiments.sweep.sweep import RESULTS
    from conflict_sched.experiments.sweep.sweep import sweep as run_sweep

    axes, layout = varied(vary, arms), Layout(metric, baseline, within, pivot, best, exports)
    layout.check(axes)
    with resumable(out):
        done = run_sweep(
            scenario,
            axes,
            seeds=seeds,
            overrides=overrides(assignments),
            out=out,
            address=address,
            workers=workers,
            metrics=names_in(metrics),
        )
    saved = f"Saved {out.rstrip('/')}/{RESULTS}"
    try:
        # Where no run ended, the errors are all that there is to show.
        shown = layout.of(done) if "unfinished_jobs" in done.results else done
    except InputError as error:
        raise InputError(f"{error} {saved}, so no run will be repeated.") from None
    say(f"{shown}\n\n{saved}")
    if len(done.failed):
        raise RunError(
            f"{len(done.failed):,} of {len(done.results):,} runs failed. "
            "The error column says why, and the same command tries them again."
        )
    layout.export(shown)
