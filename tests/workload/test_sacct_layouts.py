"""Each form in which sacct prints a log gives the text that `sacct -P` would."""

import gzip
import json
import random

import pytest

from conflict_sched import InputError
from conflict_sched.workload import load
from conflict_sched.workload.formats.sacct.rows import read_rows
from conflict_sched.workload.parsing import text

WANTED = (
    *("jobid", "user", "partition", "submit", "eligible", "start", "end", "elapsed", "timelimit"),
    *("state", "ncpus", "nnodes", "nodelist", "alloctres", "priority", "constraints"),
    *("submitline", "exclusive"),
)
AT = "2025-03-03T08:00:00"
RAN = f"{AT}|01:00:00|4"


@pytest.fixture
def rows(write):
    def rows(content, columns=None):
        table = read_rows(write(content, "log.sacct"), columns, WANTED)
        return table.frame.fillna("").to_dict("index")

    return rows


def cpu_seconds(path):
    return load(path).jobs.eval("tasks * cpu * duration").tolist()


SHIFTED = "JobID|JobName|User|Partition|Constraints|Submit|Elapsed|NCPUS\n"
SHIFTED += f"1|train|ann|gpu|a100|h100|{RAN}\n"


def test_the_whole_rows_say_which_field_holds_the_separator(write, rows):
    log = SHIFTED + f"2|eval|ann|gpu||{RAN}\n"
    jobs = load(write(log, "log.sacct")).jobs
    assert jobs[["owner", "partition"]].to_numpy().tolist() == [["ann", "gpu"]] * 2
    assert rows(log)[2]["constraints"] == "a100|h100"


@pytest.mark.parametrize("other", ["", f"2|eval|bo|main||{RAN}\n"])
def test_a_row_with_two_readings_is_refused(rows, other):
    with pytest.raises(InputError, match=r"row 2 .* user may be 'ann' or 'gpu'.*--delimiter"):
        rows(SHIFTED + other)


def test_a_step_may_have_two_readings(rows):
    assert list(rows(SHIFTED.replace("\n1|", "\n1.0|") + f"2|eval|bo|main||{RAN}\n")) == [2, 3]


@pytest.mark.parametrize(
    ("log", "command"),
    [
        (
            "JobID|Constraints|Submit|Elapsed|NCPUS|SubmitLine|State\n"
            f"1|old|new|{RAN}|sbatch --wrap=ls | wc|COMPLETED\n2||{RAN}|sbatch b.sh|COMPLETED\n",
            "sbatch --wrap=ls | wc",
        ),
        (
            "JobID|Submit|Elapsed|NCPUS|SubmitLine\n"
            f"1|{RAN}|srun sh -c cd data &&\nls | wc\n2|{RAN}|sbatch b.sh\n",
            "srun sh -c cd data &&\nls | wc",
        ),
        (
            "JobID|Submit|Elapsed|NCPUS|Constraints|SubmitLine|WorkDir\n"
            f"1|{RAN}|a|b|srun x || y|/home\n2|{RAN}||sbatch b.sh|/home\n",
            "srun x || y",
        ),
    ],
)
def test_separators_in_several_fields(write, rows, log, command):
    assert cpu_seconds(write(log, "log.sacct")) == [14_400] * 2
    assert rows(log)[2]["submitline"] == command


@pytest.mark.parametrize("seed", range(60))
def test_any_command_in_any_column_comes_back_as_written(rows, monkeypatch, seed):
    draw = random.Random(seed)
    monkeypatch.setattr(text, "_CHARACTERS_PER_BLOCK", draw.choice([1, 90, 10_000]))
    commands = [
        "srun a",
        "srun a | b",
        "srun a\nb",
        "srun a | b\n\n\nc | d\ne",
        'srun "a',
        "srun é",
    ]
    jobs = [
        {"jobid": str(n), "submit": AT, "elapsed": "01:00:00", "ncpus": "4", "state": "FAILED"}
        | {"submitline": draw.choice(commands)}
        for n in range(8)
    ]
    names = ["jobid", *draw.sample(list(jobs[0])[1:], 5)]
    mark = draw.choice(["|", "|", "|#", "\t"])
    end = draw.choice(["", mark]) + "\n"
    lines = [mark.join(names), *(mark.join(job[name] for name in names) for job in jobs)]
    assert list(rows(end.join(lines) + end).values()) == jobs


