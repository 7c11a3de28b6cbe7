from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CONFLICT_SCHED_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parents[2] / "traces" / "examples"


@pytest.fixture
def write(tmp_path):
    def write(content, name="jobs.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def rows_of():
    """A table's account as (read, used), after checking that it adds up."""

    def rows_of(workload, table):
        rows = workload.report["rows"][table]
        assert rows["used"] + sum(rows["left_out"].values()) == rows["read"]
        return rows["read"], rows["used"]

    return rows_of
