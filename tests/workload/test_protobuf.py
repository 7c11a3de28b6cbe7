import sys

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from conflict_sched import InputError, workload
from conflict_sched.workload.formats.protobuf import messages
from conflict_sched.workload.formats.protobuf.reader import read_decisions
from conflict_sched.workload.formats.protobuf.writer import write_protobuf

pytest.importorskip("google.protobuf")


def folder_of(folder, jobs, workers=()):
    kind = messages.message_class("ResourceVolume")
    for name, volumes in (("jobs.pb", jobs), ("workers.pb", workers)):
        if volumes or name == "jobs.pb":
            (folder / name).write_bytes(messages.encode(kind(**volume) for volume in volumes))
    return folder


def load(folder):
    return workload.load(folder, format="protobuf")


def owner(name, **quotum):
    return {"Name": name, "Quota": quotum}


@pytest.mark.parametrize(
    ("name", "fields", "wire"),
    [
        ("Decision", {"JobIdx": 21, "WorkerIdx": 21, "CoresNum": 2}, "08 15 10 15 18 02"),
        ("Quotum", {"ProjectRatio": 0.5, "CpuHoursAbs": 100}, "0d 00 00 00 3f 5d 00 00 c8 42"),
        ("Quotum", {"CpuHoursRatio": 0}, "55 00 00 00 00"),  # a oneof keeps its zero
        ("InputParamVector", {"Param": [1, 300]}, "0a 03 01 ac 02"),
    ],
)
def test_wire_bytes(name, fields, wire):
    assert messages.message_class(name)(**fields).SerializeToString().hex(" ") == wire


def test_reads_bytes_that_it_did_not_write(tmp_path):
    organization = "0a 01 41 12 0a 0d 00 00 00 3f 65 00 00 c8 42"
    volume = bytes.fromhex(f"08 07 10 02 18 03 20 04 28 05 32 0f {organization} 38 06")
    (tmp_path / "jobs.pb").write_bytes(bytes([len(volume)]) + volume)
    read = load(tmp_path)
    expected = {"job_id": 7, "cpu": 2, "gpu": 3, "memory": 4, "duration": 5, "param": 6}
    assert read.jobs.iloc[0][list(expected)].to_dict() == expected
    quota = read.extras["quotas"].iloc[0].dropna().to_dict()
    assert quota == {"owner": "A", "job_share": 0.5, "memory_hours": 100, "barred": False}

    (tmp_path / "decisions.pb").write_bytes(bytes.fromhex("06 08 15 10 0c 18 02"))
    assert read_decisions(tmp_path / "decisions.pb").to_numpy().tolist() == [[21, 12, 2]]


def test_the_files_order_is_kept_and_a_param_alone_is_a_job(tmp_path):
    read = load(folder_of(tmp_path, [{"Id": 21, "Param": 140}, {"Id": 0, "Param": 30}]))
    assert read.jobs[["job_id", "cpu", "duration"]].to_numpy().tolist() == [
        [21, 1, 140],
        [0, 1, 30],
    ]


def test_a_ratio_is_read_as_the_decimal_that_was_meant(tmp_path):
    read = load(folder_of(tmp_path, [{"Owner": owner("A", ProjectRatio=0.7, CpuHoursRatio=0.2)}]))
    assert read.extras["quotas"].loc[0, ["job_share", "cpu_share"]].tolist() == [0.7, 0.2]


OWNERS = [
    None,
    {"Name": "free"},
    owner("barred", ProjectRatio=1),
    *(owner(field, ProjectRatio=0.3, **{field: 0.7}) for field in messages.QUOTA_FIELDS),
]
AMOUNT = st.integers(0, 2**32 - 1)
SIZES = {"Id": st.integers(0, 2**64 - 1), "CPU": AMOUNT, "GPU": AMOUNT, "RAMmb": AMOUNT}
JOB = st.fixed_dictionaries(
    SIZES | {"TimePeriod": st.integers(1, 10**9), "Param": AMOUNT, "Owner": st.sampled_from(OWNERS)}
)
WORKER = st.fixed_dictionaries(SIZES | {"TimePeriod": AMOUNT})


def several(messages, least):
    return st.lists(messages, min_size=least, max_size=4, unique_by=lambda v: v["Id"])


@given(several(JOB, least=1), several(WORKER, least=0))
def test_what_is_read_is_written_back_byte_for_byte(tmp_path_factory, jobs, workers):
    source = folder_of(tmp_path_factory.mktemp("messages"), jobs, workers)
    write_protobuf(load(source), source / "copy")
    for file in source.glob("*.pb"):
        assert (source / "copy" / file.name).read_bytes() == file.read_bytes()


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([{"Id": 1}, {"Id": 1}], "row 2.*must be unique"),
        ([{"TimePeriod": 2**63}], "row 1: duration"),
        ([{"Owner": owner("A", CpuHoursAbs=-1)}], "'A' has CpuHoursAbs -1"),
        ([{"Owner": owner("A", ProjectRatio=float("nan"))}], "'A' has ProjectRatio nan"),
        ([{"Id": n, "Owner": owner("A", CpuHoursAbs=n)} for n in (1, 2)], "2 gives 'A' another"),
    ],
)
def test_bad_messages_are_named(tmp_path, jobs, message):
    with pytest.raises(InputError, match=message):
        load(folder_of(tmp_path, jobs))


@pytest.mark.parametrize(
    "content", [b"\x04\x08\x01", b"\x02\x08", b"\x80", b"\xff" * 9 + b"\x01", b"Id: 1\nCPU: 2\n"]
)
def test_a_damaged_file_is_named(tmp_path, content):
    (tmp_path / "jobs.pb").write_bytes(b"\x02\x08\x09" + content)
    with pytest.raises(InputError, match=r"jobs\.pb, message 2 is cut off"):
        load(tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"cpu": 0.5}, "cpu 0.5"),
        ({"memory": 2**32}, "32 bits"),
        ({"job_id": "a"}, "job_id 'a'"),
        ({"tasks": 2}, "several tasks"),
        ({"disk": 1}, "not disk"),
    ],
)
def test_what_a_message_cannot_hold_is_refused(tmp_path, change, message):
    job = {"job_id": 1, "submit_time": 0, "tasks": 1, "duration": 1, "cpu": 1, "memory": 1}
    with pytest.raises(InputError, match=message):
        write_protobuf(workload.from_pandas(pd.DataFrame([job | change])), tmp_path)
    assert not list(tmp_path.iterdir())


def test_files_are_not_replaced_unasked(tmp_path):
    read = load(folder_of(tmp_path, [{"Id": 1}]))
    with pytest.raises(InputError, match="already exists"):
        write_protobuf(read, tmp_path)
    write_protobuf(read, tmp_path, overwrite=True)


def test_another_workloads_workers_are_not_left_beside_new_jobs(tmp_path):
    alone = load(folder_of(tmp_path, [{"Id": 1}]))
    folder_of(tmp_path, [{"Id": 2}], [{"Id": 3, "CPU": 1}])
    with pytest.raises(InputError, match=r"workers\.pb would be read with these jobs"):
        write_protobuf(alone, tmp_path, overwrite=True)
    assert load(tmp_path).jobs["job_id"].tolist() == [2]


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    folder_of(tmp_path, [{"Id": 1}])
    monkeypatch.setitem(sys.modules, "google.protobuf", None)
    with pytest.raises(InputError, match=r"pip install 'conflict_sched\[protobuf\]'"):
        load(tmp_path)
