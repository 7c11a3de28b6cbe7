"""The empirical game on the simulator: its command, its folder and its export."""

import itertools
import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import typer
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError, game
from conflict_sched.cli.game import game as command
from conflict_sched.experiments.game.game import STRATEGIES, empirical_game
from conflict_sched.experiments.game.result import EmpiricalGame
from conflict_sched.game.empirical.intervals import skewed_interval
from conflict_sched.workload import from_pandas

SMALL = {"workload.jobs": 60, "schedulers.count": 3, "schedulers.container_time": 0.5}
QUICK = {"seeds": 2, "fresh_seeds": 3, "extra_runs": 0, "workers": 1}


def jobs(schedulers):
    """A job each, of four tasks of 100 s, the second a little later. Their cell holds four."""
    table = pd.DataFrame({"job_id": [0, 1], "submit_time": [0.0, 1.0], "scheduler": schedulers})
    return from_pandas(table.assign(tasks=4, duration=100.0, cpu=1.0, memory=1.0))


def duel(schedulers=("x", "y"), strategies=("max", "cap:2"), **options):
    scenario = {
        "cluster": {"machines": 4, "cpu": 1.0, "memory": 1.0},
        "schedulers": {"job_time": 0.0, "container_time": 0.0},
    }
    return empirical_game(scenario, strategies, workload=jobs(schedulers), **QUICK, **options)


def read_nfg(path, shape):
    return np.array(path.read_text().split("\n\n")[1].split(), float).reshape(shape, order="F")


@pytest.fixture(scope="module")
def small():
    return empirical_game(None, ["max", "cap:4", "min"], overrides=SMALL, find_toll=True, **QUICK)


def test_a_game_that_can_be_worked_out_by_hand():
    result = duel()
    costs = dict(zip(result.profiles["sizing"], result.profiles["costs"], strict=True))
    assert costs["cap:2", "cap:2"] == (200, 200)
    # The second finds the cell full, and is woken 99 s later, when the first ends.
    assert costs["max", "max"] == (100, 99 + 100)
    assert costs["max", "cap:2"] == (100, 99 + 200)
    assert result.equilibrium.strategies == {"x": {"max": 1}, "y": {"max": 1}}
    assert [each.gain.mean for each in result.equilibrium.deviations] == [-100, -100]
    assert result.equilibrium.regret_bound == 0
    assert result.equilibrium.price_of_anarchy.mean == 1


def test_runs_that_are_all_alike_have_an_interval_of_no_width():
    assert np.mean([0.1] * 3) != 0.1
    assert skewed_interval([0.1] * 3) == pytest.approx((0.1, 0.1, 0.1), abs=1e-15)


def test_a_name_with_dots_plays_like_any_other():
    each = {"schedulers.each": {"a.b": {"job_time": 5.0}}}
    dotted = duel(("a.b", "c.d.e"), overrides=each)
    plain = duel(overrides={"schedulers.each.x.job_time": 5.0})
    assert list(dotted.equilibrium.strategies) == ["a.b", "c.d.e"]
    assert list(dotted.profiles["costs"]) == list(plain.profiles["costs"])
    assert list(dotted.profiles["costs"]) != list(duel().profiles["costs"])


def test_the_scenarios_toll_is_part_of_each_cost_but_not_of_the_total():
    result = duel(overrides={"schedulers.toll": 60.0})
    assert result.equilibrium.strategies == {"x": {"cap:2": 1}, "y": {"cap:2": 1}}
    assert result.equilibrium.deviations[0].gain.mean == (200 + 2 * 60) - (100 + 4 * 60)
    assert result.equilibrium.price_of_anarchy.mean == pytest.approx(200 / 149.5)


