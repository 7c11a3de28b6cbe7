"""Arms against each other at each value of another key, and the tables and figures of that."""

import json
import shutil
import subprocess
from collections import Counter
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import Comparison, InputError, Sweep
from conflict_sched.cli import app
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.statistics import ratio_interval
from conflict_sched.experiments.batch.words import key_title
from conflict_sched.plotting import for_paper
from conflict_sched.scenario.loading import keys

SIZING, LOAD, TIME = "schedulers.sizing", "workload.load_scale", "schedulers.job_time"
RESPONSE = "mean_response_time"
SMALL = {"workload": {"jobs": 40, "machines": 10}, "schedulers": {"count": 3}}
#: For each sizing and load, the response times on three seeds.
BY_HAND = {
    ("a", 0.5): [10, 20, 30],
    ("a", 2.0): [100, 200, 300],
    ("b", 0.5): [5, 10, 15],
    ("b", 2.0): [150, 300, 450],
}


def made_up(points=BY_HAND, varied=(SIZING, LOAD), kind=Sweep, unfinished=None):
    """A grid with these figures. A run whose figure is None has failed."""
    rows = [
        dict(zip(varied, point, strict=True))
        | {"seed": seed, RESPONSE: value, "workload": "made up"}
        | {"error": "it failed" if value is None else None}
        | {"unfinished_jobs": None if value is None else (unfinished or {}).get(point, 0.0)}
        for point, values in points.items()
        for seed, value in enumerate(values)
    ]
    results = pd.DataFrame(rows)
    others = ("conflict_fraction", "utilisation", "p99_response_time")
    results = results.assign(**dict.fromkeys(others, results[RESPONSE] / 1000), missed_deadlines=0)
    return kind(results, varied, {}, RESPONSE)


def bold(markdown):
    return markdown.split("**")[1::2]


@settings(max_examples=15, derandomize=True, deadline=None)
@given(st.permutations([SIZING, LOAD, TIME]), st.integers(0, 99), st.sampled_from("ab"))
def test_each_row_equals_a_paired_t_test_against_its_own_baseline(varied, seed, baseline):
    random = np.random.default_rng(seed)
    values = {SIZING: "ba", LOAD: [4, 1], TIME: [0.1, 0.2]}
    points = {
        point: [*random.uniform(1, 9, 3), *(None if random.random() < 0.3 else 5.0 for _ in "12")]
        for point in product(*map(values.get, varied))
    }
    table = made_up(points, tuple(varied)).paired(baseline=baseline)
    for (point, own), (_, row) in zip(points.items(), table.iterrows(), strict=True):
        other = tuple(baseline if isinstance(value, str) else value for value in point)
        ours, theirs = pd.DataFrame([own, points[other]], dtype=float).dropna(axis=1).to_numpy()
        assert (row["baseline"], row["pairs"]) == (", ".join(map(str, other)), len(ours))
        assert row["change"] == pytest.approx(ours.mean() / theirs.mean() - 1)
        if other != point:
            expected = stats.ttest_rel(ours, theirs).confidence_interval()
            assert (row["difference_low"], row["difference_high"]) == pytest.approx(expected)


def test_the_interval_of_a_change_covers_the_true_one():
    random = np.random.default_rng(0)
    theirs = random.normal(100, 15, (2000, 10))
    ours = 0.3 * theirs + random.normal(20, 5, theirs.shape)
    _, low, high = np.array(list(map(ratio_interval, ours, theirs))).T
    assert ((low < 0.5) & (high > 0.5)).mean() == pytest.approx(0.95, abs=0.015)


@pytest.mark.parametrize(
    ("chosen", "differences"),
    [
        ({}, [0, 0, -10, 100]),
        ({"baseline": "b"}, [10, -100, 0, 0]),
        ({"within": []}, [0, 180, -10, 280]),
        ({"baseline": "b, 0.5"}, [10, 190, 0, 290]),
        ({"within": "sizing"}, [0, 180, 0, 290]),
        ({"baseline": 2}, [-180, 0, -290, 0]),
    ],
)
def test_which_rows_are_set_against_which(chosen, differences):
    assert made_up().paired(**chosen)["difference"].tolist() == differences


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda s: s.paired(baseline="c"), "'c' is not an arm. Choose from: a, b"),
        (lambda s: s.paired(within="workload.load"), "Did you mean 'workload.load_scale'"),
        (lambda s: s.paired(within=[SIZING, LOAD]), "nothing is left to compare"),
        (lambda s: s.pivot("seed"), "'seed' is not a varied key"),
        (lambda s: s.pivot(LOAD, "utilization"), "Did you mean 'utilisation'"),
        (lambda s: s.showing(best="least"), "best should be"),
        (lambda s: s.plot(x=SIZING, log="x"), "logarithmic"),
        (lambda _: made_up({("a",): [1]}, (SIZING,)).pivot(SIZING), "another varied key"),
        (lambda _: made_up({(): [1]}, ()).paired(), "No key is varied"),
        (
            lambda _: made_up(
                dict.fromkeys(product([1, 2], [1, 2]), (1,)), (TIME, "commit.lag")
            ).paired(baseline=2),
            "value of schedulers.job_time and commit.lag",
        ),
    ],
)
def test_what_cannot_be_laid_out_is_named(ask, message):
    with pytest.raises(InputError, match=message):
        ask(made_up())


