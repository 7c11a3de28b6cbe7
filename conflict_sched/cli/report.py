"""`conflict-sched report`: a saved folder as one HTML page."""

from pathlib import Path
from typing import Annotated

import typer

from conflict_sched.cli.output import say


def report(
    folder: Annotated[
        str,
        typer.Argument(
            metavar="DIR",
            help="The folder of a run, comparison, sweep or game, or a sweep's s3:// address.",
        ),
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Where to write. Default: report.html in DIR, or here for an s3:// address.",
        ),
    ] = None,
) -> None:
    """Write one self-contained HTML page for a run, comparison, sweep or game."""
    from conflict_sched.experiments.report.report import write_report

    say(f"Wrote {write_report(folder, out)}")
