"""Metrics in comparisons, sweeps and leagues, and what goes into a paper."""

import shutil
import subprocess

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError
from conflict_sched.plotting import for_paper
from conflict_sched.workload import from_pandas
from tests.in_process import SMALL, crowded

OPTIONS = {"workload": crowded(), "workers": 1, "seeds": 2}
NAMES = {r"50% of $k_i$ & <more> #1": "cap:2", "[a|b]~^*": "max"}


def test_built_in_metrics_of_a_run_worked_by_hand():
    jobs = pd.DataFrame({"job_id": [0, 1], "owner": ["a", "b"], "tasks": [1, 2], "duration": 20})
    jobs = jobs.assign(submit_time=0, cpu=1, memory=1)
    workload = from_pandas(jobs, pd.DataFrame({"cpu": [3], "memory": 3}))
    keys = {"schedulers": {"count": 1, "sizing": "min", "job_time": 10.0, "container_time": 0.0}}
    result = conflict_sched.run(keys, workload=workload)  # they run from 10 to 30, and 20 to 60
    assert result.metric("start_delay") == result.summary["mean_start_delay"] == 15
    assert result.metric("bounded_slowdown by size") == {"1": 1.5, "2-10": 3}
    assert result.metric("response_time_by_owner") == {"a": 30, "b": 60}
    assert result.metric("jain_owner") == pytest.approx(1 / (2 * (4 / 9 + 1 / 9)))
    with pytest.raises(InputError, match="start_delay"):
        result.metric("start_dely")


def test_a_comparison_can_be_about_a_users_metric(tmp_path):
    metrics = {"widest": lambda result: result.jobs["containers"].max(), "d": "start_delay_by_size"}
    comparison = conflict_sched.compare(
        SMALL,
        sizing=["cap:2", "cap:5"],
        metrics=metrics,
        metric="widest",
        out=tmp_path / "c",
        **OPTIONS,
    )
    assert comparison.table["mean"].tolist() == [2, 5]
    assert "d.2-10" in str(conflict_sched.Comparison.load(tmp_path / "c"))


def test_a_failing_metric_loses_nothing_else(tmp_path):
    def fragile(result):
        return 1 / (result.jobs["containers"].max().item() - 2)

    vary, metrics = {"schedulers.sizing": ["cap:2", "cap:4"]}, {"f": fragile, "text": str}
    for _ in range(2):
        rows = conflict_sched.sweep(SMALL, vary, metrics=metrics, out=tmp_path, **OPTIONS).results
        assert rows["f"].fillna(0).tolist() == [0, 0, 0.5, 0.5]
        assert rows["mean_response_time"].notna().all()
        assert "metric f failed under cap:2 (ZeroDivisionError" in rows["error"][0]
        assert "metric text failed" in rows["error"][3] and "not a number" in rows["error"][3]


def test_a_league_measures_the_policy_and_the_rule():
    scenarios = {"tiny": {"workload.jobs": 30}}
    metrics = {"widest": lambda result: result.jobs["containers"].max()}
    table = conflict_sched.league("min", scenarios, seeds=1, workers=1, metrics=metrics).table
    assert table["widest"].item() == 1 < table["rule_widest"].item()


@pytest.fixture(scope="module")
def comparison():
    return conflict_sched.compare(SMALL, sizing=NAMES, **OPTIONS)


def test_names_stay_text_in_tables(comparison):
    latex, markdown = comparison.to_latex(), comparison.to_markdown()
    assert r"50\% of \$k\_i\$ \& \textless{}more\textgreater{} \#1 & " in latex
    assert latex.count(r"$\pm$") == 3
    assert r"| \[a\|b\]\~^\* | " in markdown


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_the_latex_table_compiles(comparison, tmp_path):
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    (tmp_path / "t.tex").write_text(f"{preamble}\n{comparison.to_latex()}\\end{{document}}")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True)


def test_a_figure_for_a_paper_fits_its_column_and_sets_mathematics(comparison, tmp_path):
    figure = for_paper(comparison.plot())
    figure.savefig(tmp_path / "f.pdf")
    assert b"/Type3" not in (tmp_path / "f.pdf").read_bytes()
    assert figure.get_tightbbox().width <= figure.get_figwidth() == 3.3
    assert figure.axes[0].get_yticklabels()[0].get_parse_math()
