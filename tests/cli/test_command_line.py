import json
import subprocess
import sys

import pandas as pd
import pytest

from conflict_sched import __version__, cli
from conflict_sched.cli.options import parse_value
from conflict_sched.scenario.policies import POLICIES

SMALL = ("run", "--set", "workload.jobs=60", "--set", "schedulers.sizing=cap:8")


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("COLUMNS", "200")
    monkeypatch.setattr(sys, "unraisablehook", sys.unraisablehook)  # `main` sets its own

    def invoke(*arguments):
        monkeypatch.setattr(sys, "argv", ["conflict-sched", *arguments])
        with pytest.raises(SystemExit) as stop:
            cli.main()
        return stop.value.code, "".join(capsys.readouterr())

    return invoke


def test_a_saved_scenario_repeats_its_run(command, tmp_path):
    status, text = command(*SMALL, "--out", "first")
    assert status == 0 and "synthetic" in text
    assert command("run", "first/scenario.toml", "--out", "second")[0] == 0
    first, second = ((tmp_path / name / "summary.json").read_text() for name in ("first", "second"))
    assert first == second and json.loads(first)["finished_jobs"] == 60


def test_audit_passes_a_true_folder_and_fails_a_doctored_one(command):
    command(*SMALL, "--out", "run")
    status, text = command("audit", "run")
    assert status == 0 and "60 jobs" in text
    machines = pd.read_parquet("run/machines.parquet")
    machines.assign(cpu=0.0).to_parquet("run/machines.parquet")
    status, text = command("audit", "run")
    assert status == 1 and "cpu" in text


def test_a_folder_is_replaced_only_when_asked(command, tmp_path):
    command(*SMALL, "--out", "run")
    before = (tmp_path / "run/summary.json").read_text()
    status, text = command(*SMALL, "--set", "seed=1", "--out", "run")
    assert status == 2 and "--overwrite" in text
    assert (tmp_path / "run/summary.json").read_text() == before
    assert command(*SMALL, "--set", "seed=1", "--out", "run", "--overwrite")[0] == 0
    assert (tmp_path / "run/summary.json").read_text() != before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "absent.toml"], "absent.toml"),
        (["run", "--set", "seed"], "KEY=VALUE"),
        (["run", "--set", "schedulers.placement=frist-fit"], "first-fit"),
        ([*SMALL, "--set", "schedulers.each.s9.job_time=1"], "no such scheduler"),
        ([*SMALL, "--set", "failures.trace=true"], "no machine events"),
        (["run", "--set", "commit.architecture=offers", "--set", "run.engine=live"], "offers"),
        (["audit", "."], "summary.json"),
    ],
)
def test_bad_input_ends_with_a_message(command, arguments, message):
    status, text = command(*arguments)
    assert status == 2 and message in text


@pytest.mark.parametrize(
    "arguments",
    [
        "run",
        "run --set schedulers.each.absent.toll=1",
        "sweep --out out --workers 1 --vary schedulers.each.absent.toll=1,2",
        "game --strategies max,min --seeds 2 --fresh-seeds 2 --workers 1",
    ],
)
def test_escape_codes_in_a_name_are_spelt_out(command, tmp_path, arguments):
    names = ["a\x1b]0;title\x07", "b\x9b2J"]
    jobs = {"job_id": [0, 1], "submit_time": [0, 1], "scheduler": names}
    pd.DataFrame(jobs).assign(tasks=2, duration=9, cpu=0.1, memory=0.1).to_csv("j.csv", index=False)
    (tmp_path / "s.toml").write_text(
        'workload = {format = "jobs", path = "j.csv"}\ncluster.machines = 2\n'
        'schedulers.sizing = "max"'
    )
    _, text = command(*arguments.split(), "s.toml")
    assert r"a\x1b]0;title" in text and r"b\x9b2J" in text
    assert not set("\x1b\x07\x9b") & set(text)


IN_A_FINALISER = """
import signal, time
from conflict_sched import cli

class Struck:
    def __del__(self):
        signal.default_int_handler(signal.SIGINT, None)

@cli.app.command()
def work():
    Struck()
    for _ in range(600):
        time.sleep(0.1)

signal.signal(signal.SIGINT, signal.default_int_handler)
cli.main()
"""


def test_ctrl_c_in_a_finaliser_stops_the_command_quietly():
    ended = subprocess.run([sys.executable, "-c", IN_A_FINALISER, "work"], capture_output=True)
    assert (ended.returncode, ended.stderr) == (130, b"")


def test_every_policy_is_listed_with_its_source(command):
    lines = command("policies")[1].splitlines()
    for policy in (*POLICIES["sizing"], *POLICIES["placement"]):
        assert any(line.split()[:1] == [policy.usage] and policy.source in line for line in lines)


@pytest.mark.parametrize(("arguments", "unneeded"), [(["--help"], "numpy"), (SMALL, "ray")])
def test_a_command_imports_only_what_it_needs(arguments, unneeded):
    program = [sys.executable, "-X", "importtime", "-m", "conflict_sched", *arguments]
    log = subprocess.run(program, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported and unneeded not in imported


def test_values_are_read_as_people_type_them():
    typed = [".5", "True", " 3 ", "cap:8", ".hidden", '["a"]', ""]
    assert [parse_value(text) for text in typed] == [0.5, True, 3, "cap:8", ".hidden", ["a"], ""]


def test_a_name_that_the_terminal_cannot_show_is_escaped(tmp_path, monkeypatch):
    jobs = tmp_path / "jobs.csv"
    header = "job_id,submit_time,tasks,duration,cpu,memory,scheduler"
    jobs.write_text(f"{header}\n1,0,1,1,1,1,Zoë\n2,0,1,1,1,1,b", "utf-8")
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    keys = ["--set", "workload.format=jobs", "--set", f"workload.path={jobs}"]
    program = [sys.executable, "-m", "conflict_sched", "run", *keys]
    assert b"Zo\\xeb" in subprocess.run(program, capture_output=True, check=True).stdout


def test_version(command):
    assert command("--version") == (0, __version__ + "\n")
