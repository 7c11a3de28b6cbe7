"""What commands print. Names come from users' files, and must not act on the terminal."""

from typing import TYPE_CHECKING

import typer

from conflict_sched.errors import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def say(text: object, err: bool = False) -> None:
    typer.echo(printable(str(text)), err=err)


def show(table: "RenderableType") -> None:
    """Print a table of Rich's. Its own styles are kept apart from its text, and so still work."""
    from rich.console import Console
    from rich.segment import Segment, Segments

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        Segments(Segment(printable(text), style) for text, style, _ in console.render(table)),
        crop=False,
    )
