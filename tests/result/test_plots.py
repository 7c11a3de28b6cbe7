"""What a run's figures and tables show, against numbers worked out from its tables."""

from dataclasses import replace
from html import escape
from io import StringIO
from pathlib import Path
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

import conflict_sched
from conflict_sched import InputError, Result, plotting
from conflict_sched.result.display import summary_tables
from conflict_sched.result.plots import series
from conflict_sched.result.record import Tables

V1 = Path(__file__).parents[1] / "saved" / "v1"
KINDS = ("response_times", "utilisation", "conflicts", "attribution", "timeline")
PLOTS = ("plot", *(f"plot_{kind}" for kind in KINDS))
NAMES = ("<b>$\\frac{$</b>", "_[/red] $x^$")


@pytest.fixture(scope="module")
def six():
    """Two machines of 4 CPUs. "web" loses three claims to "batch" at 4 s, and three at 8.5 s."""
    return Result.load(V1 / "run")


def run(overrides=None, rows=range(6), name="synthetic", **columns):
    workload = conflict_sched.workload.load(V1 / "workload.parquet").take(np.array(rows, int))
    workload = replace(workload, jobs=workload.jobs.assign(**columns), name=name)
    scenario = {"schedulers": {"sizing": "max", "placement": "first-fit", "job_time": 1.0}}
    return conflict_sched.run(scenario, overrides, workload=workload)


def texts(figure):
    """What is written in the drawn figure. Mathematics would be split into single letters."""
    svg = StringIO()
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(svg, format="svg")
    return [
        each.text or "" for each in ElementTree.fromstring(svg.getvalue()).iterfind(".//{*}text")
    ]


def area(patch):
    above, edges, below = patch.get_data()
    return ((above - below) * np.diff(edges)).sum()


def test_a_job_that_never_finishes_keeps_the_curve_below_the_top(six):
    (axes,) = six.plot_response_times().axes
    times, shares = axes.lines[0].get_data()
    assert times[1:].tolist() == [12, 32.5, 37, 41.5, 57]
    assert shares * 6 == pytest.approx(range(6))
    assert axes.lines[0].get_label() == "this run: mean 36.0 s, 1 unfinished"


def test_a_large_distribution_is_thinned_but_keeps_its_tail():
    times, shares = series.finished_within(pd.Series(np.arange(1.0, 100_001)))
    assert len(times) <= 800
    assert times[-100:].tolist() == list(range(99_901, 100_001))
    assert shares == pytest.approx(times / 100_000)


def test_other_runs_are_named_by_what_differs():
    first, second = run(), run({"schedulers.job_time": 2.0, "schedulers.sizing": "min"})
    labels = [line.get_label() for line in first.plot_response_times(second).axes[0].lines]
    assert [label.partition(": ")[0] for label in labels] == [
        "max, job_time = 1.0",
        "min, job_time = 2.0",
    ]


@given(st.lists(st.tuples(st.floats(0, 20), st.floats(0, 20), st.floats(0, 5)), max_size=8))
def test_mean_held_is_each_container_s_overlap_with_each_bin(rows):
    rows = [(start, start + length, cpu) for start, length, cpu in rows]
    table = pd.DataFrame(rows, columns=["start_time", "end_time", "cpu"])
    expected = [
        sum(cpu * max(0, min(end, left + 2) - max(start, left)) for start, end, cpu in rows) / 2
        for left in range(5, 15, 2)
    ]
    held = series.mean_held(table, ["cpu"], np.linspace(5, 15, 6))
    assert held["cpu"].tolist() == pytest.approx(expected, abs=1e-9)


def test_utilisation_averages_to_the_summary_s(six):
    lines = {line.get_label(): line.get_ydata() for line in six.plot_utilisation().axes[0].lines}
    for name, share in six.summary["utilisation_by_resource"].items():
        assert lines[name][:-1].mean() == pytest.approx(100 * share)
    (full, _) = six.plot_utilisation(start=10, end=30).axes[0].lines
    assert full.get_ydata() == pytest.approx(100)


def test_conflict_rates_add_up_to_the_summary_s_by_cause():
    result = run({"commit.accept": "all-or-nothing", "schedulers.container_time": 0.5})
    bands = {p.get_label(): area(p) for p in result.plot_conflicts(end=200).axes[0].patches}
    causes = result.summary["conflicts_by_cause"]
    assert min(causes["no_fit"], causes["rolled_back"]) > 0
    assert bands == pytest.approx(
        {"no fit": causes["no_fit"], "rolled back": causes["rolled_back"]}
    )


