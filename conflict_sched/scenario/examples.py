"""The example scenarios that ship with the package: finding one by name, and copying them out."""

import shutil
from itertools import takewhile
from pathlib import Path

from conflict_sched.errors import InputError

FOLDER = Path(__file__).parents[1] / "examples"


def example_files() -> dict[str, Path]:
    return {file.stem: file for file in sorted(FOLDER.glob("*.toml"), key=lambda file: file.stem)}


def scenario_file(name: Path) -> Path:
    """The file of that name, or else the example. The user's own file always comes first."""
    if name.is_file():
        return name
    examples = example_files()
    if str(name) not in examples and name.stem in examples and not name.exists():
        raise InputError(
            f"Cannot read the scenario {name}: there is no such file. "
            f"For the example that comes with the package, write {name.stem}."
        )
    return examples.get(str(name), name)


def description(file: Path) -> str:
    """The first sentence of the comment that an example opens with."""
    comment = takewhile(lambda line: line.startswith("#"), file.read_text("utf-8").splitlines())
    return " ".join(line.lstrip("# ") for line in comment).split(". ")[0].rstrip(".")


def copy_examples(folder: Path) -> None:
    """Copy them all, with their data, because some share files."""
    folder = folder.expanduser()
    if folder.exists():
        raise InputError(f"{folder} already exists. Name a new folder for the examples.")
    # Not the files' modes: an installation may be read-only, and the copies are there to edit.
    for source in FOLDER.rglob("*"):
        if source.is_file() and "__pycache__" not in source.relative_to(FOLDER).parts:
            target = folder / source.relative_to(FOLDER)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
