import json
import math

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from conflict_sched.cli.sweep import varied
from conflict_sched.engine.running import run
from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.batch import on_ray as on_ray
from conflict_sched.experiments.batch import runner as runner_module
from conflict_sched.experiments.batch import task as task_module
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.sweep.sweep import Sweep, sweep
from conflict_sched.game.student import interval
from conflict_sched.workload import load, loading

SMALL = {
    "workload": {"jobs": 60, "machines": 12},
    "schedulers": {"count": 3, "sizing": "max", "container_time": 0.1},
}
GRID = {"schedulers.sizing": ["max", "cap:2"], "workload.load_scale": [1.0, 30.0]}


def small(vary=GRID, **options):
    return sweep(SMALL, vary, **{"workers": 1, **options})


@pytest.fixture
def simulated(monkeypatch):
    """The scenarios that are really simulated."""
    seen, simulate = [], task_module.simulate
    monkeypatch.setattr(
        task_module, "simulate", lambda s, *rest: seen.append(s) or simulate(s, *rest)
    )
    return seen


def test_each_row_is_the_run_that_it_names():
    rows = small(seeds=2, overrides={"seed": 7}).results
    assert list(rows.columns[:3]) == [*GRID, "seed"]
    assert list(rows["seed"]) == [7, 8] * 4
    assert rows["mean_response_time"].nunique() == 8
    for row in rows.to_dict("records"):
        summary = run(SMALL, {key: row[key] for key in (*GRID, "seed")}).summary
        assert row["mean_response_time"] == summary["mean_response_time"]
        assert row["schedulers.s1.attempts"] == summary["schedulers"]["s1"]["attempts"]


def test_same_call_resumes_and_a_wider_grid_runs_only_what_is_new(tmp_path, simulated):
    first = small(seeds=2, out=tmp_path)
    again = small(seeds=2, out=tmp_path)
    assert (len(simulated), first.reused, again.reused) == (8, 0, 8)
    pd.testing.assert_frame_equal(again.results, first.results, check_exact=True)
    wider = small(GRID | {"schedulers.sizing": ["min", "max", "cap:2"]}, seeds=3, out=tmp_path)
    assert len(simulated) == len(wider.results) == 18
    loaded = Sweep.load(tmp_path)
    pd.testing.assert_frame_equal(loaded.results, wider.results, check_exact=True)
    assert (loaded.varied, loaded.scenario) == (tuple(GRID), wider.scenario)


def test_whatever_changes_the_result_changes_the_key(tmp_path, monkeypatch):
    table = tmp_path / "jobs.csv"
    scenario = {
        "workload": {"format": "jobs", "path": str(table)},
        "cluster": {"machines": 4, "cpu": 1.0, "memory": 1.0},
        "schedulers": {"job_time": 0.0, "container_time": 0.0},
    }

    def response(duration, containers, **overrides):
        table.write_text(f"job_id,submit_time,tasks,duration,cpu,memory\n1,0,4,{duration},1,1\n")
        vary = {"schedulers.sizing": [lambda job, view: containers]}
        done = sweep(scenario, vary, overrides=overrides, out=tmp_path / "out", workers=1)
        return done.results["mean_response_time"].item(), done.reused

    assert response(10, 4) == (10, 0)
    assert response(10, 4) == (10, 1)
    assert response(20, 4) == (20, 0)
    assert response(20, 2) == (40, 0)
    assert response(20, 2, **{"schedulers.job_time": 1.0}) == (41, 0)
    monkeypatch.setattr(task_module, "BUILD", "edited")
    assert response(10, 4) == (10, 0)


def test_failing_run_is_recorded_and_tried_again(tmp_path):
    broken = tmp_path / "broken"
    broken.touch()

    def fragile(job, view):
        return 1 / (not broken.exists())

    vary = {"schedulers.sizing": [fragile, "min"]}
    done = small(vary, seeds=2, out=tmp_path / "out")
    assert list(done.failed["schedulers.sizing"]) == ["fragile"] * 2
    assert "ZeroDivisionError" in done.failed["error"].iloc[0]
    assert list(done.means()["seeds"]) == [0, 2]
    assert "2 failed" in repr(done)
    records = [json.loads(file.read_text()) for file in tmp_path.glob("out/runs/*.json")]
    assert sum("in fragile" in (record["traceback"] or "") for record in records) == 2
    assert "1 failed" in repr(small({"schedulers.sizing": [fragile]}))

    broken.unlink()
    mended = small(vary, seeds=2, out=tmp_path / "out")
    assert (len(mended.failed), mended.reused) == (0, 2)
    assert mended.means()["mean"].nunique() == 1


def test_damaged_files_are_made_again(tmp_path):
    whole = small(out=tmp_path)
    for file in (next(tmp_path.glob("runs/*.json")), tmp_path / "results.parquet"):
        file.write_bytes(file.read_bytes()[:50])
    with pytest.raises(InputError, match="damaged"):
        Sweep.load(tmp_path)
    assert small(out=tmp_path).reused == 3
    pd.testing.assert_frame_equal(Sweep.load(tmp_path).results, whole.results)


