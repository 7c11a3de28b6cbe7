"""Stray bytes, formulas, headers of the user's own, swollen files and files with no job."""

import json
import zipfile

import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.workload import from_pandas, load, save
from conflict_sched.workload.parsing import sheets

HEADER = "job_id,submit_time,tasks,duration,cpu,memory"
JOBS = pd.DataFrame([[1, 0, 1, 100, 1, 1], [2, 10, 1, 100, 1, 1]], columns=HEADER.split(","))
PART = "part-00000-of-00500.csv"
SWF_ROW = "{0} 0 0 {2} 1 -1 -1 1 10 -1 1 1 1 1 1 1 -1 -1\n"
OWNERS = ("josé", "josè")
EVENTS_2019 = "time,type,collection_id,instance_index,priority,resource_request.cpus,"
EVENTS_2019 += "resource_request.memory"


def events_2011(job, owner):
    rows = ((700, "", 0), (701, 5, 1), (761, 5, 4))
    return "".join(f"{t}000000,,{job},0,{m},{k},{owner},1,2,0.25,0.1,0.001,0\n" for t, m, k in rows)


def sacct_json(job, owner):
    times, held = {"submission": 1741000000, "elapsed": 5}, [{"type": "cpu", "count": 1}]
    fields = {"job_id": job, "user": owner, "time": times, "tres": {"allocated": held}}
    return json.dumps(fields, ensure_ascii=False)


@pytest.mark.parametrize(
    ("name", "header", "row"),
    [
        ("jobs.csv", f"{HEADER},owner,name\n", "{1},0,1,1,1,1,{1},café\n".format),
        (
            "log.sacct",
            "JobID|JobName|User|Submit|Elapsed|NCPUS\n",
            "{0}|café|thé|{1}|2025-03-03T08:00:00|01:00:00|4\n".format,
        ),
        ("log.json", "", sacct_json),
        (PART, "", events_2011),
    ],
)
def test_latin_1_is_read_and_owners_stay_apart(write, tmp_path, name, header, row):
    content = header + "".join(row(job, owner) for job, owner in enumerate(OWNERS, 1))
    workload = load(write(content.encode("latin-1"), name))
    assert sorted(workload.jobs["owner"]) == ["jos\ufffde8", "jos\ufffde9"]
    save(workload, tmp_path / "saved.parquet")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("log.swf", "; Université\n" + SWF_ROW.format(1, "", 10)),
        ("log.tr", "début tâches moyenne durées\n0 1 5 5\n"),
        ("pod.yaml", "# café\nkind: Pod\nmetadata: {name: a}\nspec: {containers: [{name: é}]}\n"),
        ("instance_events.csv", f"{EVENTS_2019},note\n7,0,1,0,0,1,1,é\n8,3,1,0,0,1,1,é\n"),
    ],
)
def test_latin_1_in_what_is_not_used_changes_nothing(write, name, content):
    expected = load(write(content, f"utf-8/{name}"))
    assert len(expected.jobs) == 1
    assert load(write(content.encode("latin-1"), name)).digest() == expected.digest()


def test_google_2011_under_a_header_in_the_users_words(write):
    header = "#when,gap,job,task,host,event,who,class,priority,cpu,ram,disk,apart\n"
    jobs = load(write(header + events_2011(77, "alice"), PART)).jobs
    assert jobs[["job_id", "duration", "owner"]].to_numpy().tolist() == [[77, 60, "alice"]]
    with pytest.raises(InputError, match="all columns in Google's order"):
        load(write(header.replace("cpu,ram", "ram,cpu") + events_2011(77, "alice"), PART))


@pytest.mark.parametrize(
    ("old", "new"),
    [(",", ", "), ("\n", "\n  \n"), ("\n", "\n" + "," * 12 + "\n"), (",77,", ",77.0,")],
)
def test_google_2011_as_a_spreadsheet_saves_it(write, old, new):
    plain = events_2011(77, "alice")
    assert load(write(plain.replace(old, new), PART)).digest() == load(write(plain, PART)).digest()


def test_a_faulty_event_of_google_2011_is_named_by_its_row(write):
    with pytest.raises(InputError, match="row 3: time is 'soon'"):
        load(write(events_2011(77, "alice").replace("761000000", "soon"), PART))
    with pytest.raises(InputError, match="row 4 has 2 values, not 13"):
        load(write(events_2011(77, "alice") + "7,\n", PART))


def test_a_column_named_priority_is_no_resource(write):
    workload = load(write(JOBS.assign(priority=[1, 5]).to_csv(index=False)))
    assert (workload.priority.tolist(), workload.resources) == ([1, 5], ("cpu", "memory"))


