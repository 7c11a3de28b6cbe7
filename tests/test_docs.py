"""The manual's examples run, and its links lead somewhere.

A block fenced as `python`, `sh` or `toml` is run or checked. One that cannot be, because it needs
the network, AWS or minutes, is fenced as `py`, `console` or `ini`.
"""

import doctest
import inspect
import re
import runpy
import shlex
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

import conflict_sched
from conflict_sched.cli import app
from conflict_sched.scenario.loading import load_scenario

ROOT = Path(__file__).resolve().parents[1]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("[!.]*/README.md")])
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```", re.MULTILINE | re.DOTALL)
NEEDS_RAY = re.compile(r"\b(actors|live|workers)\b")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def commands(block):
    lines = (shlex.split(line, comments=True) for line in block.replace("\\\n", "").splitlines())
    return [words[1:] for words in lines if words[:1] == ["conflict-sched"]]


@each_page
def test_examples_run(page, tmp_path, monkeypatch, request):
    for folder in ("examples", "traces"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("python", "sh") and NEEDS_RAY.search(block):
            request.getfixturevalue("offline")
        if language == "python":
            exec(compile(block, str(page), "exec"), names)
        elif language == "toml":
            load_scenario(tomllib.loads(block))
        elif language == "sh":
            for arguments in commands(block):
                assert arguments[:2] != ["trace", "fetch"], "fence a download as console"
                outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
                assert outcome.exit_code == 0, (arguments, outcome.output)


MODULES = (conflict_sched, conflict_sched.game, conflict_sched.plotting, conflict_sched.workload)
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]


@pytest.mark.parametrize("function", list(filter(inspect.isfunction, PUBLIC)))
def test_each_public_function_has_an_example_that_runs(function, tmp_path, monkeypatch):
    (tmp_path / "traces").symlink_to(ROOT / "traces")
    monkeypatch.chdir(tmp_path)
    (test,) = doctest.DocTestFinder().find(function, globs={"conflict_sched": conflict_sched})
    assert test.examples
    doctest.DebugRunner().run(test)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each_page
def test_links_lead_somewhere(page):
    text = BLOCK.sub("", page.read_text(encoding="utf-8"))
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", text):
        file, _, anchor = link.partition("#")
        target = page.parent / file if file else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_generated_tables_are_current():
    writer = runpy.run_path(str(ROOT / "docs" / "scenario_keys.py"))
    for file, text in writer["pages"]().items():
        assert file.read_text(encoding="utf-8") == text, "run python docs/scenario_keys.py"
