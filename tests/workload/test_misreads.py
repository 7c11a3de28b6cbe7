"""Files that were once misread in silence, or refused though sound, and others of their kinds."""

import shutil
import zipfile
from datetime import datetime, time, timedelta

import openpyxl
import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError
from conflict_sched.workload import from_pandas, load
from conflict_sched.workload.formats.machines import read_machines

HEADER = "job_id,submit_time,tasks,duration,cpu,memory"
MAX = {"schedulers.sizing": "max"}
EVENTS = "".join(
    f"{time}000000,,77,0,{machine},{kind},alice,1,2,0.25,0.1,0.001,0\n"
    for time, machine, kind in ((700, "", 0), (701, 5, 1), (761, 5, 4))
)


@pytest.fixture
def column(write):
    """The values that a jobs table gives for these cells of one column."""

    def column(name, *cells):
        jobs = pd.DataFrame(1, range(len(cells)), HEADER.split(",")).assign(
            job_id=range(len(cells))
        )
        path = write(jobs.assign(**{name: cells}).to_csv(index=False))
        return load(path).jobs.sort_values("job_id")[name].tolist()

    return column


def swf(job, submit, processors, wait=-1):
    return f"{job} {submit} {wait} 100 {processors} -1 -1 {processors} 100 -1 1 1 1 -1 1 -1 -1 -1\n"


@pytest.mark.parametrize(
    "later",
    [
        "2024-03-31 03:05:00 UTC+02:00",
        "2024-03-31 03:05 GMT+2",
        "2024-03-30 20:05:00 UTC-05:00",
        "2024-03-31T06:35:00+0530",
        "2024-03-31 03:05:00 CEST",
        "2024-03-31 03:05:00 Europe/Berlin",
        "31.03.2024 03:05 UTC+02:00",
        "03/30/2024 6:05 PM PDT",
        "Sun Mar 31 03:05:00 CEST 2024",
        "Sun Mar 31 2024 03:05:00 GMT+0200 (Central European Summer Time)",
    ],
)
def test_a_time_is_read_in_the_zone_that_it_names(column, later):
    assert column("submit_time", "2024-03-31 01:05:00 UTC+01:00", later) == [0, 3600]


@pytest.mark.parametrize(
    ("name", "cells", "expected"),
    [
        ("duration", ["1-02:03:04", "00:00:30"], [93_784, 30]),
        ("duration", ["1-00:00:00", "05:30"], [86_400, 330]),
        ("duration", ["1 day, 0:00:01", "100:00:00.5"], [86_401, 360_000.5]),
        ("estimate", ["UNLIMITED", "0:10:00"], [1, 600]),
        ("submit_time", [20_240_331, 20_240_399], [20_240_331, 20_240_399]),
        ("cpu", ["500m", "2"], [0.5, 2]),
        ("memory", ["2Gi", "512Mi", "1G", "1.5 GiB", "0"], [2, 0.5, 1e9 / 2**30, 1.5, 0]),
    ],
)
def test_lengths_and_quantities(column, name, cells, expected):
    assert column(name, *cells) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("name", "cells", "message"),
    [
        ("submit_time", [20240331, 20240401], "a date or a number of seconds"),
        ("submit_time", [202403311405], "a date or a number of seconds"),
        ("submit_time", ["2024-03-31 03:05 IST"], "unknown or ambiguous"),
        ("submit_time", ["2024-10-27 02:30 Europe/Berlin"], "clocks changed"),
        ("duration", ["15:00"], "hours or minutes"),
        ("duration", ["1:00:00", "UNLIMITED"], "row 3: duration"),
        ("memory", ["2Gi", "512"], "row 3: memory .* its unit"),
        ("memory", ["512m"], "thousandths"),
        ("cpu", ["500M"], "small m"),
    ],
)
def test_what_has_two_meanings_is_refused(column, name, cells, message):
    with pytest.raises(InputError, match=message):
        column(name, *cells)


@pytest.mark.parametrize(
    "limits", [(900, 86400), ("0:15:00", "24:00:00"), ("0:15:00", "UNLIMITED"), (900, "")]
)
def test_a_time_limit_is_read_however_it_is_written(write, limits):
    machines = write(
        "machine,cpu,memory,time_limit\nshort,4,16,{}\nlong,4,16,{}\n".format(*limits), "m.csv"
    )
    keys = MAX | {"cluster.machines_file": machines, "schedulers.placement": "matching"}
    result = conflict_sched.run(None, keys, workload=load(write(f"{HEADER}\n1,0,1,10000,1,1\n")))
    assert result.containers["machine"].tolist() == ["long"]


