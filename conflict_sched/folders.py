"""Output folders that appear whole or not at all, and never replace other work unasked."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conflict_sched.errors import InputError


def check_output(folder: Path, marker: str, overwrite: bool) -> None:
    """Refuse a folder that `whole_folder` could not write, before any work is spent on it.

    `marker` is a file that every folder of this kind holds. Only such a folder is ever replaced.
    """
    if folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        if not (folder / marker).is_file():
            raise InputError(f"{folder} holds something else (no {marker}). Choose another folder.")
        if not overwrite:
            raise InputError(f"{folder} already holds a result. Choose another or use --overwrite.")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise InputError(f"{folder} is or holds the working folder. Name a new folder inside it.")
    try:
        tempfile.TemporaryFile(dir=next(p for p in folder.resolve().parents if p.exists())).close()
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from None


@contextmanager
def whole_folder(folder: Path, marker: str, overwrite: bool) -> Iterator[Path]:
    """Yield an empty folder to fill. It takes the place of `folder` once the block has ended."""
    check_output(folder, marker, overwrite)
    target = folder.resolve()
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
        shutil.rmtree(scratch)