def test_any_run_can_be_repeated_from_the_table(small):
    mixed = small.runs.groupby("run").filter(lambda run: run["sizing"].nunique() == 3)
    rows = mixed[mixed["run"] == mixed["run"].iloc[-1]]
    own = {f"schedulers.each.{row.scheduler}.sizing": row.sizing for row in rows.itertuples()}
    summary = conflict_sched.run(small.scenario, own | {"seed": rows["seed"].iloc[0]}).summary
    again = [summary["schedulers"][name]["mean_response_time"] for name in rows["scheduler"]]
    assert again == rows["mean_response_time"].tolist()
    assert set(small.runs["seed"]) == set(range(5))


def test_a_scheduler_with_its_own_settings_is_a_player_apart():
    overrides = SMALL | {"schedulers.each.s1.job_time": 5.0, "schedulers.each.s2.sizing": "min"}
    result = empirical_game(None, ["max", "cap:4"], overrides=overrides, **QUICK)
    assert len(result.profiles) == 3 * 2
    assert "s0 s2: 1 x max, 1 x cap:4; s1: max" in result.profiles.index
    assert set(result.runs["sizing"]) == {"max", "cap:4"}


def test_the_export_is_the_game_that_was_searched(small, tmp_path):
    rules = small.write_nfg(tmp_path / "g.nfg")
    payoffs = read_nfg(tmp_path / "g.nfg", (3, 3, 3, 3))
    costs = dict(zip(small.profiles["sizing"], small.profiles["costs"], strict=True))
    for profile in itertools.product(range(3), repeat=3):
        known = tuple(rules[a] for a in sorted(profile))
        expected = [-costs[known][known.index(rules[a])] for a in profile]
        assert payoffs[:, *profile].tolist() == expected
    stable = {tuple(rules[a] for a in sorted(row)) for row in game.solve(payoffs).pure_equilibria}
    assert stable == set(small.profiles.query("regret == 0")["sizing"])


def test_a_partial_table_exports_its_whole_part(tmp_path):
    rules = ["max", "cap:16", "cap:4", "min"]
    result = empirical_game(None, rules, overrides=SMALL, max_profiles=12, **QUICK)
    exported = result.write_nfg(tmp_path / "g.nfg")
    assert 2 <= len(exported) < 4
    assert f"for {len(exported)} of 4 sizing rules" in (tmp_path / "g.nfg").read_text()
    result = empirical_game(None, rules, overrides=SMALL, max_profiles=7, **QUICK)
    with pytest.raises(InputError, match="max_profiles"):
        result.write_nfg(tmp_path / "g.nfg")
    result.save(tmp_path / "out")
    assert not (tmp_path / "out" / "game.nfg").exists()


def test_a_saved_game_loads_as_it_was(small, tmp_path):
    small.save(tmp_path / "g")
    loaded = EmpiricalGame.load(tmp_path / "g")
    for name in ("equilibrium", "optimum", "tolled", "scenario"):
        assert getattr(loaded, name) == getattr(small, name)
    for name in ("runs", "profiles", "tolls"):
        pd.testing.assert_frame_equal(getattr(loaded, name), getattr(small, name))
    assert repr(loaded) == repr(small)
    marker = tmp_path / "g" / "game.json"
    about = json.loads(marker.read_text())
    for text, words in [
        (json.dumps(about | {"format_version": 2}), "format version 2"),
        (json.dumps(about | {"optimum": None}), "whole saved game"),
        ("{", "whole saved game"),
    ]:
        marker.write_text(text)
        with pytest.raises(InputError, match=words):
            EmpiricalGame.load(tmp_path / "g")


def test_own_policies_play_and_names_stay_text():
    result = duel(["<b>x", "$y^^$"], {"<i>all": "max", "$two": lambda job, view: 2})
    assert result.profiles["costs"].tolist() == duel().profiles["costs"].tolist()
    page = result._repr_html_()
    assert "&lt;b&gt;x" in page and "<b>" not in page and "<i>" not in page
    assert result.plot()._repr_png_().startswith(b"\x89PNG")