@pytest.mark.parametrize("name", ["time_limit", "transfer_time", "price", "power", "bandwidth"])
def test_a_known_column_of_machines_never_becomes_a_label(write, name):
    with pytest.raises(InputError, match=f"row 2: {name} is 'high'"):
        read_machines(write(f"cpu,memory,{name}\n1,1,high\n"))


def test_labels_keep_their_names_and_jobs_find_them(write):
    names = "node.geolocate.io/country,topology.kubernetes.io/zone,Disk Type,rack"
    machines = write(f"cpu,memory,{names}\n4,16,PT,east,ssd,3\n4,16,ES,west,hdd,4\n", "m.csv")
    assert read_machines(machines)["labels"][0] == (
        "Disk Type=ssd;node.geolocate.io/country=PT;topology.kubernetes.io/zone=east"
    )
    asked = ["workload.geolocate.io/requiredLocation=-PT-", "topology.kubernetes.io/zone=east"]
    rows = [
        f"{n},{n},1,1,1,1,{text}\n" for n, text in enumerate([*asked, "disk_type=hdd", "rack=4"])
    ]
    workload = load(write(f"{HEADER},labels\n" + "".join(rows)))
    result = conflict_sched.run(None, MAX | {"cluster.machines_file": machines}, workload=workload)
    assert (result.containers["machine"].tolist(), result.audit()) == ([0, 0, 1, 1], [])


@pytest.fixture
def picky_pods(write):
    nodes = "".join(f"n{n},32000,131072,2,T4\n" for n in range(9)) + "n9,32000,131072,8,V100M32\n"
    write("sn,cpu_milli,memory_mib,gpu,model\n" + nodes, "openb_node_list_mine.csv")
    names = "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time"
    pods = "".join(f"p{n},2000,4096,1,1000,V100M32,{n},{1000 + n},{n}\n" for n in range(4))
    return write(f"{names},scheduled_time\n{pods}", "openb_pod_list_mine.csv")


@pytest.mark.parametrize("placement", ["random", "best-fit", "lrp", "odcs", "rccs", "topsis"])
def test_alibabas_gpu_models_are_required(picky_pods, placement):
    keys = MAX | {"schedulers.placement": placement}
    result = conflict_sched.run(None, keys, workload=load(picky_pods))
    assert result.containers[["machine", "gpu"]].to_numpy().tolist() == [["n9", 1]] * 4
    assert result.jobs["response_time"].max() < 1010
    assert result.audit() == []


def test_the_slow_down_is_for_those_who_ask_for_it(picky_pods):
    keys = MAX | {"schedulers.placement": "first-fit"}
    result = conflict_sched.run(None, keys, workload=load(picky_pods, gpu_spec="preferred"))
    assert result.jobs["response_time"].min() > 3600


@pytest.mark.parametrize(
    ("name", "content", "machines", "size"),
    [
        ("log.swf", swf(1, 0, 64) + swf(2, 500, 1024) + swf(3, 1000, 900), 256, [4, 16]),
        (
            "log.swf",
            swf(1, 0, 8, wait=0) + swf(2, 10, 4, wait=0) + swf(3, 20, 8, wait=80),
            3,
            [4, 16],
        ),
        ("jobs.csv", f"{HEADER}\n1,0,2,10,2000,8192\n", 200, [2000, 8192]),
        ("part-00003-of-00500.csv", EVENTS, 200, [1, 1]),
    ],
    ids=["widest job", "recorded peak", "other units", "shares"],
)
def test_an_invented_cell_suits_the_workload(write, name, content, machines, size):
    with pytest.warns(UserWarning, match=f"the cell is invented: {machines} machines"):
        result = conflict_sched.run(None, MAX, workload=load(write(content, name)))
    assert result.machines[["cpu", "memory"]].to_numpy().tolist() == [size] * machines
    assert result.summary["unfinished_jobs"] == 0


def test_limits_apply_to_what_the_window_keeps(write):
    path = write(swf(1, 0, 16) + "".join(swf(n, 100 * n, 80_000) for n in range(2, 2601)), "a.swf")
    with pytest.raises(InputError, match=r"limit is 200,000,000.* workload\.end"):
        load(path)
    assert load(path, end=10).jobs["tasks"].tolist() == [16]


SCHEMA = "time,missing info,job ID,task index,machine ID,event type,user,scheduling class,priority,"
SCHEMA += "CPU request,memory request,disk space request,different machines restriction\n"


@pytest.mark.parametrize("whole_folder", [False, True])
@pytest.mark.parametrize(
    "content",
    [
        EVENTS,
        SCHEMA + EVENTS,
        (SCHEMA + EVENTS).replace(",", ";"),
        ",".join(map(str, range(13))) + "\n" + EVENTS,
    ],
    ids=["plain", "header", "semicolons", "numbered"],
)
def test_one_part_of_google_2011(write, content, whole_folder):
    path = write(content, "trace/part-00003-of-00500.csv")
    jobs = load(path.parent if whole_folder else path).jobs
    assert jobs[["tasks", "duration", "cpu", "priority"]].to_numpy().tolist() == [[1, 60, 0.25, 2]]


