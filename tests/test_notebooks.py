"""The notebooks run at their small size, and what is committed of them is fit to publish."""

import json
import re
from pathlib import Path

import pytest

FOLDER = Path(__file__).parents[1] / "notebooks"
NOTEBOOKS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


def outputs(notebook):
    return [output for cell in notebook["cells"] for output in cell.get("outputs", [])]


def figures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


def printed(notebook):
    texts = (o.get("text") or o.get("data", {}).get("text/plain", "") for o in outputs(notebook))
    return "\n".join(map("".join, texts))


def noise(notebook):
    """Warnings, errors and progress bars: all but a cell's result and what it prints."""
    return [
        output
        for output in outputs(notebook)
        if output["output_type"] != "execute_result" and output.get("name") != "stdout"
    ]


@pytest.fixture
def execute(monkeypatch, tmp_path):
    """Run a notebook in a clean kernel, on a machine that has fetched no trace."""
    nbclient, nbformat = pytest.importorskip("nbclient"), pytest.importorskip("nbformat")
    monkeypatch.setenv("NOTEBOOKS_SMALL", "1")
    monkeypatch.setenv("CONFLICT_SCHED_PROGRESS", "0")
    monkeypatch.setenv("CONFLICT_SCHED_CACHE", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    monkeypatch.setenv("PYTHONPATH", str(FOLDER.parent))
    for name in ("GOOGLE", "ALIBABA", "STAGES", "SACCT", "RAY"):
        monkeypatch.delenv(f"NOTEBOOKS_{name}", raising=False)
    return lambda path: nbclient.execute(nbformat.read(path, 4), cwd=str(FOLDER), timeout=600)


@each_notebook
def test_runs_without_a_trace_and_draws_every_figure(path, execute, request):
    if "live" in path.stem:
        if not request.config.getoption("--testbed"):
            pytest.skip("only `make testbed` runs it")
        request.getfixturevalue("programs")
    if "learning" in path.stem:
        pytest.importorskip("stable_baselines3", reason="needs the extra training")
    ran = execute(path)
    assert figures(ran) == figures(json.loads(path.read_bytes()))
    assert not noise(ran)
    needs_no_workload = path.stem.endswith(("equilibrium", "learning", "real-conflicts"))
    assert needs_no_workload or "The workload is synthetic." in printed(ran)


@pytest.mark.parametrize(
    ("variable", "trace", "notebook", "name"),
    [
        ("NOTEBOOKS_GOOGLE", "clusterdata-2011-2", "1-tour", "google-2011 (part"),
        ("NOTEBOOKS_ALIBABA", "alibaba-gpu-2023", "9-placement", "alibaba-gpu-2023 ("),
    ],
)
def test_reads_the_trace_that_a_variable_names(
    variable, trace, notebook, name, execute, shared, monkeypatch
):
    monkeypatch.setenv(variable, str(shared(f"traces/{trace}")))
    text = printed(execute(FOLDER / f"{notebook}.ipynb"))
    assert name in text
    assert "synthetic" not in text


@each_notebook
def test_committed_outputs_are_clean_and_from_the_real_trace(path):
    notebook = json.loads(path.read_bytes())
    counts = [cell["execution_count"] for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert counts == list(range(1, len(counts) + 1)), "rerun it with `make notebooks`"
    assert figures(notebook)
    assert not noise(notebook)
    assert "The workload is synthetic" not in printed(notebook)
    assert not re.search(r"(?<![\w/])(/[\w.-]+){2}|\b[A-Z]:\\", printed(notebook)), "a local path"
    assert path.stat().st_size < 600_000


def test_the_index_links_to_every_notebook():
    linked = re.findall(r"[\w-]+\.ipynb(?=\))", (FOLDER / "README.md").read_text(encoding="utf-8"))
    assert set(linked) == {path.name for path in NOTEBOOKS}


@each_notebook
def test_only_public_names_are_used(path):
    text = path.read_text(encoding="utf-8") + (FOLDER / "study.py").read_text(encoding="utf-8")
    modules = set(re.findall(r"from conflict_sched\.([\w.]+) import", text))
    assert modules <= {"game", "plotting", "workload"}
