"""Imported workloads, and the cache of parsed traces."""

import shutil
from dataclasses import replace

import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.workload import load, save
from conflict_sched.workload.formats import tr
from conflict_sched.workload.store import parquet as store


@pytest.mark.parametrize("name", ["jobs.csv", "example.swf", "alibaba-gpu-2023", "google-2011"])
def test_a_saved_workload_comes_back_whole(examples, tmp_path, name):
    plain = load(examples / name)
    workload = replace(plain, extras={"quotas": pd.DataFrame({"owner": ["a"], "cpu": 2.0})})
    save(workload, tmp_path / "saved.parquet")
    again = load(tmp_path / "saved.parquet")
    assert again.digest() == workload.digest() != plain.digest()
    assert (again.name, again.report) == (workload.name, workload.report)


def test_damage_anywhere_never_changes_a_workload_in_silence(examples, tmp_path):
    workload, path = load(examples / "google-2011"), tmp_path / "saved.parquet"
    save(workload, path)
    whole, refused = path.read_bytes(), 0
    for position in range(0, len(whole), len(whole) // 80):
        path.write_bytes(whole[:position] + bytes([whole[position] ^ 1]) + whole[position + 1 :])
        try:
            assert store.load(path).digest() == workload.digest()
        except InputError:
            refused += 1
    assert refused > 20


def test_a_later_format_version_is_refused(examples, tmp_path, monkeypatch):
    workload = load(examples / "jobs.csv")
    with monkeypatch.context() as patch:
        patch.setattr(store, "FORMAT_VERSION", 2)
        save(workload, tmp_path / "saved.parquet")
    with pytest.raises(InputError, match="format version 2"):
        load(tmp_path / "saved.parquet")


def test_a_trace_is_parsed_again_only_when_it_changes(examples, tmp_path, cache, monkeypatch):
    trace, parses, read = shutil.copy(examples / "example.tr", tmp_path / "a.tr"), [], tr.read
    monkeypatch.setattr(tr, "read", lambda *given: parses.append(1) or read(*given))
    assert [len(load(trace).jobs), len(load(trace, end=5).jobs), len(parses)] == [3, 2, 1]
    trace.write_text("0 1 5 5\n")
    assert [len(load(trace).jobs), len(parses)] == [1, 2]
    assert len(list((cache / "parsed").iterdir())) == 1


@pytest.mark.parametrize("damage", [lambda b: b[:200], lambda b: b[:30] + bytes(60) + b[90:]])
def test_a_corrupt_cache_is_noticed_and_replaced(examples, cache, caplog, damage):
    digest = load(examples / "example.tr").digest()
    (entry,) = (cache / "parsed").iterdir()
    entry.write_bytes(damage(entry.read_bytes()))
    assert load(examples / "example.tr").digest() == digest
    assert "damaged" in caplog.text
    assert [store.load(file).digest() for file in entry.parent.iterdir()] == [digest]


def test_a_cache_that_cannot_be_written_costs_only_a_warning(examples, cache, caplog):
    cache.write_text("a file")
    assert len(load(examples / "example.tr").jobs) == 3
    assert "Cannot cache" in caplog.text


def test_a_saved_workload_is_replaced_only_when_asked(examples, tmp_path):
    first, second = load(examples / "example.tr"), load(examples / "jobs.csv")
    save(first, path := tmp_path / "saved.parquet")
    with pytest.raises(InputError, match="overwrite=True"):
        save(second, path)
    assert load(path).digest() == first.digest()
    save(second, path, overwrite=True)
    assert load(path).digest() == second.digest()


def test_a_workload_that_was_spoilt_by_hand_is_not_saved(examples, tmp_path):
    workload = load(examples / "example.tr")
    spoilt = replace(workload, jobs=workload.jobs.assign(estimate=[1.0, None, 1.0]))
    with pytest.raises(InputError, match="row 1: estimate is empty"):
        save(spoilt, tmp_path / "saved.parquet")
