"""The fit of a replay to its log, where the cell came from, and how both lead what is shown."""

import json
from dataclasses import replace
from math import nan

import pandas as pd
import pytest
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import Comparison, Result, Sweep
from conflict_sched.cli import app
from conflict_sched.experiments.report.report import write_report
from conflict_sched.result.fit import MOST_PARTITIONS, measure_fit
from conflict_sched.result.lead import brief_lead, lead

pytestmark = pytest.mark.filterwarnings("ignore:.*the cell is invented")

NAME = "<b>[red]\x1b[2J"
AT_ONCE = {"schedulers.queue": "fcfs", "schedulers.job_time": 0, "schedulers.container_time": 0}
ONE = pd.DataFrame({"cpu": [1], "memory": [1]})


def fit(recorded, simulated, **columns):
    """Of jobs with these waits, submitted 1,000 s apart."""
    submit = pd.Series(range(len(recorded))) * 1000.0
    jobs = {"submit_time": submit, "recorded_start": submit + recorded, "measured": True}
    return measure_fit(pd.DataFrame(jobs | {"start_time": submit + simulated} | columns), {})


def log(machines=ONE, **columns):
    """Three jobs of 100 s that came together, and ran in turn on one machine."""
    jobs = {"job_id": [1, 2, 3], "submit_time": 0, "tasks": 1, "duration": 100, "cpu": 1}
    jobs |= {"memory": 1, "recorded_start": [0, 100, 200], "partition": ["a", NAME, NAME]}
    return conflict_sched.workload.from_pandas(pd.DataFrame(jobs | columns), machines, name="log")


def replay(changes=None, workload=None):
    return conflict_sched.run(None, AT_ONCE | (changes or {}), workload=workload or log())


def test_figures():
    assert fit([0, 100, 200], [0, 90, 240]) == {
        "verdict": "good",
        "jobs": 3,
        "never_started": 0,
        "recorded_mean_wait": 100,
        "simulated_mean_wait": 110,
        "relative_error": pytest.approx(0.1),
        "mean_start_error": pytest.approx(50 / 3),
        "p90_start_error": pytest.approx(34),  # four fifths of the way from 10 to 40
    }


@pytest.mark.parametrize(
    ("recorded", "simulated", "verdict"),
    [
        ([100], [120], "good"),
        ([100], [121], "poor"),
        ([100], [79], "poor"),
        ([2], [0], "good"),
        ([0], [10], "good"),
        ([0], [11], "poor"),
        ([0, 200], [100, 100], "good"),
        ([0, 200], [200, 0], "poor"),
        ([100] * 1000, [100] * 999 + [nan], "poor"),
    ],
)
def test_the_rule(recorded, simulated, verdict):
    assert fit(recorded, simulated)["verdict"] == verdict


def test_means_are_over_the_same_measured_jobs():
    found = fit([900, 30, 700, nan], [0, 40, nan, 500], measured=[False, True, True, True])
    assert (found["jobs"], found["never_started"]) == (2, 1)
    assert (found["recorded_mean_wait"], found["simulated_mean_wait"]) == (30, 40)
    assert fit([nan], [5]) is fit([5], [5], measured=False) is None


@pytest.mark.parametrize(("recorded", "simulated"), [([0], [0]), ([0], [5]), ([5], [nan])])
def test_a_figure_with_nothing_to_go_on_is_null(recorded, simulated):
    found = json.loads(json.dumps(fit(recorded, simulated, partition="a"), allow_nan=False))
    assert found["relative_error"] is found["partitions"]["a"]["relative_error"] is None


def test_errors_that_cancel_between_partitions_make_no_good_fit():
    recorded, simulated = [100, 100, 100], [60, 140, 100]
    assert fit(recorded, simulated)["verdict"] == "good"
    assert fit(recorded, simulated, partition=["a", "b", "c"])["verdict"] == "poor"


def test_partitions_are_bounded_but_all_are_judged():
    recorded = [0, 0, *range(1000, 21_000, 1000)]
    found = fit(recorded, [nan, 50, *recorded[2:]], partition=[None, *map(str, range(21))])
    assert (found["partition_count"], found["poor_partitions"]) == (22, 2)
    assert list(found["partitions"])[:3] == ["(none)", "20", "19"]
    assert len(found["partitions"]) == MOST_PARTITIONS


def test_a_summary_begins_with_the_fit():
    summary = replay().summary
    assert list(summary)[:4] == ["format_version", "version", "fit", "cell"]
    assert (summary["fit"]["verdict"], summary["fit"]["mean_start_error"]) == ("good", 0)
    assert summary["fit"]["partitions"][NAME]["simulated_mean_wait"] == 150
    assert brief_lead(summary) == "good fit to the log; "


