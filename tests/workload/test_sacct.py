"""Slurm's accounting logs, against values worked out by hand and the samples' known counts."""

import random
from datetime import datetime, timedelta

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError
from conflict_sched.workload import load, save

BASE = {"JobID": "7", "Submit": "2024-03-01T08:00:00", "Elapsed": "01:00", "NCPUS": "8"}


@pytest.fixture
def log(write):
    def log(*rows, **keys):
        lines = ["|".join(rows[0]), *("|".join(row.values()) for row in rows)]
        return load(write("\n".join(lines) + "\n", "log.sacct"), **keys)

    return log


def test_the_example(examples, rows_of, tmp_path):
    workload = load(examples / "example.sacct")
    names = ["job_id", "submit_time", "recorded_start", "tasks", "duration", "cpu", "memory", "gpu"]
    assert workload.jobs[[*names, "estimate", "owner", "partition"]].to_numpy().tolist() == [
        ["101", 0, 2, 2, 7200, 16, 32, 0, 86400, "user-a", "main"],
        ["102_1", 600, 630, 1, 1800, 8, 16, 2, 3600, "user-b", "gpu"],
        ["103", 3600, 7205, 1, 93600, 16, 4000 / 1024, 0, 365 * 86400, "user-a", "main"],
    ]
    assert workload.priority.tolist() == [500, 900, 450]
    assert rows_of(workload, "jobs") == (5, 3)
    assert workload.report["notes"]["jobs cut while running"] == 1
    save(workload, tmp_path / "log.parquet")
    assert load(tmp_path / "log.parquet").digest() == workload.digest()


@pytest.mark.parametrize(
    ("name", "keys", "rows", "cpu_seconds"),
    [
        ("xdmod-phillips.log.gz", {"columns": "xdmod"}, (4285, 4046), 42_364_758),
        ("slurm2sql-steps.txt", {}, (5, 2), 25_627),
        ("xdmod-array-ranges.log", {"columns": "xdmod"}, (6, 6), 6 * 256 * 3 * 86400),
    ],
)
def test_the_public_samples(shared, rows_of, name, keys, rows, cpu_seconds):
    workload = load(shared(f"traces/sacct/{name}"), format="sacct", **keys)
    assert rows_of(workload, "jobs") == rows
    assert workload.jobs.eval("tasks * cpu * duration").sum() == pytest.approx(cpu_seconds)
    result = conflict_sched.run(workload=workload)
    assert result.summary["cell"] == "inferred"
    assert (result.summary["unfinished_jobs"], result.audit()) == (0, [])


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"NNodes": "2", "ReqMem": "3Gn"}, {"tasks": 2, "cpu": 4, "memory": 3}),
        ({"NNodes": "2", "ReqMem": "512Mc"}, {"memory": 2}),
        ({"NNodes": "2", "ReqMem": "6G"}, {"memory": 3}),
        ({"NNodes": "1", "ReqMem": "2147486648Mn"}, {"memory": 8 * 3000 / 1024}),
        ({"NNodes": "1", "ReqMem": "1Gn", "AllocTRES": "cpu=8,mem=62.50G"}, {"memory": 62.5}),
        ({"ReqCPUS": "1"}, {"tasks": 8, "cpu": 1, "memory": 0}),
        ({"NodeList": "a[1-2,7],b9"}, {"tasks": 4, "cpu": 2}),
        ({"NCPUS": "1.03K", "AllocTRES": "cpu=1056,node=2"}, {"cpu": 528}),
        ({"NCPUS": "2K", "NNodes": "1K"}, {"tasks": 1024, "cpu": 2}),
        ({"AllocTRES": "gres/gpu:a100=4,gres/gpu=4,gres/gpumem=80G,node=2"}, {"gpu": 2}),
        ({"AllocTRES": "gres/gpu:a100=1,gres/gpu:t4=2,node=1"}, {"gpu": 3}),
        ({"NNodes": "2", "ReqGRES": "gpu:v100:2"}, {"gpu": 2}),
        ({"NNodes": "2", "AllocGRES": "gpu:2"}, {"gpu": 1}),
        ({"Elapsed": "1-02:03:04", "TimelimitRaw": "90"}, {"duration": 93784, "estimate": 5400}),
        ({"Timelimit": "Partition_Limit"}, {"duration": 60}),
        ({"Submit": "1709280000", "Start": "1709280060"}, {"recorded_start": 60}),
    ],
)
def test_each_way_to_write_a_request(log, fields, expected):
    assert log(BASE | fields).jobs.iloc[0][list(expected)].to_dict() == expected


def test_ids_that_come_again(log, rows_of):
    later = BASE | {"Submit": "2024-03-02T08:00:00"}
    header = {name: name for name in BASE}
    workload = log(later, BASE, header, BASE, BASE | {"JobID": "8+0"}, BASE | {"JobID": "8+0.0"})
    assert workload.jobs["job_id"].tolist() == ["7", "8+0", "7#2"]
    assert rows_of(workload, "jobs") == (6, 3)


