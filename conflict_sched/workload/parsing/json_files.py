"""JSON files as people write them, checked against a model."""

import json
import re
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, ValidationError, model_validator

from conflict_sched.errors import InputError
from conflict_sched.workload.parsing.tables import reading
from conflict_sched.workload.parsing.text import open_text

MAX_CHARACTERS = 1 << 29
_SPACE = re.compile(r"\s*")


class Entry(BaseModel):
    """An object of a file. Keys are read in any case, and null is the same as absent."""

    model_config = ConfigDict(extra="allow", allow_inf_nan=False, str_strip_whitespace=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if isinstance(given, dict) and (further := given.keys() - cls.model_fields.keys()):
            # Further keys are ignored, but a misspelt deadline must not be.
            absent = cls.model_fields.keys() - given.keys()
            for key in sorted(further):
                for meant in get_close_matches(key, absent, n=1, cutoff=0.8):
                    raise ValueError(f"It has a key {key!r}. Did you mean {meant!r}?")
        return given


E = TypeVar("E", bound=BaseModel)


def read_text(path: Path) -> str:
    with reading(path):
        # PowerShell saves what a command prints as UTF-16.
        with pa.input_stream(path) as start:
            encoding = json.detect_encoding(start.read(4))
        with open_text(path, encoding) as file:
            text = file.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is longer than the limit of {MAX_CHARACTERS:,} characters.")
    return text


def json_values(text: str, hook: Callable[[dict[str, Any]], Any] | None = None) -> Iterator[Any]:
    """One value, or several in a row, as jq and `kubectl get --watch` print them."""
    decoder, place = json.JSONDecoder(object_hook=hook), 0
    while (space := _SPACE.match(text, place)) and space.end() < len(text):
        value, place = decoder.raw_decode(text, space.end())
        yield value


def read_json(path: Path) -> dict[str, Any]:
    text = read_text(path)
    try:
        document = json.loads(text, object_pairs_hook=_object)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON. {error}.") from None
    if not isinstance(document, dict):
        raise InputError(f'{path} must hold one JSON object, such as {{"tasks": [...]}}.')
    return document


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    entries: dict[str, Any] = {}
    for key, value in pairs:
        if (name := key.strip().lower()) in entries:
            raise ValueError(f"An object has the key {name!r} twice")
        if value is not None:
            entries[name] = value
    return entries


def checked(model: type[E], document: dict[str, Any], path: Path | str) -> E:
    """The document as a model, or a message that leads to its first fault."""
    try:
        return model.model_validate(document)
    except ValidationError as errors:
        error = errors.errors()[0]
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in error["loc"])
    where = "".join(steps).lstrip(".") or "the top level"
    if error["type"] == "missing":
        raise InputError(f"{path}: {where} is missing.")
    problem = error["msg"].removeprefix("Value error, ").rstrip(".")
    problem += "" if problem.endswith("?") else "."
    if not isinstance(error["input"], dict | list):
        where += f" is {error['input']!r:.60}"
    raise InputError(f"{path}: {where}. {problem}")
