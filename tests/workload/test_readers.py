"""SWF, tr and Alibaba's format, on the made-up examples."""

import shutil

import pytest

from conflict_sched import InputError
from conflict_sched.workload import load


def swf(job, run_time, status=1, processors=2):
    return f"{job} 0 0 {run_time} {processors} -1 -1 -1 -1 -1 {status} -1 -1 -1 -1 -1 -1 -1\n"


def test_swf_jobs_are_gangs_of_their_own_size(examples, rows_of):
    workload = load(examples / "example.swf")
    columns = ["job_id", "submit_time", "tasks", "duration", "estimate", "owner", "gang"]
    assert workload.jobs[columns].to_numpy().tolist() == [
        [1, 0, 8, 3600, 7200, "1", True],
        [4, 60, 16, 1200, 1800, "1", True],
        [2, 90, 4, 600, 600, "2", True],
    ]
    assert rows_of(workload, "jobs") == (5, 3)
    assert workload.machines["cpu"].tolist() == [4] * 4


def test_swf_counts_a_swapped_out_job_once(write, rows_of):
    log = swf(1, 30) + swf(1, 10, 2) + swf(1, 20, 3) + swf(2, 5, 2) + swf(2, 6, 4)
    workload = load(write("; MaxNodes: 2\n; MaxProcs: 3\n" + log, "log.swf"))
    assert workload.jobs["duration"].tolist() == [30, 11]
    assert rows_of(workload, "jobs") == (5, 3)
    assert workload.machines["cpu"].tolist() == [1, 1, 1]


def test_tr_keeps_each_task_and_takes_a_stated_mean_that_is_off_as_the_estimate(examples, write):
    workload = load(examples / "example.tr")
    assert workload.jobs["tasks"].tolist() == [3, 1, 4]
    assert workload.task_durations.tolist() == [10, 20, 30, 300, 5, 5, 10, 10]
    assert "estimate" not in workload.jobs
    jobs = load(write("0 2 50 10 20\n", "off.tr")).jobs
    assert jobs[["duration", "estimate"]].to_numpy().tolist() == [[15, 50]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.swf", "; note\n1 0 0 5\n", "row 2 has 4 fields"),
        ("a.swf", swf(1, 5) + swf(1, 6), "rows 1, 2"),
        ("a.swf", swf(1, -5), "row 1: duration .* Only -1"),
        ("a.swf", swf(1, "1,5"), "row 1 must be numbers"),
        ("a.swf", swf(1, 5, processors=10**12), "limit"),
        ("a.swf", f"; MaxProcs: {10**12}\n" + swf(1, 5), "limit"),
        ("a.swf", "", "is empty"),
        ("a.tr", "0 3 10 10 10\n", "states 3 tasks, but lists 2"),
        ("a.tr", f"0 {10**12} 10 10\n", "limit"),
        ("a.tr", "0 2 10 30 -10\n", "row 1: .* negative"),
        ("a.tr", "0 1 10 nan\n", "not finite"),
        ("a.tr.gz", "0 1 10 10\n", "in another format"),
    ],
)
def test_a_faulty_line_is_named(write, name, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content, name))


def test_alibaba_has_gpu_shares_and_models(examples, rows_of):
    workload = load(examples / "alibaba-gpu-2023")
    assert workload.jobs["gpu_required"].tolist() == [False, True, False]
    assert workload.jobs.loc[:, :"gpu_models"].to_numpy().tolist() == [
        ["pod-a", 0, 1, 9000, 2.5, 5, 0.25, "service", ""],
        ["pod-b", 100, 1, 3570, 16, 64, 4, "batch", "V100M16|V100M32"],
        ["pod-d", 300, 1, 55, 1.5, 0.5, 0, "batch", ""],
    ]
    assert rows_of(workload, "pods") == (4, 3)
    assert workload.machines.to_numpy().tolist() == [
        ["node-a", 48, 192, 2, "T4"],
        ["node-b", 80, 320, 8, "V100M32"],
        ["node-c", 24, 96, 0, ""],
    ]


def test_alibaba_does_not_choose_among_lists_of_pods(examples, tmp_path):
    folder = shutil.copytree(examples / "alibaba-gpu-2023", tmp_path / "trace")
    pods = (folder / "openb_pod_list_default.csv").rename(folder / "openb_pod_list_a.csv")
    shutil.copy(pods, folder / "openb_pod_list_b.csv")
    with pytest.raises(InputError, match="several lists of pods"):
        load(folder)
    assert len(load(pods).machines) == 3
