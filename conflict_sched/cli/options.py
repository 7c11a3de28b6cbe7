"""Arguments that several commands share, and how their text becomes scenario values."""

import re
import tomllib
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import typer

from conflict_sched.errors import InputError

_FLAGS = {"true": "true", "false": "false"}

ScenarioFile = Annotated[
    Path | None,
    typer.Argument(
        help="A scenario in TOML, or an example's name. Default: the embedded synthetic workload."
    ),
]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="Override a scenario key. May be repeated."),
]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Save the results in this folder.")]
Overwrite = Annotated[
    bool, typer.Option("--overwrite", help="Replace the results that --out already holds.")
]


def parse_value(text: str) -> Any:
    """A value as TOML reads it. A bare word such as cap:128 needs no quotes."""
    text = text.strip()
    # TOML is stricter than people are: it has no .5 and no True.
    for spelling in (text, re.sub(r"^\.(\d+)$", r"0.\1", text), _FLAGS.get(text.lower(), "")):
        with suppress(tomllib.TOMLDecodeError):
            return tomllib.loads(f"value = {spelling}")["value"]
    return text


def split_assignment(text: str) -> tuple[str, str]:
    key, equals, value = text.partition("=")
    if not equals or not key.strip():
        raise InputError(f"{text!r} should be KEY=VALUE, as in schedulers.count=4.")
    return key.strip(), value


def overrides(assignments: list[str] | None) -> dict[str, Any]:
    return {key: parse_value(text) for key, text in map(split_assignment, assignments or [])}


def names_in(texts: list[str] | None) -> list[str]:
    return [name.strip() for text in texts or [] for name in text.split(",") if name.strip()]
