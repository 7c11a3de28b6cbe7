"""Progress of long work, on standard error. Nothing is drawn for work that ends quickly."""

import html
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from conflict_sched.errors import printable

QUIET_SECONDS = 1.0
#: Batch work turns this off in its workers, whose own bars would bury the batch's.
enabled = os.environ.get("CONFLICT_SCHED_PROGRESS") != "0"


@contextmanager
def progress(label: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """Show a bar, or a spinner without `total`. Yields a function that takes the amount done."""
    done = 0.0
    finished = threading.Event()

    def report(amount: float) -> None:
        nonlocal done
        done = amount

    def watch() -> None:
        if not finished.wait(QUIET_SECONDS):
            _draw(printable(label), total, lambda: done, finished)

    watcher = threading.Thread(target=watch, daemon=True)
    if enabled:
        watcher.start()
    try:
        yield report
    finally:
        finished.set()
        if watcher.is_alive():
            watcher.join()


def _draw(
    label: str, total: float | None, done: Callable[[], float], finished: threading.Event
) -> None:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    console = Console(stderr=True)
    if console.is_jupyter:
        _draw_in_notebook(label, total, done, finished)
        return
    if not console.is_terminal:
        # A log gets a line now and then instead of a bar.
        console.out(f"{label}...", highlight=False)
        while not finished.wait(15):
            if total:
                console.out(f"{label}: {done() / total:.0%}", highlight=False)
        return
    columns = (SpinnerColumn(), *Progress.get_default_columns()[:3], TimeElapsedColumn())
    with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(label), total=total)
        while not finished.wait(0.1):
            bar.update(task, completed=done())


def _draw_in_notebook(
    label: str, total: float | None, done: Callable[[], float], finished: threading.Event
) -> None:
    # Rich's own bar needs ipywidgets there.
    from IPython.display import HTML, display

    handle = display(HTML(""), display_id=True)
    while not finished.wait(0.25):
        value = f' value="{done() / total}"' if total else ""
        handle.update(HTML(f"{html.escape(label)} <progress{value}></progress>"))
    handle.update(HTML(""))
