"""Users' own tables give the clean file's jobs, or a message that names the cause."""

import gzip
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.workload import from_pandas, load
from conflict_sched.workload.formats.machines import read_machines
from conflict_sched.workload.loading import apply_settings
from conflict_sched.workload.model.machines import check_machines
from conflict_sched.workload.settings import WorkloadSettings

HEADER = "job_id,submit_time,tasks,duration,cpu,memory\n"
BODY = "1,0,2,1200.5,0.5,2\n2,90,1500,30,1,4.25\n"
CLEAN = HEADER + BODY
JOBS = pd.DataFrame(
    {
        "job_id": [1, 2],
        "submit_time": [0.0, 90.0],
        "tasks": [2, 1500],
        "duration": [1200.5, 30.0],
        "cpu": [0.5, 1.0],
        "memory": [2.0, 4.25],
    }
)


def submitted(first, second):
    return HEADER + f"1,{first},2,1200.5,0.5,2\n2,{second},1500,30,1,4.25\n"


SAME = {
    "clean": CLEAN,
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands points": CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500"),
    "thousands commas": CLEAN.replace("1200.5", '"1,200.5"').replace("1500", '"1,500"'),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces": CLEAN.replace(",", ", "),
    "byte-order mark": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "letter case": "Job ID,Submit-Time,TASKS,Duration,CPU,Memory\n" + BODY,
    "column order": JOBS.iloc[:, ::-1].to_csv(index=False),
    "pandas index": JOBS.to_csv(),
    "blank rows": HEADER + "\n,,,,,\n" + BODY + "\n\n",
    "title": "Tasks, by duration\n\n" + CLEAN,
    "unsorted": JOBS[::-1].to_csv(index=False),
    "whole numbers with a point": JOBS.astype(float).to_csv(index=False),
    "timestamps": submitted("2024-03-31 23:59:00", "2024-04-01T00:00:30"),
    "time zones": submitted("2024-03-31 12:00:00+02:00", "2024-03-31 10:01:30Z"),
    "day first": submitted("31/03/2024 23:59:00", "01/04/2024 00:00:30"),
    "month first": submitted("03/31/2024 11:59:00 PM", "04/01/2024 12:00:30 AM"),
    "clock": submitted("0:00:00", "0:01:30"),
}


@pytest.mark.parametrize("variant", SAME)
def test_a_table_as_people_save_it_gives_the_clean_jobs(write, rows_of, variant):
    workload = load(write(SAME[variant]))
    pd.testing.assert_frame_equal(workload.jobs, JOBS)
    assert rows_of(workload, "jobs")[1] == 2


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN + "\n1,5,1,1,1,1\n", "job_id .* unique, but is in rows 2, 5"),
        (CLEAN.replace("memory", "ram"), "no column memory"),
        (CLEAN.replace("0.5,2", "-0.5,2"), "row 2: cpu .* not negative"),
        (CLEAN.replace(",30,", ",inf,"), "row 3: duration .* finite"),
        (CLEAN.replace(",30,", ",nan,"), "row 3: duration .* a number"),
        (CLEAN.replace(",30,", ",,"), "row 3: duration is empty"),
        (CLEAN.replace(",30,", ",soon,"), "row 3: duration is 'soon'"),
        (CLEAN.replace("1500", "1.5"), "row 3: tasks .* whole number"),
        (CLEAN.replace("1500", "0"), "row 3: tasks .* at least 1"),
        (CLEAN.replace("1500", str(10**12)), "row 3: tasks .* limit is 10,000,000"),
        (HEADER + "".join(f"{n},0,1e7,1,1,1\n" for n in range(21)), "limit is 200,000,000"),
        (CLEAN.replace("0.5,2", "0,5,2"), "row 2 has 7 values"),
        (HEADER.replace(",", ";") + "1;0;2;1.500;1;1\n", "decimals or thousands"),
        (HEADER.replace(",", ";") + "1;0;2;1.5;0,5;1\n", "one decimal mark"),
        (submitted("01/02/2024 10:00", "02/02/2024 10:00"), "day or the month"),
        (submitted("2024-03-31 12:00:00Z", "2024-03-31 12:01:30"), "time zone"),
        (submitted(1711886400000, 1711886490000), "smaller unit"),
        (CLEAN + "Total,90,1502,1230.5,1.5,6.25\n", "row 4: .* row of totals"),
        (JOBS.assign(deadline=60).to_csv(index=False), "row 3: deadline .* before submit_time"),
        (JOBS.assign(dedline=600).to_csv(index=False), "Did you mean 'deadline'"),
        (JOBS.assign(CPU=1).to_csv(index=False), "two columns named cpu"),
        (JOBS.assign(labels="east").to_csv(index=False), "key=value"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "no header row"),
    ],
    ids=lambda value: str(value)[-24:],
)
def test_a_faulty_table_is_refused_with_its_cause(write, content, message):
    with pytest.raises(InputError, match=message):
        load(write(content))


def test_a_spreadsheets_day_numbers_draw_a_warning(write, caplog):
    load(write(submitted(45352.41, 45353.5)))
    assert "number for a date" in caplog.text