def test_attribution_has_losers_in_rows_and_winners_in_columns(six):
    axes = six.plot_attribution().axes[0]
    rows, columns = (
        [label.get_text() for label in axis.get_ticklabels()] for axis in (axes.yaxis, axes.xaxis)
    )
    counts = pd.DataFrame(axes.images[0].get_array().filled(0), rows, columns)
    assert counts.loc["web", "batch"] == counts.to_numpy().sum() == 6


def test_attribution_pools_the_least_involved_and_loses_no_claim():
    pairs = [*["ab"] * 3, "ba", "ca", "cd", ("b", None)]
    conflicts = pd.DataFrame(map(tuple, pairs), columns=["scheduler", "winner"])
    table = series.attribution(conflicts, list("dcba"), most=3)
    assert list(table) == ["b", "a", "2 others", "no rival"]
    assert table.to_numpy().tolist() == [[0, 1, 0, 1], [3, 0, 0, 0], [0, 1, 1, 0]]


def test_the_warm_up_counts_as_in_the_summary():
    result = run({"workload.warmup": 1.0, "schedulers.container_time": 0.5})
    assert len(result.conflicts) > result.summary["conflicts"]
    assert len(series.measured_conflicts(result)) == result.summary["conflicts"]
    _, shares = result.plot_response_times().axes[0].lines[0].get_data()
    assert shares[-1] == 3 / 4


def test_a_timeline_shows_each_scheduler_s_share_of_the_machine(six):
    (axes,) = six.plot_timeline(["b"]).axes
    # Two containers of 1 CPU for 10 s, and two of 2 CPUs for 35 s, in per cent of 4 CPUs.
    assert sorted(map(area, axes.patches)) == pytest.approx([20 * 25, 140 * 25])
    assert axes.lines[-1].get_xdata() == pytest.approx([8.5], abs=0.1)
    for start, end, first in ((0, 5, "a"), (5, 10, "b")):
        assert series.notable_machines(six, series.Window.of(six, start, end), 1) == [first]


def test_a_thin_tail_is_left_off_and_the_axis_says_so(six):
    straggler = six.containers.iloc[:1].assign(end_time=36_000.0, cpu=0.1)
    tables = {**six.tables, "containers": pd.concat([six.containers, straggler])}
    result = replace(six, tables=Tables(**tables))
    (axes,) = result.plot_utilisation().axes
    assert 57 <= axes.get_xlim()[1] < 70
    assert axes.get_xlabel() == "time (s); the run ends at 36,000 s"
    assert result.plot_utilisation(end=36_000).axes[0].get_xlabel() == "time (h)"


@pytest.mark.parametrize("plot", PLOTS)
def test_names_stay_text_and_every_figure_names_its_workload(plot):
    name = "synthetic $a_b^$"
    result = run({"schedulers.container_time": 0.5}, name=name, scheduler=NAMES * 3)
    written = texts(getattr(result, plot)())
    assert f"{name}: max sizing, first-fit placement" in written
    if plot in ("plot", "plot_attribution", "plot_timeline"):
        assert set(NAMES) <= set(written)


def test_names_stay_text_in_jupyter_and_the_terminal():
    result = run(name="[bold]<i>", scheduler=NAMES * 3)
    html, console = result._repr_html_(), Console(file=StringIO(), width=200)
    for table in summary_tables(result):
        console.print(table)
    for name in ("[bold]<i>", *NAMES):
        assert escape(name) in html
        assert name in console.file.getvalue()


def test_matplotlib_s_own_powers_of_ten_are_still_mathematics():
    figure, (axes,) = plotting.figure()
    axes.semilogy([1, 1e6])
    assert not any("mathdefault" in text for text in texts(figure))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("nothing", [{"rows": []}, {"cpu": 99.0}])
def test_a_run_in_which_nothing_ran(nothing):
    result = run(**nothing)
    assert {"No job finished", "No conflicts"} <= set(texts(result.plot()))
    assert "machine a, capacity 4" in texts(result.plot_timeline())
    assert "0 finished" in result._repr_html_()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: r.plot_timeline(["c"]), "'c' is not a machine of this run.*'a', 'b'"),
        (lambda r: r.plot_timeline(range(17)), "1 to 16 machines, not 17"),
        (lambda r: r.plot_conflicts(start=60), "The run lasts from 0 to 57 s"),
        (lambda r: r.plot_utilisation(end="1h"), "end should be a number of seconds"),
        (lambda r: r.plot_response_times([r]), "Give each other run as a Result"),
        (lambda r: r.plot_response_times(*[r] * 8), "at most 8 results"),
    ],
)
def test_bad_arguments(six, draw, message):
    with pytest.raises(InputError, match=message):
        draw(six)
