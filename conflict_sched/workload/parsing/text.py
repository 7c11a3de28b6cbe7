"""From a file's bytes to its text, which is UTF-8."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path
from typing import TextIO

import pyarrow as pa

_CHARACTERS_PER_BLOCK = 16 << 20


def _spelt_out(error: UnicodeError) -> tuple[str, int]:
    assert isinstance(error, UnicodeDecodeError)
    return f"\ufffd{error.object[error.start]:02x}", error.start + 1


# A byte that is not UTF-8 becomes U+FFFD and its number. Python's "replace" would make one owner
# of two, "backslashreplace" is not valid in JSON, and Arrow cannot hold "surrogateescape".
_STRAY_BYTES = "conflict_sched.spelt_out"
codecs.register_error(_STRAY_BYTES, _spelt_out)


def open_text(path: Path, encoding: str = "utf-8-sig") -> io.TextIOWrapper:
    """The text of a file, decompressed if its name ends in .gz, .bz2 or .zst."""
    return io.TextIOWrapper(pa.input_stream(path), encoding=encoding, errors=_STRAY_BYTES)


def decoded(data: bytes) -> str:
    """A part of a file, as `open_text` would give it."""
    return data.decode(errors=_STRAY_BYTES)


def blocks_of_lines(file: TextIO, above: int = 0) -> Iterator[str]:
    """The text after the first `above` lines, in large pieces that end where a line does."""
    for _ in range(above):
        file.readline()
    while block := file.read(_CHARACTERS_PER_BLOCK) + file.readline():
        yield block
