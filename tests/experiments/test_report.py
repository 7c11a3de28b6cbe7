"""`conflict-sched report`: one page that needs nothing else, with users' names as text."""

import json
import re
import shutil
import subprocess
import sys
from base64 import b64decode
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pandas as pd
import pytest
from typer.testing import CliRunner

from conflict_sched import InputError, Sweep
from conflict_sched.cli import app
from conflict_sched.experiments.tables import plots as sweep_plots

V1 = Path(__file__).parents[1] / "saved" / "v1"
NAME = "<script>a</script> & $x^$"
SVG = "data:image/svg+xml;base64,"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.words = set(), [], []
        self.source = path.read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(self.words)
        self.drawings = [b64decode(a[len(SVG) :]) for a in self.addresses if a.startswith(SVG)]

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.addresses += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.words.append(data)


def report(*words):
    outcome = CliRunner().invoke(app, ["report", *map(str, words)], catch_exceptions=False)
    assert outcome.exit_code == 0
    return Page(Path(outcome.output.removeprefix("Wrote ").strip()))


def copy(kind, tmp_path):
    return Path(shutil.copytree(V1 / kind, tmp_path / kind))


def rename(folder, names):
    """Give the workload, a scheduler or a policy another name in all of a folder's files."""

    def renamed(text):
        for old, new in names.items():
            text = text.replace(json.dumps(old), json.dumps(new))
        return text

    for file in folder.iterdir():
        if file.suffix == ".parquet":
            table = pd.read_parquet(file)
            table.attrs = {key: renamed(text) for key, text in table.attrs.items()}
            table.replace(names).to_parquet(file)
        else:
            file.write_text(renamed(file.read_text()))


@pytest.mark.parametrize(
    ("kind", "shown", "figures"),
    [
        ("run", "mean 36.0 s", 4),
        ("comparison", "+2.20 ± 0.00", 3),
        ("sweep", "43.2", 6),
        ("game", "33.0", 1),
    ],
)
def test_a_page_stands_alone_and_names_stay_text(kind, shown, figures, tmp_path):
    folder = copy(kind, tmp_path).rename(tmp_path / "&lt; mine")
    rename(folder, {"synthetic, six jobs": f"synthetic {NAME}", "batch": "<u>", "max": "<q>"})
    page = report(folder)
    assert (folder / "report.html").is_file()
    assert all(text in page.text for text in (shown, NAME, "<q>", "&lt; mine"))
    assert not page.tags & {"script", "u", "q"}
    assert all(address.startswith("data:") for address in page.addresses)
    assert not re.search(r"url\(|@import|https?:", page.source)
    assert len(page.drawings) == figures
    for drawing in page.drawings:
        written = (
            each.text or "" for each in ElementTree.fromstring(drawing).iterfind(".//{*}text")
        )
        assert f"synthetic {NAME}" in " ".join(written)
        assert not re.search(rb'href="(?!#|data:)', drawing)


def test_only_an_earlier_report_is_replaced(tmp_path):
    first = report(V1 / "game", "--out", tmp_path / "new" / "page.html")
    assert report(V1 / "game", "--out", tmp_path / "new" / "page.html").source == first.source
    (tmp_path / "report.html").write_text("<!DOCTYPE html>my own page")
    with pytest.raises(InputError, match=r"report\.html exists and is not a report"):
        report(V1 / "game", "--out", tmp_path)
    assert (tmp_path / "report.html").read_text() == "<!DOCTYPE html>my own page"


def test_failed_runs_are_listed_and_a_crowded_figure_gives_its_reason(tmp_path, monkeypatch):
    folder = copy("sweep", tmp_path)
    table = pd.read_parquet(folder / "results.parquet")
    table.loc[2:, "error"] = ["first", "ValueError: <oops>"]
    table.loc[2:, ["mean_response_time", "p99_response_time", "unfinished_jobs"]] = float("nan")
    table.to_parquet(folder / "results.parquet")
    assert len(Sweep.load(folder).failed) == 2
    monkeypatch.setattr(sweep_plots, "MAX_LINES", 1)
    text = report(folder).text
    assert "ValueError: <oops>" in text
    assert "Not drawn: schedulers.sizing have 2 combinations" in text


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (shutil.rmtree, "is not a folder"),
        (lambda run: (run / "summary.json").unlink(), "holds no run, comparison, sweep or game"),
        (lambda run: (run / "conflicts.parquet").write_text("?"), r"Cannot read .*conflicts"),
        (lambda run: (run / "scenario.toml").write_text(""), "missing or malformed field"),
    ],
)
def test_a_bad_folder_is_refused_and_nothing_is_written(damage, message, tmp_path):
    damage(copy("run", tmp_path))
    with pytest.raises(InputError, match=message):
        report(tmp_path / "run")
    assert not list(tmp_path.rglob("*.html"))


def test_a_sweep_in_a_bucket(aws, tmp_path, monkeypatch):
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="reports")
    for file in (V1 / "sweep").iterdir():
        s3.put_object(Bucket="reports", Key=f"study/{file.name}", Body=file.read_bytes())
    monkeypatch.chdir(tmp_path)
    assert "43.2" in report("s3://reports/study").text
    assert (tmp_path / "report.html").is_file()


def test_the_command_line_starts_without_matplotlib():
    check = "import sys, conflict_sched.cli; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
