"""A kernel gives its answer whatever state its cache is in."""

import errno
import os

import numba
import pytest

from conflict_sched.compiled.cache import enable_cache
from conflict_sched.compiled.cache_files import CheckedFiles


def triple(number: int) -> int:
    return 3 * number


def was_loaded():
    """Whether a new process would have found the kernel on disk."""
    dispatcher = numba.njit(triple)
    enable_cache(dispatcher)
    assert dispatcher(14) == 42
    return bool(dispatcher.stats.cache_hits)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    if numba.config.DISABLE_JIT:
        pytest.skip("nothing is compiled")
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: b"",
        lambda content: content[: len(content) // 2],
        # This one unpickles, and LLVM would abort on it.
        lambda content: content.replace(b"BC\xc0\xde", b"\0\0\0\0").replace(
            b"\x7fELF", b"\0\0\0\0"
        ),
    ],
)
def test_a_damaged_kernel_is_compiled_again_and_replaced(folder, damage):
    assert (was_loaded(), was_loaded()) == (False, True)
    (file,) = (path for path in folder.rglob("*") if path.is_file())
    file.write_bytes(damage(file.read_bytes()))
    assert (was_loaded(), was_loaded()) == (False, True)


def test_a_cache_that_cannot_be_made_costs_one_warning(folder, caplog):
    folder.write_text("in the way")
    assert (was_loaded(), was_loaded()) == (False, False)
    (warning,) = caplog.messages
    assert str(folder) in warning and "NUMBA_CACHE_DIR" in warning


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EROFS])
def test_a_write_that_fails_leaves_nothing_behind(folder, caplog, monkeypatch, code):
    def fail(_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(os, "fsync", fail)
    assert not was_loaded()
    assert os.strerror(code) in caplog.text
    assert not [path for path in folder.rglob("*") if path.is_file()]


LINUX, WHEEL = "x86_64-unknown-linux-gnu", "+sse4.1,+avx,+avx2"


@pytest.mark.parametrize(
    ("machine", "found"),
    [
        ((LINUX, "znver3", "+avx,+avx2,-avx512f,+sha,+sse4.1"), "the wheel's"),
        ((LINUX, "skylake-avx512", "+avx,+avx2,+avx512f,+sse4.1"), "the wheel's"),
        ((LINUX, "sandybridge", "+avx,-avx2,+sse4.1"), None),
        (("x86_64-pc-windows-msvc", "znver3", "+avx,+avx2,+sse4.1"), None),
        (("aarch64-unknown-linux-gnu", "neoverse-n1", "+neon"), None),
    ],
)
def test_a_wheels_kernel_is_used_only_where_it_can_run(tmp_path, machine, found):
    shipped, own = tmp_path / "shipped", tmp_path / "own"
    CheckedFiles(shipped, own, "f").save(("int", (LINUX, "generic", WHEEL), "code"), "the wheel's")
    files, key = CheckedFiles(own, shipped, "f"), ("int", machine, "code")
    assert files.load(key) == found
    files.save(key, "its own")
    assert files.load(key) == "its own"
