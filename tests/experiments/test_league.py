"""The league: its tuning against known optima, and its figures against plain runs."""

import math

import numpy as np
import pandas as pd
import pytest
import tomli_w
from scipy import stats
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError
from conflict_sched.cli import app
from conflict_sched.experiments.batch import runner
from conflict_sched.experiments.league.drawn import DrawnCell, draw_cell
from conflict_sched.experiments.league.generated import equal_slots, short_tasks
from conflict_sched.experiments.league.league import League
from conflict_sched.experiments.league.scenarios import choose
from conflict_sched.experiments.league.tuning import Heats, best_rules
from conflict_sched.scenario.loading import load_scenario

SMALL = {"workload": {"jobs": 60, "machines": 30}, "schedulers": {"count": 2}}


def play(policy, scenario=SMALL, **options):
    return conflict_sched.league(policy, {"small": scenario}, seeds=2, workers=1, **options)


def one_job(folder, **columns):
    """400 tasks of 4 s, and 1 s to decide on each container: 40 containers take 80 s."""
    job = {"job_id": 0, "submit_time": 0, "tasks": 400, "duration": 4, "cpu": 1, "memory": 1}
    pd.DataFrame([job | columns]).to_csv(folder / "jobs.csv", index=False)
    return {
        "workload": {"format": "jobs", "path": str(folder / "jobs.csv")},
        "schedulers": {"job_time": 0, "container_time": 1},
    }


@pytest.mark.parametrize(("name", "best"), [("cap", 300), ("root", 0.05), ("free", 0.008)])
def test_tuning_comes_within_a_step_of_the_optimum_even_beyond_the_grid(name, best):
    def cost(rule):
        kind, _, value = rule.partition(":")
        return abs(math.log(float(value) / best)) if kind == name else math.inf

    assert cost(best_rules(lambda rules: list(map(cost, rules)))[0]) < math.log(1.1)


def test_the_best_rule_reaches_a_known_optimum(tmp_path):
    table = play(["max", "min"], one_job(tmp_path)).table
    assert table["rule_score"].tolist() == [80, 80]
    assert table["ratio"].tolist() == pytest.approx([404 / 80, 1601 / 80])


def test_overrides_reach_the_policy_and_the_rules(tmp_path):
    (row,) = play("min", one_job(tmp_path), overrides={"schedulers.job_time": 7}).table.itertuples()
    assert (row.score, row.rule_score) == (1608, 87)


def test_deadlines_in_a_file_are_scored_by_misses(tmp_path):
    scenario = one_job(tmp_path, deadline=100)
    jobs = pd.read_csv(tmp_path / "jobs.csv")
    later = (jobs.assign(job_id=n, submit_time=n * 1e4, deadline=n * 1e4 + 100) for n in range(3))
    pd.concat(later).to_csv(tmp_path / "jobs.csv", index=False)
    (row,) = play("max", scenario).table.itertuples()
    assert (row.metric, row.score, row.rule_score, row.ratio) == ("missed_deadlines", 3, 0, 3)


@pytest.mark.parametrize("deadline", [100, 10_000])
def test_where_misses_tell_nobody_apart_the_score_is_response_time(tmp_path, deadline):
    done = play(["max", "min"], one_job(tmp_path, deadline=deadline))
    assert done.table["ratio"].tolist() == pytest.approx([404 / 80, 1601 / 80])
    assert set(done.table["metric"]) == {"mean_response_time"}
    assert "response (s)" in repr(done)


def test_each_family_has_a_finalist():
    leaders = ["free:0.25", "patient:0.5", "root:4"]

    def cost(rule):
        return rule.partition(":")[0] != "cap", rule not in leaders, rule

    finalists = best_rules(lambda rules: list(map(cost, rules)))
    assert [rule.partition(":")[0] for rule in finalists[:3]] == ["cap"] * 3
    assert sorted(finalists[3:]) == leaders


def test_a_rule_that_is_far_behind_gets_one_seed_and_one_that_drops_jobs_sets_no_pace():
    scores, asked = {"a": (0, 100), "b": (0, 149), "c": (0, 151), "cheat": (5, 20)}, set()

    def ranks(rules, seeds):
        asked.update((rule, seed) for rule in rules for seed in seeds)
        return [scores[rule] for rule in rules]

    heats = Heats(ranks, [5, 6])
    assert heats(["cheat", "a"]) + heats(["b", "c"]) == [
        (5, 20),
        (0, 100),
        (0, 149),
        (math.inf, 151),
    ]
    assert {rule for rule, seed in asked if seed == 6} == {"a", "b", "cheat"}


def test_drawn_cells_are_the_default_and_the_named_ones_a_group():
    assert list(choose(None, [])) == [f"drawn-{number}" for number in range(36)]
    assert list(choose(["drawn-40-41", "drawn-41"], [])) == ["drawn-40", "drawn-41"]
    assert {"short-tasks", "synthetic-brief"} <= choose("all", []).keys()


