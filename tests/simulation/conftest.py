import contextlib

import pytest

from conflict_sched.engine import local

# The loop reports its progress every 20,000 events, and no run in this folder has two million.
_MOST_REPORTS = 100


@contextlib.contextmanager
def _bounded_progress(*_):
    reports = iter(range(_MOST_REPORTS))

    def report(_):
        assert next(reports, None) is not None, "the run does not end"

    yield report


@pytest.fixture(autouse=True)
def _runs_end(monkeypatch):
    """A run that would go on for ever fails its test, rather than hanging the suite."""
    monkeypatch.setattr(local, "progress", _bounded_progress)
