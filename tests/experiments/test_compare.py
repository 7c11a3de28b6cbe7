import json

import pandas as pd
import pytest
import typer
from scipy import stats
from typer.testing import CliRunner

from conflict_sched.cli.compare import compare as command
from conflict_sched.engine import ray_start
from conflict_sched.engine.running import run
from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.compare.compare import Comparison, compare
from conflict_sched.workload import from_pandas

SMALL = {
    "workload": {"jobs": 60, "machines": 12, "load_scale": 30.0},
    "schedulers": {"count": 3, "sizing": "max", "container_time": 0.1},
}


def small(*lists, **options):
    named = dict(zip(["sizing", "placement", "architecture"], lists, strict=False))
    return compare(SMALL, **{"workers": 1, "seeds": 3, **named, **options})


def test_table_equals_a_paired_t_test_on_separate_runs():
    def responses(sizing):
        runs = (run(SMALL, {"schedulers.sizing": sizing, "seed": seed}) for seed in range(4))
        return pd.Series([result.summary["mean_response_time"] for result in runs])

    greedy, capped = responses("max"), responses("cap:2")
    comparison = small(["max", "cap:2"], seeds=4)
    row = comparison.table.loc["cap:2"]
    own = stats.ttest_1samp(capped, 0).confidence_interval()
    paired = stats.ttest_rel(capped, greedy).confidence_interval()
    assert (row["low"], row["high"]) == pytest.approx(tuple(own))
    assert (row["difference_low"], row["difference_high"]) == pytest.approx(tuple(paired))
    assert row["change"] == pytest.approx(capped.mean() / greedy.mean() - 1)
    reverse = comparison.paired(baseline="cap:2").loc["max"]
    assert reverse["difference_high"] == pytest.approx(-paired.low)


def test_one_that_is_built_from_its_runs_is_about_response_time():
    runs = pd.DataFrame({"arm": ["a", "b"], "seed": 0, "mean_response_time": [4.0, 6.0]})
    built = Comparison(runs.assign(unfinished_jobs=0), ("arm",), {})
    assert list(built.table["difference"]) == [0, 2]


def test_lists_are_crossed_in_the_order_given():
    table = small(["min", "max"], ["random", "first-fit"], "shared", seeds=[5, 2]).table
    assert list(table.index) == ["min, random", "min, first-fit", "max, random", "max, first-fit"]
    assert list(table["difference"]) == pytest.approx(list(table["mean"] - table["mean"].iloc[0]))


def test_arms_change_several_keys_together(tmp_path):
    slow = {"schedulers": {"sizing": "cap:2", "job_time": 5.0}, "jobs.tasks": "pull"}
    vary = {"arm": {"plain": {}, "slow": slow}, "schedulers.count": [2, 3]}
    small(vary=vary, seeds=1, out=tmp_path / "out")
    table = Comparison.load(tmp_path / "out").table
    assert list(table.index) == ["plain, 2", "plain, 3", "slow, 2", "slow, 3"]
    for name, overrides in vary["arm"].items():
        alone = run(SMALL, overrides).summary["mean_response_time"]
        assert table.loc[f"{name}, 3", "mean"] == alone
    unnamed = small(vary={"arm": [{}, slow]}, seeds=1).table
    assert list(unnamed.index) == ["unchanged", "sizing=cap:2 job_time=5.0 tasks=pull"]


def test_unfinished_jobs_stand_beside_the_mean():
    jobs = {"job_id": [1, 2], "submit_time": 0, "tasks": 1, "duration": 10, "cpu": [1, 3]}
    comparison = compare(
        {"cluster": {"machines": 2, "memory": 4.0}, "schedulers": {"sizing": "max"}},
        vary={"cluster.cpu": [4.0, 2.0, 0.5]},
        workload=from_pandas(pd.DataFrame(jobs | {"memory": 1})),
        seeds=2,
        workers=1,
    )
    assert list(comparison.table["unfinished_jobs"]) == [0, 1, 2]
    assert repr(comparison).splitlines()[-1].split()[:3] == ["0.5", "n/a", "2"]
    labels = [label.get_text() for label in comparison.plot().axes[0].get_yticklabels()]
    assert labels == ["4.0", "2.0\n(1 unfinished)", "0.5\n(2 unfinished)"]


def test_folder_loads_again_and_is_not_replaced_unasked(tmp_path):
    out = tmp_path / "out"
    saved = small({"<i>all</i>": "max", "$one_$": lambda job, view: 1}, metric="mean_wait", out=out)
    loaded = Comparison.load(out)
    pd.testing.assert_frame_equal(loaded.table, saved.paired("mean_wait"), check_exact=True)
    assert "<i>" not in loaded._repr_html_()
    assert (out / "comparison.png").read_bytes()[1:4] == b"PNG"
    assert json.loads((out / "comparison.json").read_text())["table"][1]["name"] == "$one_$"
    with pytest.raises(InputError, match="already holds"):
        small(["min"], out=out)
    small(["min"], seeds=1, out=out, overwrite=True)
    assert list(Comparison.load(out).table.index) == ["min"]


def test_failed_run_stops_it_and_leaves_no_folder(tmp_path):
    with pytest.raises(RunError, match=r"sizing=<lambda>, seed=0 failed.*ZeroDivisionError"):
        small(["max", lambda job, view: 1 / 0], out=tmp_path / "out")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sizing": ["max", "nahs"]}, "Did you mean 'nash'"),
        ({"sizing": ["max"], "metric": "mean_wiat"}, "Did you mean 'mean_wait'"),
        ({"sizing": ["max"], "vary": {"schedulers.sizing": ["min"]}}, "given twice"),
        ({"vary": {"seed": [1, 2]}}, "not both"),
        ({"architecture": ["offers"], "overrides": {"run.engine": "live"}}, "offers .* live"),
        ({"architecture": ["shared", "hawk"], "placement": ["matching"]}, "hawk.* matching"),
        ({"vary": {"arm": ["max", "min"]}}, "set of overrides"),
        ({"vary": {"arm": [{"seed": 1}]}}, "cannot set seed"),
        ({"sizing": ["max"], "vary": {"arm": [{"schedulers": {"sizing": "min"}}]}}, "cannot set"),
        ({"out": "s3://bucket/name"}, "saved in a folder"),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(InputError, match=message):
        small(**options)


def test_small_comparison_from_the_command_line_needs_no_ray(tmp_path, monkeypatch):
    monkeypatch.setattr(ray_start, "is_connected", lambda: False)
    monkeypatch.setattr(ray_start, "connect", lambda *_: pytest.fail("started Ray"))
    app = typer.Typer()
    app.command()(command)
    words = [
        "--sizing",
        "max,cap:2",
        "--sizing",
        "min",
        "--seeds",
        "2",
        "--set",
        "workload.jobs=20",
        "--out",
    ]
    result = CliRunner().invoke(app, [*words, str(tmp_path / "out")], catch_exceptions=False)
    assert [line.split()[0] for line in result.stdout.splitlines()[3:6]] == ["max", "cap:2", "min"]
    assert result.stdout.startswith("synthetic")
    assert len(pd.read_parquet(tmp_path / "out" / "results.parquet")) == 6