def test_a_pivoted_table_worked_by_hand():
    pivot = made_up().pivot(LOAD, baseline="a")
    assert pivot.table.to_dict("index") == {"a": {0.5: 20, 2: 200}, "b": {0.5: 10, 2: 300}}
    # With two degrees of freedom, the margin is 4.303 / sqrt(3) standard deviations.
    assert pivot.to_markdown().splitlines()[2:] == [
        "| sizing | load scale = 0.5 | 2 |",
        "|---|--:|--:|",
        "| *mean response time (s)* |  |  |",
        "| a | 20.0 ± 24.8 | **200.0 ± 248.4** |",
        "| b | **10.0 ± 12.4** | 300.0 ± 372.6 |",
        "| *change against a (%)* |  |  |",
        "| b | -50.0 ± 0.0 | +50.0 ± 0.0 |",
    ]
    across = made_up().pivot(SIZING)
    assert (across.table.to_numpy() == pivot.table.to_numpy().T).all()
    assert bold(across.to_markdown()) == ["10.0 ± 12.4", "200.0 ± 248.4"]
    assert "* 10.0 ± 12.4" in repr(across) and "change" not in repr(across)


@pytest.mark.parametrize("columns", [SIZING, TIME])
def test_names_are_compared_at_each_number_whichever_heads_the_columns(columns):
    assert made_up(varied=(SIZING, TIME)).pivot(columns).paired()["change"].tolist() == [
        0,
        0,
        -0.5,
        0.5,
    ]


def test_the_best_follows_the_metric_and_is_never_an_arm_that_gave_up():
    def best(table):
        return [float(cell.split()[0]) for cell in bold(table)]

    assert best(made_up().to_markdown(best=True)) == [10, 200]
    assert best(made_up().to_markdown("utilisation", best=True)) == [0.02, 0.3]
    assert best(made_up().pivot(LOAD, best="highest").to_markdown()) == [20, 300]
    assert best(made_up().pivot(LOAD, best=False).to_markdown()) == []
    text = made_up(unfinished={("b", 0.5): 3.0}).pivot(LOAD).to_markdown()
    assert best(text) == [20, 200]
    assert text.endswith("| *unfinished jobs per run* |  |  |\n| a | 0 | 0 |\n| b | 3 | 0 |\n")


def test_a_point_whose_runs_all_failed_is_shown_as_such():
    text = made_up(BY_HAND | {("b", 0.5): [None] * 3}).pivot(LOAD, baseline="a").to_markdown()
    assert "| b | n/a | +50.0 ± 0.0 |" in text and text.endswith("| b | 0 | 3 |\n")
    assert bold(text) == ["20.0 ± 24.8", "200.0 ± 248.4"]


def test_a_caption_reads_well_whether_its_key_is_singular_or_plural():
    for key, words in ((LOAD, "load scale"), ("schedulers.count", "schedulers")):
        text = str(made_up(varied=(SIZING, key)).pivot(key, baseline="a"))
        assert f"Against a with the same {words}." in text
        assert f"the lowest mean of those with the same {words}." in text


def test_a_figure_has_the_baseline_of_its_table():
    """The first arm is the baseline, though the second has the least mean."""
    comparison = made_up(kind=Comparison)
    for view, name, ratios in (
        (comparison, "a", [1, 0.5, 1, 1.5]),
        (comparison.showing(baseline="b"), "b", [2, 1, 2 / 3, 1]),
    ):
        right = view.plot().axes[1]
        assert f"against {name}" in view.to_latex()
        assert right.get_xlabel() == f"ratio to {name}, on the same load scale and seed"
        assert list(right.containers[0][0].get_xdata()) == pytest.approx(ratios)
    for view in (made_up().pivot(SIZING, baseline="b"), made_up().showing(baseline="b")):
        right = view.plot().axes[1]
        assert (right.get_xlabel(), right.get_ylabel()) == ("load scale", "change against b")
        assert list(right.containers[0][0].get_ydata()) == pytest.approx([1, -1 / 3])


