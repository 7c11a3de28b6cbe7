"""The `conflict-sched` command. Commands import what they need late, to keep `--help` quick."""

import _thread
import io
import logging
import sys
import threading
import warnings
from typing import Annotated

import typer

from conflict_sched.cli import (
    aws,
    compare,
    examples,
    game,
    kubernetes,
    league,
    report,
    run,
    sweep,
    trace,
)
from conflict_sched.cli.capacity import capacity
from conflict_sched.cli.compile import compile_kernels
from conflict_sched.cli.output import say
from conflict_sched.cli.table import table
from conflict_sched.cli.tune import tune
from conflict_sched.errors import InputError, RunError, printable
from conflict_sched.version import __version__

app = typer.Typer(
    help="Simulate parallel cluster schedulers that share one cell.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (run.run, compare.compare, sweep.sweep, game.game, run.policies, run.audit):
    app.command()(command)
app.command()(run.explain)
app.command()(league.league)
app.command()(table)
app.command()(tune)
app.command()(capacity)
app.command()(report.report)
app.command()(examples.examples)
app.command("compile")(compile_kernels)
app.add_typer(trace.app, name="trace")
app.add_typer(aws.app, name="aws")
app.add_typer(kubernetes.app, name="kubernetes")


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Takes the options that come before a command."""


class _LogText(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return printable(super().format(record))


def _repeat_lost_interrupt(lost: "sys.UnraisableHookArgs") -> None:
    """Python prints and then drops a Ctrl-C that strikes in a finaliser or a callback from C."""
    if lost.exc_type is KeyboardInterrupt:
        threading.Timer(0.01, _thread.interrupt_main).start()
    else:
        sys.__unraisablehook__(lost)


def main() -> None:
    warnings.formatwarning = lambda message, *_, **__: printable(f"Warning: {message}\n")
    if logging.lastResort:
        logging.lastResort.setFormatter(_LogText())
    sys.unraisablehook = _repeat_lost_interrupt
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # names come from users' files
    try:
        app(prog_name="conflict-sched")
    except (InputError, RunError, OSError) as error:
        say(f"Error: {error}", err=True)
        sys.exit(2 if isinstance(error, InputError) else 1)
