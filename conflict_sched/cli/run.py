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

    from conflict_sched.engine import running
    from conflict_sched.result.display import summary_tables

    result = running.run(scenario, overrides(assignments), out=out, overwrite=overwrite)
    console = Console(markup=False, highlight=False, emoji=False)
    for table in summary_tables(result):
        console.print(table)
    if out is not None:
        typer.echo(f"Saved in {out}")


def policies() -> None:
    """List the built-in policies, with their sources."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    from conflict_sched.scenario.policies import OTHER_KEYS, POLICIES

    console = Console(markup=False, highlight=False, emoji=False)
    listed = {
        f"schedulers.{kind}": [(one.usage, one.description, one.source) for one in entries]
        for kind, entries in POLICIES.items()
    }
    for heading, rows in (listed | {"Other keys": list(OTHER_KEYS)}).items():
        table = Table(heading, "What it chooses", "Source", box=box.SIMPLE_HEAD)
        table.columns[0].no_wrap = True
        for row in rows:
            table.add_row(*row)
        console.print(table)
    typer.echo("Your own policy is named module:Name.")


def audit(folder: Annotated[Path, typer.Argument(metavar="DIR", help="A run's folder.")]) -> None:
    """Check a run's folder with code that shares nothing with the engine."""
    from conflict_sched.result.result import Result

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
