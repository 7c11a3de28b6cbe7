"""The manual's examples run and print no warning, and its links lead somewhere.

A block fenced as `python`, `sh` or `toml` is run or checked. One that cannot be, because it needs
the network, AWS or minutes, is fenced as `py`, `console` or `ini`.
"""

import doctest
import inspect
import logging
import pkgutil
import re
import runpy
import shlex
import tomllib
import warnings
from contextlib import contextmanager
from pathlib import Path

import pytest
import yaml
from matplotlib.figure import Figure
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


def run_block(language, block, page, names):
    if language == "python":
        exec(compile(block, str(page), "exec"), names)
    elif language == "toml":
        load_scenario(tomllib.loads(block))
    elif language == "sh":
        for arguments in commands(block):
            assert arguments[:2] != ["trace", "fetch"], "fence a download as console"
            outcome = CliRunner().invoke(app, arguments, catch_exceptions=False)
            assert outcome.exit_code == 0, (arguments, outcome.output)
            # A command whose output is data says on stderr where it saved a figure.
            assert re.fullmatch(r"(Saved .*\n)?", outcome.stderr), (arguments, outcome.stderr)


@pytest.fixture
def quietly(monkeypatch, capfd, caplog):
    """A context that fails on what a user would see on stderr, other than progress."""
    monkeypatch.setenv("CONFLICT_SCHED_PROGRESS", "0")
    monkeypatch.setattr("conflict_sched.progress.enabled", False)

    @contextmanager
    def watch():
        with warnings.catch_warnings(record=True) as caught:
            # Python's own filters, in place of ours for pytest, which hide more.
            warnings.simplefilter("always")
            for hidden in (DeprecationWarning, PendingDeprecationWarning, ResourceWarning):
                warnings.simplefilter("ignore", hidden)
            warnings.filterwarnings("always", module="__main__", category=DeprecationWarning)
            yield
        logged = [one.getMessage() for one in caplog.records if one.levelno >= logging.WARNING]
        printed = [*logged, *capfd.readouterr().err.splitlines()]
        assert [str(one.message) for one in caught] + printed == []

    return watch


@each_page
def test_examples_run(page, tmp_path, monkeypatch, request, quietly):
    for folder in ("examples", "traces"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for language, block in BLOCK.findall(page.read_text(encoding="utf-8")):
        if language in ("python", "sh") and NEEDS_RAY.search(block):
            request.getfixturevalue("offline")
        with quietly():
            run_block(language, block, page, names)


@pytest.mark.parametrize(
    ("language", "block"),
    [
        ("python", "import warnings; warnings.warn('that key has no effect')"),
        ("python", "import logging; logging.getLogger('library').warning('take care')"),
        ("python", "import os; os.write(2, b'take care')"),
        ("sh", "conflict-sched run --set workload.jobs=5 --set failures.downtime=5"),
    ],
)
def test_an_example_that_warns_is_caught(language, block, quietly, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(AssertionError, match=r"no effect|take care"), quietly():
        run_block(language, block, "a page", {})


MODULES = (conflict_sched, conflict_sched.game, conflict_sched.plotting, conflict_sched.workload)
PUBLIC = [getattr(module, name) for module in MODULES for name in module.__all__]


@pytest.mark.parametrize("function", list(filter(inspect.isfunction, PUBLIC)))
def test_each_public_function_has_an_example_that_runs(function, tmp_path, monkeypatch, quietly):
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    (test,) = doctest.DocTestFinder().find(function, globs={"conflict_sched": conflict_sched})
    assert test.examples
    with quietly():
        doctest.DebugRunner().run(test)


REFERENCE = re.findall(r"^::: (\S+)", (ROOT / "docs/python.md").read_text(encoding="utf-8"), re.M)


def test_the_reference_has_every_public_name_with_all_its_members():
    names = {f"{module.__name__}.{name}" for module in MODULES for name in module.__all__}
    assert names - {module.__name__ for module in MODULES} <= set(REFERENCE)
    site = yaml.safe_load((ROOT / "mkdocs.yml").read_text(encoding="utf-8"))
    options = site["plugins"][-1]["mkdocstrings"]["handlers"]["python"]["options"]
    # Without these, the site leaves out what a class inherits, and what has no docstring.
    assert options["inherited_members"]
    assert options["show_if_no_docstring"]
    assert "members" not in options


def test_the_reference_has_every_method_that_the_manual_calls():
    pytest.importorskip("pettingzoo")

    def found(pattern, files):
        texts = (file.read_text(encoding="utf-8") for file in files)
        return {name for text in texts for name in re.findall(pattern, text)}

    ours = found(r"def ([a-z]\w*)\(\s*(?:self|cls)\b", ROOT.glob("conflict_sched/**/*.py"))
    called = found(r"\.(\w+)\(", PAGES) & ours
    listed = {name.rpartition(".")[2] for name in REFERENCE}
    # The manual also calls methods of these, whose names some inner classes share.
    classes = [*map(pkgutil.resolve_name, REFERENCE), dict, list, Figure]
    assert called
    assert called <= listed.union(*map(dir, classes))


def anchors(page):
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text(encoding="utf-8")), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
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
