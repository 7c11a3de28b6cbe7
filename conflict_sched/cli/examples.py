"""`conflict-sched examples`: the scenarios that come with the package."""

from pathlib import Path
from typing import Annotated

import typer

from conflict_sched.cli.output import say, show
from conflict_sched.scenario.examples import copy_examples, description, example_files


def examples(
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy them and their data to a new folder.")
    ] = None,
) -> None:
    """List the example scenarios, or copy them out to edit."""
    from rich.table import Table

    if out is not None:
        copy_examples(out)
        say(f"Copied {len(example_files())} scenarios to {out}.")
        return
    table = Table(box=None, show_header=False)
    for name, file in example_files().items():
        table.add_row(name, description(file))
    show(table)
    say("\nRun one by its name: conflict-sched run demo. Add --out DIR here to copy them.")