def test_google_2011_in_a_flat_folder_or_by_its_task_events(examples, tmp_path):
    for file in (examples / "google-2011").rglob("*.csv"):
        shutil.copy(file, tmp_path)
    for path in (tmp_path, examples / "google-2011/task_events"):
        assert load(path).digest() == load(examples / "google-2011").digest()


def test_google_2019_shards_under_their_own_names(examples, tmp_path):
    source = examples / "google-2019/instance_events-000000000000.json"
    events = pd.read_json(source, lines=True, dtype=False)
    events.to_parquet(tmp_path / "instance_events-000000000000.parquet.gz")
    assert load(tmp_path).digest() == load(source).digest()


@pytest.mark.parametrize("options", [{}, {"sep": ";", "index": False}, {"sep": "\t"}])
def test_swf_saved_again_with_a_header(write, options):
    plain = write(swf(1, 0, 8, wait=5) + swf(2, 9, 4), "plain/log.swf")
    names = ["Job Number", "Submit Time", *(f"field {n}" for n in range(16))]
    saved = write(pd.read_csv(plain, sep=" ", names=names).to_csv(**options), "log.csv")
    assert load(saved, format="swf").digest() == load(plain.parent).digest()


def test_an_error_lists_all_the_columns(write):
    names = (
        "time,instance_events_type,collection_id,priority,instance_index,resource_request,cluster"
    )
    path = write(f",{names}\n0,700000000,0,77,100,0,\"{{'cpus': 0.25}}\",1\n", "events.csv")
    with pytest.raises(InputError, match=r"are: \(unnamed\), " + names.replace(",", ", ")):
        load(path, format="google-2019")


@pytest.mark.parametrize(
    ("content", "read_as", "message"),
    [
        (
            "JobID|Partition|NCPUS\n1|cpu|8\n",
            "jobs",
            "are: JobID, Partition, NCPUS.* Slurm's sacct",
        ),
        ("1|cpu|2024-03-01T08:00:00|2024-03-01T08:00:00\n", "jobs", "first row .* with no header"),
        ('{"apiVersion": "v1", "items": []}', "jobs", "--format kubernetes"),
        (swf(1, 0, 8), "jobs", "a log in SWF"),
        (EVENTS, "swf", "Google's 2011 trace"),
        (f"{HEADER}\n1,0,1,1,1,1\n", "sacct", "job_id, submit_time.* a table of jobs"),
    ],
)
def test_an_error_says_what_the_file_seems_to_be(write, content, read_as, message):
    with pytest.raises(InputError, match=message):
        load(write(content, "export.txt"), format=read_as)


def workbook(path, **tables):
    book = openpyxl.Workbook()
    for title, rows in tables.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_one_workbook_holds_jobs_and_machines(tmp_path):
    jobs = [
        ["Our jobs"],
        ["Job ID", "Submit time", "Tasks", "Duration", "CPU", "Memory"],
        [1, datetime(2024, 3, 1), 2, time(1, 30), "500m", "2Gi"],
        [],
        [2, datetime(2024, 3, 1, 0, 1), 1, timedelta(hours=26), 1.234, "512Mi"],
    ]
    machines = [["CPU", "Memory", "Disk"], [4, "16Gi", "1Ti"]]
    path = workbook(tmp_path / "cell.xlsx", jobs=jobs, machines=machines)
    expected = [[1, 0, 2, 5400, 0.5, 2], [2, 60, 1, 93_600, 1.234, 0.5]]
    assert (
        load(path).digest()
        == from_pandas(pd.DataFrame(expected, columns=HEADER.split(","))).digest()
    )
    assert read_machines(path).to_numpy().tolist() == [[0, 4, 16, 1024, "Disk=1Ti"]]
    with pytest.raises(InputError, match="several sheets: March, April"):
        load(workbook(path, March=jobs, April=jobs))
    with pytest.raises(InputError, match="row 3: tasks is 'two'"):
        load(workbook(path, jobs=[*jobs[:2], [1, 0, "two", 1, 1, 1]]))


def test_a_faulty_or_swollen_workbook_is_refused(write, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"not an \.xlsx workbook"):
        load(write(HEADER, "text.xlsx"))
    monkeypatch.setattr("conflict_sched.workload.parsing.sheet_survey.MAX_BYTES", 1000)
    with zipfile.ZipFile(tmp_path / "big.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/sharedStrings.xml", " " * 2000)
    with pytest.raises(InputError, match="unpacks to more than the limit"):
        load(tmp_path / "big.xlsx")
