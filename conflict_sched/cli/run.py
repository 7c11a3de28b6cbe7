"""The `run`, `policies` and `audit` commands."""

from pathlib import Path
from typing import Annotated

import typer

from conflict_sched.cli.options import Assignments, Out, Overwrite, ScenarioFile, overrides


def run(
    scenario: ScenarioFile = None,
    assignments: Assignments = None,
    out: Out = None,
    overwrite: Overwrite = False,
) -> None:
    """Run one scenario and print its summary."""
    from rich.console import Console

    from conflict_sched.display import summary_tables
    from conflict_sched.engine import running

    result = running.run(scenario, overrides(assignments), out=out, overwrite=overwrite)
    console = Console(markup=False, highlight=False, emoji=False)
    for table in summary_tables(result):
        console.print(table)
    if out is not None:
        typer.echo(f"Saved in {out}")


def policies() -> None:
    """List the sizing and placement policies."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from conflict_sched.schedulers.catalogue import POLICIES

    console = Console(markup=False, highlight=False, emoji=False)
    for kind, entries in POLICIES.items():
        table = Table(f"schedulers.{kind}", "What it chooses", "Source", box=box.SIMPLE_HEAD)
        table.columns[0].no_wrap = True
        for policy in entries:
            table.add_row(policy.usage, policy.description, policy.source)
        console.print(table)
    typer.echo("Your own policy is named module:Name.")


def audit(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Check a run's folder with code that shares nothing with the engine."""
    from conflict_sched.result import Result

    result = Result.load(folder)
    faults = result.audit()
    for fault in faults:
        typer.echo(fault, err=True)
    if faults:
        raise typer.Exit(1)
    typer.echo(
        f"The audit passed: {len(result.jobs):,} jobs and {len(result.containers):,} containers "
        f"on {len(result.machines):,} machines."
    )
