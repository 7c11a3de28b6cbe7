"""Rewrites the manual's generated tables from the code: `python docs/scenario_keys.py`."""

import json
from itertools import groupby
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from conflict_sched.scenario.combinations import CLASHES
from conflict_sched.scenario.loading import keys

MARK = "<!-- scenario_keys.py writes the rest. -->\n"
# These take the same keys as a table that is listed in full.
REPEATS = ("schedulers.each.", "quota.default.")


def row(key: str, field: FieldInfo) -> str:
    default = field.default
    shown = "" if default is None or isinstance(default, BaseModel) else f"`{json.dumps(default)}`"
    if get_origin(field.annotation) is Literal:
        others = [choice for choice in get_args(field.annotation) if choice != default]
        shown += "".join(f", or `{json.dumps(choice)}`" for choice in others)
    return f"| `{key}` | {shown} | {field.description} |\n"


def scenario_keys() -> str:
    text = ""
    listed = [(k, field) for k, field in keys() if field.description and not k.startswith(REPEATS)]
    for table, fields in groupby(listed, lambda item: "".join(item[0].split(".", 1)[:-1])):
        text += f"\n### {f'`[{table}]`' if table else 'Top level'}\n\n"
        text += "| Key | Default, or other values | Meaning |\n|---|---|---|\n"
        text += "".join(row(key.removeprefix(f"{table}."), field) for key, field in fields)
    return text


def clashes() -> str:
    rows = (f"| {one.name} | {other.name} | {reason} |\n" for one, other, reason in CLASHES)
    return "\n| This | with this | Reason |\n|---|---|---|\n" + "".join(rows)


def pages() -> dict[Path, str]:
    """Each page that ends in a generated part, as it should be."""
    parts = {"scenarios.md": scenario_keys(), "model.md": clashes()}
    files = {Path(__file__).parent / name: part for name, part in parts.items()}
    return {f: f.read_text("utf-8").partition(MARK)[0] + MARK + part for f, part in files.items()}


if __name__ == "__main__":
    for file, text in pages().items():
        file.write_text(text, encoding="utf-8")
