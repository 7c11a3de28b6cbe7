"""Says in a few lines why Numba refused a policy. Its own message runs to pages."""

import linecache
import re
from pathlib import Path

import numba
from numba.core.errors import TypingError

#: Numba wraps an error in others, and keeps only its text.
_OURS = "conflict_sched: "
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_PLACE = re.compile(r"During: .* at (.+) \((\d+)\)|File \"(.+)\", line (\d+)")
_LIBRARIES = (str(Path(numba.__file__).parent), str(Path(__file__).parent))


def refusal(reason: str) -> TypingError:
    return TypingError(_OURS + reason)


def reason_for(error: Exception, offered: dict[str, list[str]]) -> str:
    """`offered` has the attributes of `job` and of `view`."""
    message = _COLOUR.sub("", str(error))
    return _cause(message, offered).rstrip(".") + "." + _place(message)


def _cause(message: str, offered: dict[str, list[str]]) -> str:
    if found := re.search(f"{_OURS}(.*)", message):
        return found[1]
    if found := re.search(r"Unknown attribute '(\w+)' of type (job|view)\b", message):
        names = ", ".join(sorted(offered[found[2]]))
        return f"a compiled {found[2]} has no {found[1]}. It has {names}"
    if found := re.search(r"Untyped global name '(\w+)'", message):
        return (
            f"{found[1]} is not a number, a text, a tuple, an array or a function that Numba knows"
        )
    if found := re.search(r"found for signature:\s+>>> (.*)", message):
        return f"Numba has no {found[1]}"
    lines = (line.strip() for line in message.splitlines())
    return next((line for line in lines if line and not line.startswith("Failed in")), message)


def _place(message: str) -> str:
    """The first line of the user's that it names."""
    for found in _PLACE.finditer(message):
        file, line = found[1] or found[3], int(found[2] or found[4])
        if not (file.startswith("<string>") or str(Path(file).resolve()).startswith(_LIBRARIES)):
            text = linecache.getline(file, line).strip()
            return f"\n  {Path(file).name}, line {line}" + (f": {text}" if text else "")
    return ""