def test_a_log_in_which_no_job_started_is_refused(log):
    with pytest.raises(InputError, match=r"no job to replay.* job never started \(1\)"):
        log(BASE | {"Start": "Unknown"})


@pytest.mark.parametrize("seed", range(40))
def test_any_order_of_columns_and_any_names_give_the_same_jobs(write, seed):
    draw, rows, expected = random.Random(seed), [], []
    for job in range(6):
        wait, length, nodes = draw.randrange(999), draw.randrange(3600), draw.randint(1, 4)
        submit = datetime(2024, 3, 1) + timedelta(seconds=10 * job)
        start = submit + timedelta(seconds=wait)
        rows.append(
            {
                "JobID": str(job),
                "Submit": submit.isoformat(),
                "Start": start.isoformat(),
                "End": (start + timedelta(seconds=length)).isoformat(),
                "NNodes": str(nodes),
                "AllocCPUS": str(3 * nodes),
                "JobName": draw.choice(["a", "a|b", '"x', "1|2|", "é,;", "two\nlines"]),
            }
        )
        expected.append([job, 10 * job, 10 * job + wait, length, nodes, 3])
    names, end = draw.sample(list(rows[0]), 7), draw.choice(["\n", "|\n", "\r\n"])
    lines = ["|".join(row[name] for name in names) + end for row in rows]
    keys = {"columns": ",".join(f"{name}%20" for name in names)} if seed % 2 else {}
    header = "" if keys else "|".join(names) + end
    jobs = load(write(header + "".join(lines), "log.sacct"), **keys).jobs
    found = jobs[["job_id", "submit_time", "recorded_start", "duration", "tasks", "cpu"]]
    assert found.to_numpy().tolist() == expected


def test_a_log_that_a_spreadsheet_saved_again(examples, tmp_path):
    table = pd.read_csv(examples / "example.sacct", sep="|", dtype=str, keep_default_na=False)
    table.to_csv(tmp_path / "log.csv")
    table.to_excel(tmp_path / "log.xlsx", index=False)
    for name in ("log.csv", "log.xlsx"):
        digest = load(tmp_path / name, format="sacct").digest()
        assert digest == load(examples / "example.sacct").digest()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("JobID|JobName|State\n1|a|FAILED\n", "no column Submit.* are: JobID, JobName, State"),
        ("JobID  JobName\n------ -------\n1      a\n", "no column Submit.* JobID, JobName"),
        ("1|2024-03-01T08:00:00|01:00|8\n", "workload.columns"),
        ("JobID|Submit|Elapsed|NCPUS\n1|2024-03-01T08:00:00|01:00\n", "row 2 has 3 values"),
        ("JobID|Submit|Elapsed|NCPUS\n\n1|2024-03-01T08:00:00|long|8\n", "row 3: elapsed"),
        ("JobID|Submit|Elapsed|NCPUS\n1|2024-03-01T08:00:00|01:00|-8\n", "row 2: ncpus"),
        ("JobID|Submit|Elapsed|NCPUS\n1|Ystday 12:00|01:00|8\n", "SLURM_TIME_FORMAT"),
        ("JobID|Submit|Elapsed|NCPUS\n1|20240301|01:00|8\n", "row 2: submit"),
        ("", "is empty"),
    ],
)
def test_a_faulty_log_is_refused_with_its_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content, "log.sacct"))


def test_spaces_after_the_separators_change_nothing(examples, write):
    plain = examples / "example.sacct"
    spaced = write(plain.read_text().replace("|", "| "), "spaced.sacct")
    pd.testing.assert_frame_equal(load(spaced).jobs, load(plain).jobs)


def test_digits_of_another_script_are_refused_with_their_row(log):
    with pytest.raises(InputError, match="row 2: priority"):
        log(BASE | {"Priority": "\uff15\uff10"})


@pytest.mark.parametrize("elapsed", [{"Elapsed": "00:20:00"}, {"ElapsedRaw": "1200"}])
@pytest.mark.parametrize(
    ("start", "end"),
    [
        pytest.param("2024-03-01T08:00:00", "2024-03-01T11:00:00", id="suspended"),
        pytest.param("2024-03-31T01:50:00", "2024-03-31T03:10:00", id="clocks go forward"),
        pytest.param("2024-10-27T02:50:00", "2024-10-27T02:10:00", id="clocks go back"),
    ],
)
def test_elapsed_is_the_duration_where_end_less_start_differs(log, elapsed, start, end):
    row = {"JobID": "7", "Submit": start, "Start": start, "End": end, "NCPUS": "8"}
    assert log(row | elapsed).jobs["duration"].tolist() == [1200]