def test_the_command(tmp_path):
    app = typer.Typer()
    app.command()(command)
    words = "--strategies max,cap:4 --seeds 1 --fresh-seeds 2 --workers 1 --out".split()  # noqa: SIM905
    words += [str(tmp_path / "g"), *(f"--set={key}={value}" for key, value in SMALL.items())]
    output = CliRunner().invoke(app, words, catch_exceptions=False).output
    assert repr(EmpiricalGame.load(tmp_path / "g")) in output
    assert "game.json, game.nfg, game.png, runs.parquet, scenario.toml" in output
    assert "--overwrite" in str(CliRunner().invoke(app, words).exception)
    assert ", ".join(STRATEGIES) in typer.main.get_command(app).params[1].help


@pytest.mark.parametrize(
    "strategies, overrides, words",
    [
        (["max"], {}, "2 to 100 strategies"),
        ("max,min", {}, "a list"),
        (["max", "nsah"], {}, "Did you mean 'nash'"),
        (["cap:8", "CAP:8.0"], {}, "cap:8 is listed twice"),
        (["max", "min"], {"commit.architecture": "monolithic"}, "one scheduler"),
        (["max", "min"], {"schedulers.each.s0.toll": 1.0}, "one toll"),
        (["max", "min"], {"workload.jobs": 2}, "more jobs or fewer schedulers"),
    ],
)
def test_games_that_cannot_be_played(strategies, overrides, words):
    with pytest.raises(InputError, match=words):
        empirical_game(None, strategies, overrides=SMALL | overrides, **QUICK)


def test_the_engine_does_not_pay_for_the_solvers():
    code = (
        "import sys, conflict_sched.game; "
        "assert not {'nashpy', 'scipy', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_users_parameter_is_searched_and_a_profile_that_it_beats_has_no_price_of_anarchy():
    def capped(job, view, most=1.0):
        return most

    scenario = {"workload.jobs": 120, "schedulers.count": 2, "commit.price": "congestion"}
    result = conflict_sched.empirical_game(
        scenario, {"mine": capped}, search="mine@most=1..4096", seeds=2, fresh_seeds=30, workers=1
    )
    (deviation,) = result.equilibrium.deviations
    assert float(deviation.sizing.removeprefix("mine@most=")) > 30 and deviation.gain.mean > 0
    assert "No equilibrium is established" in repr(result) and "none" in repr(result)


@pytest.mark.parametrize(
    ("search", "message"),
    [
        ("caps", "not a family"),
        ("cap=9..1", "below HIGH"),
        ("nash@rate=1..2", "no parameter of nash"),
        ("free=0.5..2", "at most 1"),
    ],
)
def test_a_bad_family_is_refused(search, message):
    with pytest.raises(conflict_sched.InputError, match=message):
        conflict_sched.empirical_game({"workload.jobs": 50}, ["max"], search=search)


def test_rules_that_decide_alike_make_no_equilibrium(tmp_path):
    duel(strategies=["max", "cap:4", "cap:100"], out=tmp_path / "g")
    result = EmpiricalGame.load(tmp_path / "g")
    assert all(each.changed_nothing for each in result.equilibrium.deviations)
    assert result.equilibrium.regret_bound == 0 and not result.equilibrium.established
    assert "No equilibrium is established: no switch tried changed any decision" in repr(result)


def test_a_switch_that_changes_nothing_is_named_among_those_that_do():
    result = duel(strategies=["max", "cap:100", "cap:2"])
    found = {(each.sizing, each.changed_nothing) for each in result.equilibrium.deviations}
    assert found == {("cap:100", True), ("cap:2", False)}
    assert result.equilibrium.established
    assert "But 2 of the 4 changed no decision" in repr(result)


def test_a_search_reports_the_best_switch_that_changes_something():
    # Caps from 4 up decide as max does, and all lower ones double a job's time at least.
    equilibrium = duel(strategies=["max"], search="cap=1..64").equilibrium
    assert {each.sizing for each in equilibrium.deviations} <= {"cap:2", "cap:3"}
    assert equilibrium.deviations[0].gain.mean == -100 and equilibrium.established