def test_without_recorded_starts_nothing_leads():
    result = replay(workload=log(recorded_start=nan))
    assert "fit" not in result.summary
    assert (list(lead(result)), brief_lead(result.summary)) == ([], "")


@pytest.mark.parametrize("change", [{"workload.sample": 0.5}, {"workload.load_scale": 2}])
def test_another_load_is_not_judged(change, tmp_path):
    result = replay(change)
    assert result.summary["fit"]["verdict"] == "load changed"
    result.save(tmp_path / "run")
    page = write_report(str(tmp_path / "run")).read_text(encoding="utf-8")
    assert "Fit not judged" in page
    assert "Recorded and simulated" not in page


def test_where_the_cell_came_from(tmp_path):
    ONE.to_csv(tmp_path / "machines.csv", index=False)
    bare, inferred = log(None), replace(log(), report={"machines_inferred": True})
    for workload, keys, source in [
        (log(), {}, "workload"),
        (inferred, {"cluster.machines": 2}, "inferred"),
        (inferred, {"cluster.cpu": 1, "cluster.memory": 1}, "given"),
        (bare, {"cluster.machines_file": str(tmp_path / "machines.csv")}, "given"),
        (bare, {}, "invented"),
        (bare, {"cluster.machines": 2}, "invented"),
    ]:
        assert replay(keys, workload).summary["cell"] == source


@pytest.mark.parametrize(("cpu", "words"), [([1, 1, 2], "1 of the 3 jobs"), (2, "3 of the 3 jobs")])
def test_jobs_that_never_started_come_first(cpu, words, tmp_path):
    result = replay(workload=log(cpu=cpu))
    assert next(lead(result)) == ("Poor fit", f"{words} that ran in the log never started here.")
    result.save(tmp_path / "run")
    assert words in write_report(str(tmp_path / "run")).read_text(encoding="utf-8")


def test_an_invented_cell_and_a_poor_fit_lead_everywhere(tmp_path):
    conflict_sched.workload.save(log(None), tmp_path / "log.parquet")
    keys = AT_ONCE | {"workload.format": "jobs", "workload.path": tmp_path / "log.parquet"}
    words = [f"--set={key}={value}" for key, value in keys.items()]
    printed = CliRunner().invoke(app, ["run", *words, f"--out={tmp_path / 'run'}"]).stdout
    page = write_report(str(tmp_path / "run")).read_text(encoding="utf-8")
    shown = Result.load(tmp_path / "run")._repr_html_()
    assert printed.split()[:2] == ["Invented", "cell"]
    for text in (printed, page, shown):
        places = [text.index(label) for label in ("Invented cell", "Poor fit", "Response time")]
        assert places == sorted(places)
        assert "100.0 s on average in the log, and 0 s here" in " ".join(text.split())
    assert page.index("Poor fit") < page.index("Mean response time")
    assert "<b>[red]\\x1b[2J" in printed
    assert "&lt;b&gt;[red]" in page
    assert "<b>" not in page + shown


def test_a_folder_without_a_stored_fit_is_measured_for_its_report(tmp_path):
    result = replay({"cluster.machines": 3})
    earlier = {name: value for name, value in result.summary.items() if name not in ("fit", "cell")}
    replace(result, summary=earlier).save(tmp_path / "run")
    assert "Poor fit" in write_report(str(tmp_path / "run")).read_text(encoding="utf-8")


@pytest.mark.filterwarnings("error")
def test_a_sweep_has_the_fit_in_its_rows_and_says_so_once(tmp_path):
    vary = {"cluster.machines": [1, 3], "workload.load_scale": [1, 2]}
    conflict_sched.sweep(None, vary, overrides=AT_ONCE, workload=log(), workers=1, out=tmp_path)
    sweep = Sweep.load(tmp_path)
    assert sweep.results["fit.verdict"].tolist() == ["good", "load changed", "poor", "load changed"]
    assert sweep.means("fit.relative_error")["mean"].dropna().tolist() == [0, -1]
    assert repr(sweep).startswith(
        "Of 4 runs, the waits fit the log's in 1, and differ from the log's in 1, and are under "
        "another load than the log's in 2.\n4 runs. log: 1 seed."
    )


def test_a_comparison_names_its_window_and_an_invented_cell(tmp_path):
    options = {"workload": log(None), "workers": 1, "seeds": 1, "out": tmp_path / "both"}
    overrides = AT_ONCE | {"workload.end": 50}
    conflict_sched.compare(placement=["random", "best-fit"], overrides=overrides, **options)
    assert repr(Comparison.load(tmp_path / "both")).splitlines()[:3] == [
        "The cell is invented in 2 of 2 runs.",
        "Of 2 runs, the waits differ from the log's in 2.",
        "log, window from 0 s to 50 s: one seed",
    ]
