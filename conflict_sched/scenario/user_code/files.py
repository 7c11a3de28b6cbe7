"""The user's files that a policy may need.

The rule is wide on purpose. A module, package or file in the user's folders belongs to the policy
if its name stands anywhere in the policy's code, or in another file that belongs to it.
"""

import atexit
import hashlib
import importlib
import re
import shutil
import sys
import sysconfig
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from types import ModuleType

from conflict_sched.errors import InputError

#: Contents, by path from the folder that they are imported from.
Files = dict[str, bytes]

MAX_BYTES = 200_000_000
_HOMES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]
#: Code with one of these may import a module whose name it works out.
_ANY_MODULE = {"import_module", "__import__", "spec_from_file_location", "run_path", "iter_modules"}
#: The digest that each top-level module or package had when this process last met it.
_known: dict[str, str] = {}
_unpacked: dict[str, str] = {}


def is_users(module: ModuleType) -> bool:
    """Whether it is the user's own, and so cannot be expected on other machines."""
    name = getattr(module, "__name__", "")
    place = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", ())), None)
    if not isinstance(place, str) or name.partition(".")[0] == "conflict_sched":
        return name == "__main__"
    return is_users_place(place)


def is_users_place(place: str) -> bool:
    return not place.startswith(tuple(_HOMES)) and "-packages" not in place


def gather(text: str, folders: Iterable[Path]) -> Files:
    """The files that some text leads to, in these folders or the user's part of `sys.path`."""
    places = [*folders, *(Path(p).absolute() for p in sys.path if is_users_place(p))]
    entries: dict[str, Path] = {}
    for place in places:
        for entry in sorted(place.glob("[!.]*")):
            entries.setdefault(entry.stem if entry.suffix == ".py" else entry.name, entry)
    entries.pop("conflict_sched", None)
    files: Files = {}
    texts, size = [text], 0
    while texts:
        text = texts.pop()
        words = {*re.findall(r"\w+", text), *re.findall(r"[\w.-]+", text)}
        every = [name for name, entry in entries.items() if entry.suffix == ".py" or entry.is_dir()]
        for name in every if words & _ANY_MODULE else []:
            if entries[name].is_file() or (entries[name] / "__init__.py").exists():
                words.add(name)
        for entry in map(entries.pop, sorted(words & entries.keys())):
            for file in _files_of(entry):
                size += file.stat().st_size
                if size > MAX_BYTES:
                    raise InputError(
                        f"With {file}, the files that your policy names pass {MAX_BYTES:,} bytes, "
                        "too much to send with each run. Move its data out of the code's folder."
                    )
                data = files[file.relative_to(entry.parent).as_posix()] = file.read_bytes()
                texts += [data.decode(errors="replace")] * (file.suffix == ".py")
    return files


def _files_of(entry: Path) -> Iterator[Path]:
    """A file itself, a package's files, or the Python of a folder that may be a package."""
    if entry.is_file():
        yield entry
    elif any(entry.glob("*.py")) or any(entry.glob("*/*.py")):
        pattern = "[!.]*" if (entry / "__init__.py").exists() else "[!.]*.py"
        yield from sorted(f for f in entry.rglob(pattern) if f.is_file() and f.suffix != ".pyc")


def digest(files: Files) -> str:
    hashes = sorted((name, hashlib.sha256(data).digest()) for name, data in files.items())
    return hashlib.sha256(repr(hashes).encode()).hexdigest()


def modules_of(files: Files) -> list[ModuleType]:
    """Those that have been imported."""
    tops = set(map(_top, files))
    loaded = (m for name, m in list(sys.modules.items()) if name.partition(".")[0] in tops)
    return [module for module in loaded if module is not None and is_users(module)]


def forget_changed(files: Files) -> None:
    """Have Python import afresh if any file differs from when this process last met it."""
    tops = set(map(_top, files))
    now = {top: digest({n: data for n, data in files.items() if _top(n) == top}) for top in tops}
    if any(_known.get(top, now[top]) != now[top] for top in tops):
        for module in modules_of(files):
            sys.modules.pop(module.__name__, None)
            # Python trusts its bytecode after an edit within a second that kept the file's size.
            if cached := getattr(module, "__cached__", None):
                Path(cached).unlink(missing_ok=True)
    _known.update(now)


def unpack(files: Files) -> None:
    """Make files that have come from another process importable, in place of earlier versions."""
    key = digest(files)
    if key not in _unpacked:
        folder = _unpacked[key] = tempfile.mkdtemp(prefix="conflict_sched-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for name, data in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(data)
    sys.path[:] = [_unpacked[key], *(place for place in sys.path if place != _unpacked[key])]
    importlib.invalidate_caches()
    forget_changed(files)


def _top(name: str) -> str:
    return name.partition("/")[0].removesuffix(".py")