def test_runner_loads_each_workload_once_and_repeats_no_run(monkeypatch, simulated):
    loads, load_workload = [], loading.load_workload
    monkeypatch.setattr(
        loading, "load_workload", lambda s, **k: loads.append(s) or load_workload(s, **k)
    )
    runner, done = Runner(SMALL, workers=1), []
    first = runner.summaries([{"seed": 1}, {"seed": 2}, {"seed": 1}], report=done.append)
    second = runner.summaries([{"seed": 3}, {"seed": 2}])
    assert first[0] == first[2] != first[1] == second[1]
    assert (len(loads), len(simulated), done[-1]) == (3, 3, 3)
    with pytest.raises(RunError, match=r"seed=4, schedulers.sizing=<lambda> failed"):
        runner.summaries([{"seed": 4, "schedulers.sizing": lambda job, view: 1 / 0}])


def test_workload_object_takes_the_varied_workload_keys():
    vary = {"workload.load_scale": np.array([1.0, 30.0])}
    base = {"schedulers": SMALL["schedulers"]}
    given = sweep(base, vary, workload=load(**SMALL["workload"]), workers=1)
    assert list(given.results["mean_response_time"]) == list(small(vary).means()["mean"])
    for key, values in {"workload.jobs": [10, 20], "workload.path": ["a.csv", "b.csv"]}.items():
        with pytest.raises(InputError, match=key):
            sweep(base, {key: values}, workload=load(**SMALL["workload"]), workers=1)


@pytest.mark.parametrize(
    ("seconds", "cores", "left", "pays"),
    [
        ([3, 0.1], 8, 50, False),  # the first run imported the engine
        ([3, 2], 8, 50, True),
        ([3, 2], 1, 50, False),
        ([6, 5], 64, 2, False),
        ([3], 8, 50, False),
        ([600], 8, 2, True),
    ],
)
def test_ray_starts_only_when_it_saves_time(monkeypatch, seconds, cores, left, pays):
    monkeypatch.setattr(on_ray, "cores", lambda: cores)
    monkeypatch.setattr(runner_module.ray_start, "is_connected", lambda: False)
    runner = Runner(SMALL)
    for each in seconds:
        runner._pace.add(each)
    assert runner._ray_pays(left) == pays


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"vary": {"schedulers.cuont": [1]}}, "Did you mean 'count'"),
        ({"vary": {"schedulers.count": [2, -1]}}, "schedulers.count"),
        ({"vary": {"schedulers.sizing": ["max", "no_such_module:Policy"]}}, "Cannot load"),
        ({"vary": {"schedulers.count": []}}, "no values"),
        ({"vary": {"schedulers.count": [2, 2]}}, "value 2 twice"),
        ({"vary": {"seed": [1, 2]}, "seeds": 2}, "not both"),
        ({"seeds": 0}, "count from 1"),
        ({"seeds": 10**12}, "over 250,000 runs"),
        ({"workers": 0}, "workers"),
        ({"out": "gs://bucket"}, "folder or an s3://"),
    ],
)
def test_bad_input_is_refused_before_any_run(tmp_path, simulated, options, message):
    with pytest.raises(InputError, match=message):
        small(**{"out": tmp_path / "out", **options})
    assert not simulated
    assert not list(tmp_path.iterdir())


def test_unusable_output_is_refused_before_any_run(tmp_path, simulated):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="holds something else"):
        small(out=tmp_path)
    with pytest.raises(InputError, match=r"Cannot write to .*Not a directory"):
        small(out=tmp_path / "notes.txt" / "out")
    (tmp_path / "sweep.json").write_text('{"format_version": 2}')
    with pytest.raises(InputError, match="has format version 2"):
        small(out=tmp_path)
    assert not simulated


def test_values_on_the_command_line():
    texts = ["a=1, 2.5", "b=max, cap:8,", 'c=["cpu"],["cpu","gpu"]', 'd="x,y",true']
    assert varied(texts, ['e.f=max, g=["cpu","gpu"]', "h=1"]) == {
        "arm": [{"e.f": "max", "g": ["cpu", "gpu"]}, {"h": 1}],
        "a": [1, 2.5],
        "b": ["max", "cap:8"],
        "c": [["cpu"], ["cpu", "gpu"]],
        "d": ["x,y", True],
    }
    with pytest.raises(InputError, match="varied twice"):
        varied(["a=1", "a=2"], None)


@given(st.lists(st.integers(0, 10**6), min_size=2, max_size=30, unique=True))
def test_interval_is_students(values):
    expected = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert interval(values)[1:] == pytest.approx(tuple(expected))


def test_one_seed_has_no_interval_and_a_missing_figure_no_mean():
    assert interval([3.0]) == pytest.approx((3.0, math.nan, math.nan), nan_ok=True)
    assert math.isnan(interval([1.0, math.nan, 2.0])[0])


def test_figures_show_the_means_and_names_stay_text():
    name = r"<b>$\all$"
    done = small(GRID | {"schedulers.sizing": {name: "max", "two": "cap:2"}}, seeds=3)
    expected = done.results["mean_response_time"].to_numpy().reshape(2, 2, 3).mean(axis=2)
    assert "<b>" not in done._repr_html_()
    assert "&lt;b&gt;" in done._repr_html_()
    lines, heat = done.plot(log="x"), done.heat_map(x="workload.load_scale")
    drawn = [bars.lines[0].get_ydata() for bars in lines.axes[0].containers]
    assert np.array(drawn, float) == pytest.approx(expected)
    assert np.asarray(heat.axes[0].images[0].get_array()) == pytest.approx(expected)
    assert lines._repr_png_()[1:4] == heat._repr_png_()[1:4] == b"PNG"
    with pytest.raises(InputError, match="Did you mean 'utilisation'"):
        done.plot("utilization")
