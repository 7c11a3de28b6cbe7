"""A run's folder: whole or absent, never replaced unasked, and refused by name when damaged."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, Result
from conflict_sched.result.record import Tables

V1 = Path(__file__).parents[1] / "saved" / "v1"
TABLES = ("jobs", "containers", "machines", "attempts", "conflicts")


@pytest.fixture
def result():
    return Result.load(V1 / "run")


@pytest.fixture
def folder(result, tmp_path):
    result.save(tmp_path / "run")
    return tmp_path / "run"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def other(result):
    tables = Tables(**{**result.tables, "jobs": result.jobs.iloc[:2]})
    return replace(result, summary=result.summary | {"jobs": 2}, tables=tables)


def failing(result, error):
    def build():
        raise error

    return replace(result, tables=Tables(**result.tables, last=build))


@pytest.mark.parametrize("jobs", [[0, 1, 2, 3, 4, 5], []])
def test_round_trip(jobs, tmp_path):
    workload = conflict_sched.workload.load(V1 / "workload.parquet")
    workload = replace(workload.take(pd.array(jobs, int).to_numpy()), name="größe 调度")
    scenario = {"schedulers": {"sizing": "max", "placement": "first-fit"}}
    result = conflict_sched.run(scenario, workload=workload)
    result.tables["extra"] = pd.DataFrame({"note": ["kept"]})
    result.save(tmp_path / "new" / "run")
    loaded = Result.load(str(tmp_path / "new" / "run"))
    assert (loaded.summary, loaded.scenario) == (result.summary, result.scenario)
    assert set(loaded.tables) == {*TABLES, "extra"}
    for name, table in result.tables.items():
        pd.testing.assert_frame_equal(loaded.tables[name], table)


@pytest.mark.parametrize("error", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_a_save_that_fails_leaves_everything_as_it_was(result, folder, error):
    before = contents(folder.parent)
    for target in (folder, folder.with_name("new")):
        with pytest.raises(type(error)):
            failing(other(result), error).save(target, overwrite=True)
        assert contents(folder.parent) == before


def test_nothing_appears_until_all_is_written(result, tmp_path):
    seen = []

    def last():
        seen.append((tmp_path / "run").exists())
        return result.jobs

    replace(result, tables=Tables(**result.tables, last=last)).save(tmp_path / "run")
    assert seen == [False]
    assert [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_result_is_replaced_only_when_asked(result, folder):
    (folder / "report.html").write_text("about the earlier run")
    before = contents(folder)
    with pytest.raises(InputError, match="already holds a result"):
        other(result).save(folder)
    assert contents(folder) == before
    other(result).save(folder, overwrite=True)
    assert len(Result.load(folder).jobs) == 2
    assert not (folder / "report.html").exists()


def test_a_run_that_ends_first_keeps_the_folder(result, tmp_path):
    def last():
        other(result).save(tmp_path / "run")
        return result.jobs

    with pytest.raises(InputError, match="already holds a result"):
        replace(result, tables=Tables(**result.tables, last=last)).save(tmp_path / "run")
    assert len(Result.load(tmp_path / "run").jobs) == 2


def test_other_work_is_never_replaced(result, tmp_path):
    (tmp_path / "thesis.tex").write_text("years of work")
    for target in (tmp_path, tmp_path / "thesis.tex"):
        with pytest.raises(InputError, match="holds something else"):
            result.save(target, overwrite=True)
    assert contents(tmp_path) == {tmp_path / "thesis.tex": b"years of work"}


def test_a_loaded_result_can_replace_its_own_folder(result, folder):
    Result.load(folder).save(folder, overwrite=True)
    assert Result.load(folder).containers.equals(result.containers)


def test_tables_of_a_later_run_are_not_mixed_in(result, folder):
    earlier = Result.load(folder)
    other(result).save(folder, overwrite=True)
    with pytest.raises(InputError, match=r"jobs\.parquet has changed since"):
        len(earlier.jobs)


def test_a_newer_format_is_refused(result, folder):
    (folder / "summary.json").write_text(json.dumps(result.summary | {"format_version": 2}))
    with pytest.raises(InputError, match=r"summary\.json has format version 2.*upgrade"):
        Result.load(folder)


@pytest.mark.parametrize(
    "name", ["summary.json", "scenario.toml", *(f"{t}.parquet" for t in TABLES)]
)
@pytest.mark.parametrize("damage", ["missing", "cut", "noise"])
def test_a_damaged_file_is_named(folder, name, damage):
    data = (folder / name).read_bytes()
    (folder / name).unlink()
    if damage != "missing":
        cut = data[: data.index(b'"') + 1] if name == "scenario.toml" else data[: len(data) // 2]
        (folder / name).write_bytes(cut if damage == "cut" else bytes(range(256)))
    with pytest.raises(InputError, match=name):
        dict(Result.load(folder).tables)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[]", "no format_version"),
        ('{"jobs": 1}', "no format_version"),
        ('{"format_version": 1, "jobs": "six"}', "no number for jobs, tasks"),
    ],
)
def test_a_summary_of_another_shape_is_refused(folder, text, message):
    (folder / "summary.json").write_text(text)
    with pytest.raises(InputError, match=message):
        Result.load(folder)


def test_one_changed_bit_of_a_table_is_noticed(folder):
    file = folder / "containers.parquet"
    data = bytearray(file.read_bytes())
    data[data.index(b"index")] ^= 1
    file.write_bytes(data)
    with pytest.raises(InputError, match=r"containers\.parquet.*checksum"):
        len(Result.load(folder).containers)


def test_another_table_in_its_place_is_refused(folder):
    shutil.copy(folder / "machines.parquet", folder / "jobs.parquet")
    with pytest.raises(InputError, match=r"jobs\.parquet is damaged: it has no column job_id"):
        len(Result.load(folder).jobs)


def test_replacing_a_result_keeps_the_user_s_files_but_no_stale_table(result, folder):
    (folder / "figures").mkdir()
    for name in ("analysis.ipynb", "figures/first.png", "commits.parquet"):
        (folder / name).write_text(name)
    other(result).save(folder, overwrite=True)
    assert set(Result.load(folder).tables) == set(TABLES)
    for name in ("analysis.ipynb", "figures/first.png"):
        assert (folder / name).read_text() == name
    assert list(folder.parent.iterdir()) == [folder]


def test_a_tilde_is_the_home_folder_and_an_address_is_no_folder(result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    result.save("~/run")
    assert Result.load("~/run").summary == Result.load(tmp_path / "home/run").summary
    with pytest.raises(InputError, match="Only a sweep"):
        result.save("s3://bucket/run")
    assert [path.name for path in tmp_path.iterdir()] == ["home"]


def test_the_summary_names_the_columns_that_were_ignored(result):
    report = {"notes": {"columns ignored": "disk, user"}}
    noted = replace(result, summary=result.summary | {"workload_report": report})
    assert "columns ignored: disk, user" in noted._repr_html_()