@pytest.mark.parametrize(
    "log",
    [
        f"JobID|Submit|Elapsed|NCPUS|SubmitLine\n1|{RAN}|srun a\n2|{AT}|01:0\n3|{RAN}|srun a\n",
        f"JobID|JobName|Submit|Elapsed|NCPUS\n1|a|{RAN}\n2|b\n3|c|{RAN}\n",
    ],
)
def test_a_row_that_is_cut_off_is_not_taken_for_a_part_of_a_text(rows, log):
    with pytest.raises(InputError, match=r"row 3 has \d values"):
        rows(log)


@pytest.mark.parametrize("mark", ["|#", "|~|", "||", "^", "@@", "¦", ";", " ", "<SEP>"])
def test_any_delimiter(write, rows, mark):
    header, row = (line.replace("|", mark) for line in ("JobID|Submit|Elapsed|NCPUS", f"1|{RAN}"))
    assert cpu_seconds(write(f"{header}\n{row}\n", "log.sacct")) == [14_400]
    if mark not in (" ", "<SEP>"):
        assert rows(row, ["JobID", "Submit", "Elapsed", "NCPUS"])[1]["ncpus"] == "4"


def test_a_comma_as_the_delimiter_does_not_cut_a_list_short(rows):
    assert rows("JobID,AllocTRES,NCPUS\n1,cpu=4,mem=1G,4\n")[2]["alloctres"] == "cpu=4,mem=1G"
    with pytest.raises(InputError, match="row 2"):
        rows("JobID,AllocTRES,JobName\n1,cpu=4,mem=1G,run\n")


def fixed(*jobs, **widths):
    """As sacct prints it, with widths that count bytes."""

    def line(cells):
        pairs = zip((cell.encode() for cell in cells), widths.values(), strict=True)
        cut = ((c if len(c) <= w else c[: w - 1] + b"+").rjust(w) for c, w in pairs)
        return b" ".join(cut) + b" \n"

    return b"".join(map(line, [widths, ["-" * width for width in widths.values()], *jobs]))


def test_fixed_widths(write, rows):
    widths = {"JobID": 8, "JobName": 10, "User": 9, "Submit": 19, "Elapsed": 10, "NCPUS": 10}
    log = fixed(
        ["11", "é é and a long name", "ann", AT, "01:00:00", "4", "CANCELLED by 1000"],
        ["11.extern", "extern", "", AT, "01:00:00", "4", "COMPLETED"],
        **widths,
        State=10,
    )
    assert cpu_seconds(write(log, "log.sacct")) == [14_400]
    assert (rows(log)[3]["user"], rows(log)[3]["state"]) == ("ann", "CANCELLED")


@pytest.mark.parametrize(
    ("log", "message"),
    [
        (fixed(["1", "cpu=4"], ["2", "cpu=4,mem=8G"], JobID=5, AllocTRES=10), "row 4: alloctres"),
        (fixed(["1", "annabel"], JobID=5, User=4), r"row 3: user is 'ann\+'"),
        (fixed(["1", AT[:10]], JobID=5, Submit=10), "row 3: submit"),
        (fixed(JobID=5, NCPUS=5) + b"    1 1234567 \n", "row 3 does not keep to the widths"),
    ],
)
def test_a_value_that_its_width_cut_is_refused(rows, log, message):
    with pytest.raises(InputError, match=f"{message}.*--parsable2"):
        rows(log)