def test_a_figure_for_a_paper_keeps_its_markers_and_what_its_legend_is_of():
    (legend,) = for_paper(made_up().plot()).legends
    assert [handle.get_marker() for handle in legend.legend_handles] == ["o", "s"]
    assert legend.get_title().get_text() == "sizing"


def test_every_key_has_words_of_its_own():
    titles = Counter(key_title(key) for key, _ in keys() if "." in key)
    assert not [title for title in titles if {".", "_"} & set(title)]
    assert max(titles.values()) == 1
    assert key_title("schedulers.each.s0.job_time") == "decision time per job of s0 (s)"
    assert key_title("schedulers.parameters.step_size") == "step size"


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is not installed")
def test_pivoted_tables_compile_whatever_the_names(tmp_path):
    names = {"a": "[λ ≥ 1]\x1b & $x_1$", "b": "*\\end{tabular}%\x7f"}
    sweep = made_up({(names[arm], load): values for (arm, load), values in BY_HAND.items()})
    tables = [sweep.pivot(key, baseline=names["a"]).to_latex() for key in (LOAD, SIZING)]
    preamble = r"\documentclass{article}\usepackage{booktabs}\begin{document}"
    text = "\n".join([preamble, *tables, sweep.to_latex(best=True), r"\end{document}"])
    (tmp_path / "t.tex").write_text(text, encoding="utf-8")
    subprocess.run(["pdflatex", "-halt-on-error", "t.tex"], cwd=tmp_path, check=True)


def test_a_comparison_is_saved_with_its_baseline(tmp_path):
    out, vary = tmp_path / "out", {LOAD: [1, 30]}
    saved = conflict_sched.compare(
        SMALL, sizing=["max", "min"], vary=vary, seeds=1, baseline="min", workers=1, out=out
    )
    most, least = (
        conflict_sched.run(SMALL, {SIZING: sizing, LOAD: 30}).summary[RESPONSE]
        for sizing in ("max", "min")
    )
    assert saved.table.loc["max, 30", "difference"] == most - least
    pd.testing.assert_frame_equal(Comparison.load(out).table, saved.table)
    about = json.loads((out / "comparison.json").read_text())
    earlier = {name: about[name] for name in about if name not in ("baseline", "within", "best")}
    (out / "comparison.json").write_text(json.dumps(earlier))
    assert set(Comparison.load(out).table["baseline"]) == {"max, 1"}


def command(*words):
    return CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False).stdout


GRID = ("--vary", f"{SIZING}=max,min", "--vary", f"{LOAD}=1,30", "--set", "workload.jobs=20")


def test_the_three_commands_give_one_table(tmp_path):
    layout = ("--pivot", "load_scale", "--baseline", "min", "--metric", "mean_start_delay")
    runs = (*GRID, "--seeds", 2, "--workers", 1)
    for name in ("sweep", "compare"):
        command(name, *runs, *layout, "--out", tmp_path / name, "--export", tmp_path / "1.md")
        command("table", tmp_path / name, *layout, "--export", tmp_path / "2.md")
        expected = (
            Sweep.load(tmp_path / "sweep").pivot(LOAD, "mean_start_delay", "min").to_markdown()
        )
        assert (tmp_path / "1.md").read_text() == (tmp_path / "2.md").read_text() == expected
    printed = command("table", tmp_path / "sweep", "--within", "none", "--best", "highest")
    assert "against max, 1" in printed and printed.count("* ") == 1
    with pytest.raises(InputError, match="holds no comparison or sweep"):
        command("table", tmp_path)


@pytest.mark.parametrize("name", ["sweep", "compare"])
@pytest.mark.parametrize("option", ["--baseline", "--within", "--pivot"])
def test_a_mistyped_layout_is_refused_before_any_run(name, option, tmp_path, monkeypatch):
    monkeypatch.setattr(Runner, "run", lambda *_, **__: pytest.fail("It ran."))
    with pytest.raises(InputError, match="'nope' is not"):
        command(name, *GRID, option, "nope", "--out", tmp_path / "out")