def test_gzip_and_parquet(write, tmp_path):
    packed = gzip.compress(CLEAN.encode())
    JOBS.set_index("job_id").to_parquet(tmp_path / "jobs.parquet")
    for path in (write(packed, "jobs.csv.gz"), tmp_path / "jobs.parquet"):
        pd.testing.assert_frame_equal(load(path).jobs, JOBS)
    with pytest.raises(InputError, match=r"cut\.csv\.gz is cut off"):
        load(write(packed[:-12], "cut.csv.gz"))


def test_a_header_alone_is_refused(write):
    with pytest.raises(InputError, match=r"no job to replay\. It has no rows"):
        load(write(HEADER))


def test_names_stay_as_written_and_ties_do_not_depend_on_row_order(write):
    rows = [f"{name},0,1,1,1,1\n" for name in ("job10", "007", "job9", "NA", "7")]
    for order in (rows, rows[::-1]):
        ids = load(write(HEADER + "".join(order))).jobs["job_id"]
        assert ids.tolist() == ["7", "NA", "007", "job9", "job10"]


def test_further_numbers_are_resources_unless_the_resources_are_listed(write):
    path = write(JOBS.assign(GPU=[1, None], param=7).to_csv(index=False))
    assert load(path).resources == ("cpu", "memory", "gpu")
    assert load(path).jobs["gpu"].tolist() == [1, 0]
    assert load(path, resources=["CPU"]).report["notes"] == {"columns ignored": "memory, gpu"}


def test_task_durations_follow_their_jobs_into_order():
    jobs = JOBS.assign(submit_time=[5, 0], tasks=[2, 1], duration=[15, 7])
    flat = from_pandas(jobs, task_durations=[10, 20, 7])
    assert flat.task_durations.tolist() == [7, 10, 20]
    assert from_pandas(jobs.assign(task_durations=[[10, 20], [7]])).digest() == flat.digest()
    with pytest.raises(InputError, match="3 tasks, but 2 task durations"):
        from_pandas(jobs, task_durations=[10, 20])
    with pytest.raises(InputError, match="mean of the job's task durations"):
        from_pandas(jobs, task_durations=[10, 20, 8])


def test_pandas_times_and_machine_events():
    jobs = JOBS.assign(
        submit_time=pd.Timestamp("2024-01-01") + pd.to_timedelta(JOBS["submit_time"], "s"),
        duration=pd.to_timedelta(JOBS["duration"], "s"),
    )
    machines = pd.DataFrame({"cpu": [1, 2], "memory": 8})
    events = pd.DataFrame({"time": [9, 3], "machine": 1, "up": [True, False]})
    workload = from_pandas(jobs, machines, machine_events=events)
    pd.testing.assert_frame_equal(workload.jobs, JOBS)
    assert workload.machine_events.to_numpy().tolist() == [[3, 1, False], [9, 1, True]]
    with pytest.raises(InputError, match="none of that name"):
        from_pandas(jobs, machines, machine_events=events.assign(machine=2))
    with pytest.raises(InputError, match="machines has no column memory"):
        from_pandas(jobs, machines[["cpu"]])


@pytest.mark.parametrize(
    ("jobs", "message"),
    [
        (JOBS[::-1], "not in order"),
        (JOBS.assign(cpu=-1.0), "not negative"),
        (JOBS.assign(duration=np.nan), "a number"),
        (JOBS.assign(job_id=1), "unique"),
        (JOBS.drop(columns="tasks"), "no column tasks"),
    ],
)
def test_a_workload_changed_by_hand_is_checked_again(jobs, message):
    with pytest.raises(InputError, match=message):
        apply_settings(replace(from_pandas(JOBS), jobs=jobs), WorkloadSettings())


def test_a_machines_file(examples, write):
    machines = read_machines(examples / "machines.csv")
    assert machines["cpu"].tolist() == [4] * 6 + [16] * 2 + [2.5]
    assert machines.iloc[7].tolist() == ["large-1", 16, 128, "zone=west"]
    typed = read_machines(write("Our cell\nMemory;CPU;Zone\n8;0,5;east\n\n4;1;\n"))
    assert typed.to_numpy().tolist() == [[0, 0.5, 8, "Zone=east"], [1, 1, 4, ""]]
    pd.testing.assert_frame_equal(check_machines(machines), machines)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("machine,cpu\na,1\na,2\n", "rows 2, 3"),
        ("machine,cpu\na,\n", "row 2: cpu is empty"),
        ("machine,cpu\na,-1\n", "not negative"),
        ("count,cpu\n1e12,1\n", "limit is 2,000,000"),
        ("count,cpu\n1.5,1\n", "whole number"),
        ("machine,cpu\n", "no machines"),
        ("machine\na\n", "no column of capacities"),
    ],
)
def test_a_faulty_machines_file_is_refused(write, content, message):
    with pytest.raises(InputError, match=message):
        read_machines(write(content))


def test_a_misspelt_column_of_machines_draws_a_warning():
    with pytest.warns(UserWarning, match="'prise'. Did you mean 'price'"):
        check_machines(pd.DataFrame({"cpu": [1], "memory": 1, "prise": 2}))