@pytest.fixture
def workbook(tmp_path):
    def workbook(table, *changes):
        table.to_excel(tmp_path / "plain.xlsx", index=False, engine="openpyxl")
        with (
            zipfile.ZipFile(tmp_path / "plain.xlsx") as plain,
            zipfile.ZipFile(tmp_path / "jobs.xlsx", "w", zipfile.ZIP_DEFLATED) as changed,
        ):
            for name in plain.namelist():
                xml = plain.read(name).decode().replace("<v></v>", "<v />").replace("<v/>", "<v />")
                for old, new in changes:
                    xml = xml.replace(old, new)
                changed.writestr(name, xml)
        return tmp_path / "jobs.xlsx"

    return workbook


@pytest.mark.parametrize("stored", ["<v />", "", "<v>0</v>"])
def test_a_formula_that_was_never_calculated_is_refused(workbook, stored):
    with pytest.raises(InputError, match="cell G3 of sheet 'Sheet1' is a formula"):
        load(workbook(JOBS.assign(gpu=[1, "=G2*0+4"]), ("<v />", stored)))


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ([("<v />", "<v>4</v>")], 4),
        ([("<v />", "<v>0</v>"), ('fullCalcOnLoad="1"', "")], 0),
        ([('<c r="G3"', '<c r="G3" t="str"')], 0),
    ],
)
def test_a_formula_with_its_value_is_read(workbook, changes, expected):
    assert load(workbook(JOBS.assign(gpu=[1, "=X"]), *changes)).jobs["gpu"].tolist() == [
        1,
        expected,
    ]


def test_a_formula_beside_the_table_does_not_matter(workbook):
    assert len(load(workbook(JOBS.assign(**{" ": "=SUM(C2:C3)"}))).jobs) == 2


def test_a_row_of_too_many_cells_is_refused_before_it_is_built(workbook, monkeypatch):
    path = workbook(JOBS, ("</sheetData>", f"<row>{'<c/>' * 20_000}</row></sheetData>"))
    monkeypatch.delattr("openpyxl.load_workbook")
    with pytest.raises(InputError, match="row 4 holds more than a sheet's 16,384 columns"):
        load(path)


def test_cells_that_share_a_text_each_count_it(workbook, monkeypatch):
    monkeypatch.setattr(sheets, "MAX_CHARACTERS", 1500)
    with pytest.raises(InputError, match="limit of 1,500 characters"):
        load(workbook(JOBS.assign(note="x" * 1000)))


@pytest.mark.parametrize("anchored", ["{}", "[{}]"])
def test_a_long_text_that_yaml_repeats_is_refused(write, anchored):
    content = f"a: &a {anchored.format('x' * 10**6)}\nb: [{'*a, ' * 5000}]\n"
    with pytest.raises(InputError, match="line 2 is past a limit on YAML"):
        load(write(content, "pods.yaml"))


@pytest.mark.parametrize(
    ("name", "content", "reason"),
    [
        ("jobs.csv", f"{HEADER}\n,,,,,\n", r"empty row \(1\)"),
        ("log.swf", SWF_ROW.format(1, "", -1) * 2, r"run time unknown \(2\)"),
        ("log.swf", "; MaxProcs: 4\n", "It has no rows"),
        ("log.sacct", "JobID|Submit|Elapsed|NCPUS\n", "It has no rows"),
        ("log.sacct", "JobID|Submit|Elapsed|NCPUS\n1.batch|||\n", r"step of a job \(1\)"),
        (PART, events_2011(77, "a").splitlines()[0], r"Rows read: 1\. Left out: .+ \(1\)"),
        ("instance_events.csv", f"{EVENTS_2019}\n7,0,1,0,0,1,1\n", r"Left out: .+ \(1\)"),
        (
            "pod_list.csv",
            "name,cpu_milli,memory_mib,num_gpu,gpu_milli,creation_time,deletion_time,"
            "scheduled_time\na,1,1,0,0,0,5,\n",
            r"pod never scheduled \(1\)",
        ),
    ],
)
def test_a_file_of_which_no_job_is_kept_says_why(write, name, content, reason):
    path = write(content, name)
    for _ in ("parsed", "from the cache"):
        with pytest.raises(InputError, match=f"has no job to replay.*{reason}"):
            load(path)


def test_a_workload_that_is_meant_to_be_empty_stays_possible(tmp_path):
    save(from_pandas(JOBS[:0]), tmp_path / "empty.parquet")
    assert load(tmp_path / "empty.parquet", sample=0.5).jobs.empty
    assert load(jobs=0).jobs.empty
