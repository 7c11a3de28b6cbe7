"""Folders and files that appear whole or not at all, and never replace other work unasked."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conflict_sched.errors import InputError

# An earlier result's files that its successor may lack. Left there, they would pass for new.
_STALE = ("*.parquet", "report.html", "game.nfg")
_OVERWRITE = "use --overwrite (in Python, overwrite=True)"


def check_output(folder: Path, marker: str, overwrite: bool) -> None:
    """Refuse a folder that `whole_folder` could not write, before any work is spent on it.

    `marker` is a file that every folder of this kind holds. Only such a folder is ever replaced.
    """
    if folder.as_posix().lower().startswith("s3:/"):
        raise InputError("Only a sweep can be stored at an s3:// address. Name a folder.")
    folder = folder.expanduser()
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if not (folder / marker).is_file():
            raise InputError(f"{folder} holds something else (no {marker}). Choose another folder.")
        if not overwrite:
            raise InputError(f"{folder} already holds a result. Choose another, or {_OVERWRITE}.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is or holds the working folder. Name a new folder inside it.")
    try:
        tempfile.TemporaryFile(dir=next(p for p in folder.resolve().parents if p.exists())).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


@contextmanager
def whole_folder(folder: Path, marker: str, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder to fill. It takes the place of `folder` once the block has ended.

    Whatever else the user keeps beside an earlier result stays.
    """
    check_output(folder, marker, overwrite)
    target = folder.expanduser().resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = Path(tempfile.mkdtemp(prefix=f".{target.name}.", dir=target.parent))
    fresh, old = scratch / "new", scratch / "old"
    try:
        fresh.mkdir()
        yield fresh
        check_output(folder, marker, overwrite)  # another run may have ended in the meantime
        if overwrite and target.exists():
            target.rename(old)
        fresh.rename(target)
    finally:
        if old.exists() and not target.exists():
            old.rename(target)
        if old.exists():
            _keep_other_files(old, target)
        shutil.rmtree(scratch)


def _keep_other_files(old: Path, new: Path) -> None:
    for entry in list(old.iterdir()):
        if not ((new / entry.name).exists() or any(map(entry.match, _STALE))):
            entry.rename(new / entry.name)


def check_file(path: Path, overwrite: bool) -> None:
    if path.expanduser().exists() and not overwrite:
        raise InputError(f"{path} already exists. Choose another name, or {_OVERWRITE}.")


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """Yield a path to write. It takes the place of `path` once the block has ended."""
    path = path.expanduser()
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent) as scratch:
        fresh = Path(scratch, path.name)
        yield fresh
        with fresh.open("r+b") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file
        fresh.replace(path)


def write_file(path: Path, data: bytes) -> None:
    """Write a file that the user asked for. If that fails, an earlier one of that name stays."""
    try:
        # Through a link, it is the file at its end that is replaced.
        with whole_file(path.expanduser().resolve()) as fresh:
            fresh.write_bytes(data)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
