import json
import subprocess
import sys

import pytest
from typer.testing import CliRunner

from conflict_sched import InputError
from conflict_sched.cli.trace import app
from conflict_sched.workload import load


def trace(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def test_import_accounts_for_the_rows_and_never_overwrites_unasked(examples, tmp_path):
    source, out = examples / "example.swf", tmp_path / "log.parquet"
    printed = trace("import", source, "--out", out)
    assert "5 rows read" in printed
    assert "1 left out: submit time unknown" in printed
    assert load(out).digest() == load(source).digest()
    with pytest.raises(InputError, match="--overwrite"):
        trace("import", source, "--out", out)
    with pytest.raises(InputError, match="is the input"):
        trace("import", out, "--out", out, "--overwrite")
    printed = trace("import", source, "--out", out, "--overwrite", "--set", "workload.end=70")
    assert "3 jobs (load: cpu 560, memory 0) -> 2 jobs (load: cpu 800, memory 0)" in printed


def test_a_failed_import_writes_nothing(write, tmp_path):
    with pytest.raises(InputError, match="lists 1 durations"):
        trace("import", write("0 2 1 1\n", "a.tr"), "--out", tmp_path / "out/a.parquet")
    assert not (tmp_path / "out").exists()


def test_describe_prints_figures_and_saves_plots(examples, tmp_path):
    printed = trace("describe", examples / "example.swf", "--plot", tmp_path / "log.png")
    assert "Offered load of cpu: 560, or 3500.0% of 16" in printed
    assert (tmp_path / "log.png").read_bytes().startswith(b"\x89PNG")
    figures = json.loads(trace("describe", examples / "google-2011", "--parts", "1", "--json"))
    assert (figures["jobs"], figures["machines"]) == (1, 2)


def test_a_scenario_can_be_described(write):
    write("0 2 1 1 1\n5 1 1 1\n", "own.tr")
    scenario = write('[workload]\nformat = "tr"\npath = "own.tr"\n', "scenario.toml")
    assert trace("describe", scenario, "--set", "workload.end=3").startswith("own.tr: 1 jobs, 2")


def test_fit_writes_a_profile(examples, tmp_path):
    trace("fit", examples / "jobs.csv", "--out", tmp_path / "own.json")
    assert load(profile=tmp_path / "own.json", jobs=9).name == "synthetic, fitted to jobs.csv"


def test_the_commands_load_without_numpy():
    check = "import sys, conflict_sched.cli.trace; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
