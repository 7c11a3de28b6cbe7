"""The `run`, `policies`, `audit` and `explain` commands."""

from pathlib import Path
from typing import Annotated

import typer

from conflict_sched.cli.options import Assignments, Out, Overwrite, ScenarioFile, overrides
from conflict_sched.cli.output import say, show


def run(
    scenario: ScenarioFile = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Run one scenario and print its summary."""
    from conflict_sched.engine import running
    from conflict_sched.result.display import summary_tables

    result = running.run(scenario, overrides(assignments), out=out, overwrite=overwrite)
    for table in summary_tables(result):
        show(table)
    if out is not None:
        say(f"Saved in {out}")


def policies() -> None:
    """List the built-in policies, with their sources."""
    from rich import box
    from rich.table import Table

    from conflict_sched.scenario.policies import OTHER_KEYS, POLICIES

    listed = {
        f"schedulers.{kind}": [(one.usage, one.description, one.source) for one in entries]
        for kind, entries in POLICIES.items()
    }
    for heading, rows in (listed | {"Other keys": list(OTHER_KEYS)}).items():
        table = Table(heading, "What it chooses", "Source", box=box.SIMPLE_HEAD)
        table.columns[0].no_wrap = True
        for row in rows:
            table.add_row(*row)
        show(table)
    say("Your own policy is named module:Name.")


def audit(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Check a run's folder with code that shares nothing with the engine."""
    from conflict_sched.engine.result import Result

    result = Result.load(folder)
    faults = result.audit()
    for fault in faults:
        say(fault, err=True)
    if faults:
        raise typer.Exit(1)
    say(
        f"The audit passed: {len(result.jobs):,} jobs and {len(result.containers):,} containers "
        f"on {len(result.machines):,} machines."
    )


def explain(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")],
    job: Annotated[str, typer.Argument(metavar="JOB", help="A job_id of its jobs table.")],
    plot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Also save a figure, as .png or .pdf. A stage's workflow goes in FILE-workflow.",
        ),
    ] = None,
) -> None:
    """Say where a job's time went and, under nash, why it got its size."""
    from conflict_sched.engine.result import Result
    from conflict_sched.plotting import save

    explanation = Result.load(folder).explain(job)
    say(explanation)
    if plot is not None:
        save(explanation.plot(), plot)
        say(f"Wrote {plot}")
        if explanation.workflow is not None:
            timeline = plot.with_stem(f"{plot.stem}-workflow")
            save(explanation.workflow.plot(), timeline)
            say(f"Wrote {timeline}")
