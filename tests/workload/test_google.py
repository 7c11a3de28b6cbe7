"""Google's two traces, on made-up events whose jobs can be worked out by hand."""

import gzip
import json
import shutil
from collections import defaultdict
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from conflict_sched import InputError
from conflict_sched.workload import load
from conflict_sched.workload.formats.google.tasks import END, OTHER, SCHEDULE, SUBMIT, TaskHistory
from conflict_sched.workload.parsing import time_order


@pytest.fixture
def trace(examples, tmp_path):
    return shutil.copytree(examples / "google-2011", tmp_path / "trace")


def part(trace, number):
    return trace / f"task_events/part-{number:05}-of-00500.csv"


def compress(trace):
    for file in trace.rglob("*.csv"):
        file.with_suffix(".csv.gz").write_bytes(gzip.compress(file.read_bytes()))
        file.unlink()


def test_2011_follows_tasks_across_parts(trace, rows_of):
    workload = load(trace)
    assert workload.jobs.to_numpy().tolist() == [
        [11, 610, 2, 150, 0.125, 0.1, "batch", "user-b", 2, 200],
        [12, 720, 1, 175, 0.5, 0.25, "service", "user-a", 10, 175],
    ]
    assert workload.task_durations.tolist() == [100, 200, 175]
    assert rows_of(workload, "task_events") == (16, 11)
    assert workload.report["notes"]["tasks cut at the end of the files"] == 1
    assert workload.machines["machine"].tolist() == [1, 2, 3]
    assert workload.machine_events.to_numpy().tolist() == [[650, 2, False], [800, 2, True]]


@pytest.mark.parametrize("gzipped", [False, True])
def test_a_later_window_has_its_own_jobs_and_machines(trace, gzipped):
    chosen = load(trace, parts="1")
    part(trace, 0).unlink()
    if gzipped:
        compress(trace)
    workload = load(trace)
    assert workload.jobs["job_id"].tolist() == [12]
    assert workload.machines["machine"].tolist() == [1, 3]
    assert workload.digest() == chosen.digest()


def test_a_hole_is_not_crossed(trace):
    part(trace, 1).rename(part(trace, 2))
    with pytest.raises(InputError, match="part 1 is missing"):
        load(trace)
    assert len(load(trace, parts=0).jobs) == 1


@pytest.mark.parametrize(
    "damage", [lambda b: b[:-30], lambda b: b[:-4], lambda b: b[:-8] + bytes(8), lambda b: b""]
)
def test_a_damaged_part_is_named(trace, damage):
    compress(trace)
    file = part(trace, 1).with_suffix(".csv.gz")
    file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(InputError, match=r"part-00001.* cut off"):
        load(trace)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",0.5,0.25,", ",-0.5,0.25,", "row 2: cpu"),
        (",3,1,user", ",3,9,user", "row 3: kind"),
        ("712000000", "612000000", "begins before"),
        ("720000000,,12", "720000000,,", "row 2: job is empty"),
    ],
)
def test_a_faulty_event_is_named(trace, old, new, message):
    part(trace, 1).write_text(part(trace, 1).read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        load(trace)


def by_the_rule(events):
    """The import rule, one event at a time."""
    first, start, duration = {}, {}, {}
    for time, job, index, kind in events:
        first.setdefault(job, (time, kind))
        if kind == SCHEDULE:
            start[job, index] = time
            duration[job, index] = events[-1][0] - time
        elif kind == END and (job, index) in start:
            duration[job, index] = time - start.pop((job, index))
    jobs = defaultdict(list)
    for (job, _), length in sorted(duration.items()):
        if first[job][0] > 0 and first[job][1] == SUBMIT:
            jobs[job].append(length / 1e6)
    return jobs


KINDS = st.sampled_from([SUBMIT, SUBMIT, SCHEDULE, SCHEDULE, END, OTHER])
EVENT = st.tuples(st.integers(0, 30), st.integers(1, 4), st.integers(0, 2), KINDS)


@settings(max_examples=60)
@given(st.lists(EVENT, min_size=15, max_size=60), st.integers(4, 25))
def test_any_slicing_gives_what_the_rule_gives(rows_of, events, step):
    events.sort(key=lambda event: event[0])
    table = pd.DataFrame(events, columns=["time", "job", "index", "kind"])
    history = TaskHistory(service_priority=9)
    for low in range(0, len(table), step):
        history.add(table[low : low + step].assign(cpu=1.0, memory=1.0, priority=0))
    workload = history.workload("test", "events")
    tasks = np.split(workload.task_durations, workload.jobs["tasks"].cumsum())
    found = dict(zip(workload.jobs["job_id"], map(list, tasks), strict=False))
    assert found == by_the_rule(events)
    assert rows_of(workload, "events")[0] == len(events)


@settings(max_examples=30)
@given(st.lists(st.lists(st.tuples(st.integers(0, 20), KINDS), max_size=20), max_size=5))
def test_events_come_back_in_order_of_time(runs):
    tables = [pd.DataFrame(run, columns=["time", "kind"], dtype=int) for run in runs]
    with mock.patch.object(time_order, "EVENTS_PER_SLICE", 5):
        slices = list(time_order.in_time_order(tables))
    found = [tuple(row) for table in slices for row in table.to_numpy()]
    assert found == sorted(event for run in runs for event in run)


def test_2019_replays_alloc_sets_but_not_the_tasks_inside(examples, rows_of):
    workload = load(examples / "google-2019")
    assert workload.jobs.to_numpy().tolist() == [
        [21, 610, 2, 100, 0.25, 0.0625, "batch", 103, 115, "user-a"],
        [22, 620, 1, 300, 0.5, 0.25, "service", 200, 300, "user-b"],
    ]
    assert workload.task_durations.tolist() == [85, 115, 300]
    assert rows_of(workload, "instance_events") == (13, 10)
    assert rows_of(workload, "collection_events") == (3, 2)
    assert workload.machines.to_numpy().tolist() == [[1, 1, 0.5], [2, 0.5, 0.5]]
    assert workload.machine_events.to_numpy().tolist() == [[800, 2, False]]


def test_2019_is_the_same_in_every_encoding_and_order(examples, tmp_path, monkeypatch):
    monkeypatch.setattr("conflict_sched.workload.parsing.text._CHARACTERS_PER_BLOCK", 300)
    source = examples / "google-2019/instance_events-000000000000.json"
    events = list(map(json.loads, source.read_text().splitlines()))[::-1]
    nested = pd.DataFrame(events).astype({"time": int, "type": int, "collection_id": int})
    nested.to_parquet(tmp_path / "instance-a.parquet")
    nested.to_json(tmp_path / "instance-b.json.gz", orient="records", lines=True)
    pd.json_normalize(events).to_csv(tmp_path / "instance-c.csv", index=False)
    pd.json_normalize(events).to_csv(tmp_path / "instance-d.csv", sep=";", decimal=",")
    digests = [load(file).digest() for file in sorted(tmp_path.glob("instance-*"))]
    assert digests == [load(source).digest()] * 4


def test_2019_refuses_a_missing_shard_and_a_faulty_value(examples, write):
    text = (examples / "google-2019/instance_events-000000000000.json").read_text()
    with pytest.raises(InputError, match="lacks shard 0"):
        load(write(text, "cell/instance_events-000000000001.json").parent)
    with pytest.raises(InputError, match="row 1: time is 'soon'"):
        load(write(text.replace("700000000", "soon"), "instance_events.json"))