def test_a_drawn_cell_is_scored_on_new_jobs_for_each_seed(monkeypatch):
    monkeypatch.setattr(DrawnCell.workload, "__defaults__", (25,))
    done, cell = conflict_sched.league("min", "drawn-1", seeds=2, workers=1), draw_cell(1)
    runs = (
        conflict_sched.run(cell.scenario, {"schedulers.sizing": "min", "seed": s}, workload=jobs)
        for s, jobs in enumerate(map(cell.workload, (0, 1)))
    )
    mean = np.mean([run.summary["mean_response_time"] for run in runs])
    assert done.table["score"].tolist() == pytest.approx([mean])
    assert "pull, daily" in repr(done)


def test_standings_have_students_interval_over_the_scenarios():
    ratios = [0.5, 0.9, 1.0, 1.6]
    done = League(pd.DataFrame({"policy": "p", "scenario": list("abcd"), "ratio": ratios}), (0,))
    low, high = np.exp(stats.ttest_1samp(np.log(ratios), 0).confidence_interval())
    assert done.standings.loc["p"].tolist() == pytest.approx([stats.gmean(ratios), 1.6, low, high])
    assert f"{low:.3f} to {high:.3f} over 4 scenarios" in done._caption()


def test_scores_are_those_of_plain_runs():
    def half(job, view):
        return job.tasks / 2

    done = play([half, "min"])
    row = done.table.iloc[0]
    for sizing, score in ((half, row["score"]), (row["rule"], row["rule_score"])):
        runs = [conflict_sched.run(SMALL, {"schedulers.sizing": sizing, "seed": s}) for s in (0, 1)]
        assert score == pytest.approx(np.mean([run.summary["mean_response_time"] for run in runs]))
    assert row["low"] <= row["ratio"] <= row["high"]
    assert done.standings.loc["half"].tolist()[:2] == pytest.approx([row["ratio"]] * 2)
    marks = done.plot().axes[0].lines[:2]
    assert [line.get_xdata()[0] for line in marks] == done.table["ratio"].tolist()


def test_an_interval_that_reaches_below_zero_runs_off_the_figure():
    row = {"scenario": "a", "policy": "p", "rule": "max", "ratio": 6, "low": -3, "high": 15}
    (axes,) = League(pd.DataFrame([row]), (0, 1, 2)).plot().axes
    (((start, _), (end, _)),) = axes.collections[0].get_segments()
    left, right = axes.get_xlim()
    assert start < left < 1
    assert end == 15 < right


def test_abandoning_jobs_does_not_win(tmp_path):
    scenario = one_job(tmp_path, duration=10_000) | {"jobs": {"retry": "omega"}}
    done = play("max", scenario | {"cluster": {"machines": 5}, "schedulers": {}})
    assert done.table["ratio"].tolist() == [math.inf]
    assert "more jobs unfinished" in repr(done)
    assert done.plot().axes[0].texts


def test_the_command_saves_a_table_and_a_plot_and_resumes(tmp_path, monkeypatch):
    (tmp_path / "=mine.toml").write_text(tomli_w.dumps(one_job(tmp_path)))
    out = tmp_path / "out"
    arguments = f"league {tmp_path}/=mine.toml --policy max --seeds 1 --workers 1 --out {out}"
    first = CliRunner().invoke(app, arguments.split(), catch_exceptions=False)
    assert "max: geometric mean 5.050" in first.stdout
    assert pd.read_csv(out / "league.csv")["scenario"].tolist() == ["'=mine"]  # not a formula
    assert (out / "league.png").read_bytes().startswith(b"\x89PNG")
    monkeypatch.setattr(runner, "attempt", None)
    assert CliRunner().invoke(app, arguments.split()).stdout == first.stdout


def test_a_trace_adds_cells_sized_to_its_load(tmp_path):
    (tmp_path / "a.tr").write_text("0 1 1800 1800\n10 1 1800 1800\n")
    fixtures = choose(None, [tmp_path / "a.tr"])
    machines = {n: load_scenario(f.scenario).cluster.machines for n, f in fixtures.items()}
    assert (machines["tr-busy"], machines["tr-overload"]) == (100, 60)
    assert "drawn-35" in fixtures
    assert not any(name.startswith("google") for name in choose("all", []))


@pytest.mark.parametrize("generate", [short_tasks, equal_slots])
def test_generated_workloads_offer_the_load_asked_for(generate):
    assert generate(3000, 500, seed=1).offered_load()["cpu"] == pytest.approx(500, rel=0.06)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"policy": "nsh"}, "Did you mean 'nash'"),
        ({"scenarios": ["short-task"]}, "Did you mean 'short-tasks'"),
        ({"scenarios": ["absent.toml"]}, "absent.toml"),
        ({"scenarios": "drawn-9-3"}, "from 1 to 1,000 cells"),
        ({"scenarios": "drawn-0-999999999"}, "from 1 to 1,000 cells"),
        ({"scenarios": {}}, "at least one scenario"),
        ({"traces": "absent.tr"}, "absent.tr does not exist"),
        ({"seeds": 0}, "seeds should be"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(InputError, match=message):
        conflict_sched.league(**arguments)