def json_job(new, job_id=1, task=None, offset=None, limit=90, state=("COMPLETED",), **times):
    def number(value):
        if not new:
            return 2**32 - 1 if value == "endless" else value
        is_set = isinstance(value, int)
        return {"set": is_set, "infinite": value == "endless", "number": value if is_set else 0}

    held = [("cpu", "", 4), ("mem", "", 8192), ("energy", "", -2), ("node", "", 2)]
    held += [("gres", "gpu", 2), ("gres", "gpu:t4", 2)]
    usual = {"submission": 1741000000, "eligible": 1741000005, "start": 1741000010}
    return {
        "allocation_nodes": 2,
        "array": {"job_id": 0 if task is None else 20, "task_id": number(task), "task": None},
        "het": {"job_id": 0 if offset is None else 30, "job_offset": number(offset)},
        "job_id": job_id,
        "nodes": "n[1-2]",
        "partition": "main",
        "priority": number(700),
        "state": {"current": list(state) if new else state[-1]},
        "steps": [{"step": {"job_id": job_id}, "time": {}}],
        "time": usual | {"end": 1741003610, "elapsed": 3600, "limit": number(limit)} | times,
        "tres": {"allocated": [{"type": t, "name": n, "count": c} for t, n, c in held]},
        "user": "ann",
    }


@pytest.mark.parametrize("new", [False, True])
def test_json_of_old_and_new_releases(rows, new):
    jobs = [
        json_job(new) | {"submit_line": "sbatch --exclusive a.sh", "exclusive": "NODE"},
        json_job(new, 2, state=("PENDING", "REQUEUED"), limit="endless"),
        json_job(new, 2, limit=None, elapsed=90_061),
        json_job(new, 21, task=0),
        json_job(new, 30, offset=0),
        json_job(new, 31, offset=1, start=0, eligible=0),
    ]
    found = rows(json.dumps({"meta": {}, "jobs": jobs}, indent=2))
    assert found[1] == {
        "jobid": "1",
        "user": "ann",
        "partition": "main",
        "state": "COMPLETED",
        "submit": "1741000000",
        "eligible": "1741000005",
        "start": "1741000010",
        "end": "1741003610",
        "elapsed": "01:00:00",
        "timelimit": "01:30:00",
        "priority": "700",
        "nnodes": "2",
        "nodelist": "n[1-2]",
        "exclusive": "NODE",
        "alloctres": "cpu=4,mem=8192M,node=2,gres/gpu=2,gres/gpu:t4=2",
        "submitline": "sbatch --exclusive a.sh",
    }
    assert [row["jobid"] for row in found.values()] == ["1", "2", "2", "20_0", "30+0", "30+1"]
    assert (found[2]["state"], found[2]["timelimit"]) == ("REQUEUED", "UNLIMITED")
    assert (found[3]["elapsed"], found[3]["timelimit"]) == ("1-01:01:01", "Partition_Limit")
    assert (found[6]["start"], found[6]["eligible"]) == ("Unknown", "Unknown")


def test_json_is_not_taken_for_kubernetes(write):
    one, two = json_job(True), json_job(True, 2)
    whole = json.dumps({"jobs": [one, two]})
    for path in (
        write(whole, "log.json"),
        write(gzip.compress(whole.encode()), "log.json.gz"),
        write(json.dumps({"jobs": [one]}) + json.dumps({"jobs": [two]}), "days.json"),
        write(f"{json.dumps(one)}\n{json.dumps(two)}\n", "picked.json"),
    ):
        assert cpu_seconds(path) == [14_400] * 2
    with pytest.raises(InputError, match="seems to be the output of Slurm's sacct --json"):
        load(path, format="kubernetes")


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        ([], "no job to replay"),
        ([{"job_id": 1, "submit_time": 5}], "row 1 is not a job of sacct"),
        ([json_job(True), json_job(True, elapsed=-1)], r"row 2: time\.elapsed is -1"),
        ([json_job(True) | {"tres": {"allocated": [4]}}], r"row 1: tres\.allocated"),
    ],
)
def test_faulty_json_is_refused(write, jobs, message):
    with pytest.raises(InputError, match=message):
        load(write(json.dumps({"jobs": jobs}), "log.json"))


def test_ids_that_pandas_made_into_floats_are_not_steps(write):
    log = f"JobID|Submit|Elapsed|NCPUS\n101.0|{RAN}\n102.0|{RAN}\n"
    assert load(write(log, "log.sacct")).jobs["job_id"].tolist() == [101, 102]
