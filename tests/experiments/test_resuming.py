"""A search that is killed, interrupted or out of disk goes on to the answer of an unbroken one."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest
from matplotlib.figure import Figure
from typer.testing import CliRunner

from conflict_sched import Capacity, EmpiricalGame, InputError, Tuning, sweep
from conflict_sched.cli import app
from conflict_sched.experiments.batch import runner

STORED = 5
POLICY = f"""
import glob, os, signal

def mine(job, view, most=4):
    if "STRIKE" in os.environ and len(glob.glob("out/**/runs/*.json", recursive=True)) >= {STORED}:
        signal.raise_signal(int(os.environ["STRIKE"]))
    return most
"""
SCENARIO = """
workload = {jobs = 60, machines = 12}
schedulers = {count = 2, sizing = "struck:mine"}
"""
#: Runs each command in a process of its own. They are forked, so that they share one start.
KILLED = """
import os, signal, sys
import conflict_sched.cli
from conflict_sched import capacity, empirical_game, tune

conflict_sched.run("s.toml")
os.environ["STRIKE"] = str(signal.SIGKILL.value)
for words in map(str.split, sys.argv[1:]):
    if not os.fork():
        os.chdir(words[0])
        conflict_sched.cli.app(words)
    assert os.waitstatus_to_exitcode(os.wait()[1]) == -signal.SIGKILL
"""
COMMANDS = {
    "game": "--strategies struck:mine,min --seeds 2 --fresh-seeds 3 --extra-runs 0",
    "tune": "--vary most=1..64 --trials 8 --at-once 2 --seeds 2 --fresh-seeds 2",
    "capacity": "--target p90_start_delay=5 --seeds 2 --most 24",
}
ANSWERS = {"game": "game.json", "tune": "tuning.json", "capacity": "capacity.json"}
#: What `answer` gave for each command when nothing stopped it.
UNBROKEN = {}


def words(command, out="out"):
    return [command, "s.toml", *COMMANDS[command].split(), "--workers", "1", "--out", out]


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)
    Path("struck.py").write_text(POLICY)
    Path("s.toml").write_text(SCENARIO)
    # Drawing takes longer than all the runs.
    for kind in (EmpiricalGame, Tuning, Capacity):
        monkeypatch.setattr(kind, "plot", lambda _: Figure((1, 1)))


def answer(command, out):
    """What the command saves, and how many runs it simulates for that."""
    with pytest.MonkeyPatch.context() as patch:
        attempt, runs = runner.attempt, count()
        patch.setattr(runner, "attempt", lambda *given: (next(runs), attempt(*given))[1])
        ended = CliRunner().invoke(app, words(command, out), catch_exceptions=False)
    assert ended.exit_code == 0, ended.output
    return json.loads(Path(out, ANSWERS[command]).read_text()), next(runs)


def assert_resumes(command, stored=STORED):
    assert len(list(Path("out").glob("**/runs/*.json"))) == stored
    assert not Path("out", ANSWERS[command]).exists()
    if command not in UNBROKEN:
        UNBROKEN[command] = answer(command, "unbroken")
    unbroken, runs = UNBROKEN[command]
    assert answer(command, "out") == (unbroken, runs - stored)


def test_a_killed_search_resumes(tmp_path, monkeypatch):
    for command in COMMANDS:
        (tmp_path / command).mkdir()
        for name in ("struck.py", "s.toml"):
            shutil.copy(name, command)
    lines = (" ".join(words(command)) for command in COMMANDS)
    subprocess.run([sys.executable, "-c", KILLED, *lines], check=True)
    for command in COMMANDS:
        monkeypatch.chdir(tmp_path / command)
        assert_resumes(command)


def test_ctrl_c_says_how_to_resume():
    # Tests that are started in the background ignore Ctrl-C.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        stopped = CliRunner().invoke(app, words("game"), env={"STRIKE": str(signal.SIGINT.value)})
    finally:
        signal.signal(signal.SIGINT, before)
    assert stopped.exit_code == 130 and "the same command resumes" in stopped.output
    assert_resumes("game")


@pytest.mark.parametrize(("command", "stored"), [("tune", STORED), ("game", STORED), ("game", 0)])
def test_a_full_disk_is_an_error_and_no_failed_trial(command, stored):
    def fill(_):
        if len(list(Path("out").glob("**/runs/*.json"))) >= stored:
            raise OSError(errno.ENOSPC, "full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", fill)
        with pytest.raises(InputError, match=r"Cannot write to out.*No space left"):
            CliRunner().invoke(app, words(command), catch_exceptions=False)
    if command == "game" and stored:
        with pytest.raises(InputError, match="has not ended"):
            EmpiricalGame.load("out")
    assert_resumes(command, stored)


def test_a_game_that_has_ended_is_replaced_only_when_asked_and_keeps_its_runs(monkeypatch):
    first, _ = answer("game", "out")
    assert "--overwrite" in str(CliRunner().invoke(app, words("game")).exception)
    monkeypatch.setitem(COMMANDS, "game", COMMANDS["game"] + " --overwrite")
    assert answer("game", "out") == (first, 0)


def test_a_game_leaves_the_folder_of_a_sweep_alone():
    sweep("s.toml", out="out")
    refusal = CliRunner().invoke(app, [*words("game"), "--overwrite"]).exception
    assert "holds something else" in str(refusal)
