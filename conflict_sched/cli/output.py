"""What commands print. Names come from users' files, and must not act on the terminal."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import typer

from conflict_sched.errors import printable

if TYPE_CHECKING:
    from rich.console import RenderableType


def say(text: object, err: bool = False) -> None:
    typer.echo(printable(str(text)), err=err)


def say_answer(done: object, export: Callable[[Any], None], name: str, out: object) -> None:
    """Print and export what a search found, and name the files that it has left."""
    say(done)
    export(done)
    if out:
        say(f"\nSaved {name}.json, .parquet and .png in {out}")


@contextmanager
def resumable(out: object) -> Iterator[None]:
    """After Ctrl-C, says what became of the runs."""
    try:
        yield
    except KeyboardInterrupt:
        kept = f"Finished runs are in {out}, and the same command resumes."
        say(f"Stopped. {kept if out else 'With --out DIR, finished runs are kept.'}", err=True)
        raise typer.Exit(130) from None


def show(table: "RenderableType") -> None:
    """Print a table of Rich's. Its own styles are kept apart from its text, and so still work."""
    from rich.console import Console
    from rich.segment import Segment, Segments

    console = Console(markup=False, highlight=False, emoji=False)
    console.print(
        Segments(Segment(printable(text), style) for text, style, _ in console.render(table)),
        crop=False,
    )
