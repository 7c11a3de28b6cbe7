"""The league of placements against plain runs and known optima, and the drawn cells."""

import math

import numpy as np
import pandas as pd
import pytest
import tomli_w
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError
from conflict_sched.cli import app
from conflict_sched.experiments.batch import runner
from conflict_sched.experiments.league.drawn import ARRIVALS, MODES, draw_cell
from conflict_sched.experiments.league.generated import mixed_sizes
from conflict_sched.experiments.league.placements import best_placements, entrants, opponent_keys
from conflict_sched.experiments.league.scenarios import choose
from conflict_sched.scenario.combinations import is_supported
from conflict_sched.scenario.loading import load_scenario

GAME = {"schedulers.placement_game": True}


@pytest.fixture
def crowded(tmp_path):
    """Four schedulers that decide at once, on jobs that together nearly fill the cell."""
    jobs = {"job_id": range(24), "submit_time": np.arange(24) // 4 * 3.0, "tasks": 9}
    path = tmp_path / "jobs.csv"
    pd.DataFrame(jobs | {"duration": 2, "cpu": 2, "memory": 1}).to_csv(path, index=False)
    return {
        "workload": {"format": "jobs", "path": str(path)},
        "cluster": {"machines": 20, "cpu": 4.0, "memory": 16.0},
        "schedulers": {"count": 4},
    }


@pytest.mark.parametrize(("name", "best"), [("lrp", 3), ("dics", 50), ("kubernetes:most", 1400)])
def test_tuning_finds_the_placement_and_its_top(name, best):
    def cost(opponent):
        placement, top = opponent_keys(opponent).values()
        return abs(math.log(top / best)) + 10 * (placement != name)

    assert cost(best_placements(lambda all: list(map(cost, all)))[0]) < math.log(1.1)


def test_keys_reach_the_entrant_alone_and_the_sizing_reaches_all(crowded):
    def lowest(job, containers, view):
        return np.flatnonzero(view.slots)[:containers]

    def plain(keys):
        keys = keys | {"schedulers.sizing": "max"}
        runs = [conflict_sched.run(crowded, keys | {"seed": seed}) for seed in (0, 1)]
        return np.mean([run.summary["mean_response_time"] for run in runs])

    keys = GAME | {"schedulers.placement": "best-fit", "commit.candidates": 2}
    entered = ["best-fit", lowest, keys]
    table = conflict_sched.league(
        "max", {"a": crowded}, placement=entered, seeds=2, workers=1
    ).table
    labels = ["best-fit", "lowest", "placement_game=True best-fit candidates=2"]
    assert table["policy"].tolist() == labels
    alone = [{"schedulers.placement": "best-fit"}, {"schedulers.placement": lowest}, keys]
    assert table["score"].tolist() == pytest.approx(list(map(plain, alone)))
    rule = opponent_keys(table["rule"][0])
    assert table["rule_score"].tolist() == pytest.approx([plain(rule)] * 3)
    assert plain(rule) != plain(rule | GAME)
    assert table["ratio"][0] > 1


def test_the_command_enters_placements_and_resumes(crowded, tmp_path, monkeypatch):
    (tmp_path / "mine.toml").write_text(tomli_w.dumps(crowded))
    command = f"league {tmp_path}/mine.toml --seeds 1 --workers 1 --out {tmp_path}/out"
    command += " --with schedulers.placement_game=true"

    def scores(more):
        CliRunner().invoke(app, f"{command} {more}".split(), catch_exceptions=False)
        return pd.read_csv(tmp_path / "out/league.csv", index_col="policy")["score"]

    named = scores("--placement random,lrp")
    assert list(named.index) == ["random placement_game=True", "lrp placement_game=True"]
    monkeypatch.setattr(runner, "attempt", None)
    assert scores("").to_dict() == {"placement_game=True": named.iloc[0]}


def test_a_dict_is_one_entrant_if_it_has_scenario_keys():
    assert entrants({"schedulers": {"placement_game": True}}) == {"placement_game=True": GAME}
    named = entrants({"v1.2": GAME, "old": "lrp"})
    assert named == {"v1.2": GAME, "old": {"schedulers.placement": "lrp"}}


def test_each_league_has_its_own_scenarios_and_may_name_any():
    placing = choose(None, [], for_placements=True)
    assert placing
    assert not placing.keys() & choose("all", []).keys()
    more = choose(["all", "short-tasks", "drawn-7", "drawn-7"], [], for_placements=True)
    assert list(more) == [*placing, "short-tasks", "drawn-7"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"placement": "best-ft"}, "Did you mean 'best-fit'"),
        ({"placement": {"schedulers.placment_game": True}}, "Did you mean 'placement_game'"),
        ({"placement": {"cluster.machines": 9000}}, "cannot bring its own cluster.machines"),
        ({"placement": {"schedulers": {"sizing": "max"}}}, "its own schedulers.sizing"),
        *(
            ({"placement": {key: 2}}, f"cannot bring its own {key}")
            for key in (
                *("schedulers.count", "schedulers.job_time", "schedulers.each.s0.container_time"),
                *("commit.lag", "cluster.resources.gpu", "ranking.mismatch_slowdown"),
            )
        ),
        ({"placement": {"seed": 3}}, "cannot set seed"),
        ({"placement": []}, "at least one placement"),
        ({"placement": ["lrp", "lrp"]}, "same name"),
        ({"placement": "lrp", "policy": ["max", "min"]}, "one sizing for all"),
    ],
)
def test_bad_input_is_refused_before_any_run(arguments, message, monkeypatch):
    monkeypatch.setattr(runner, "attempt", None)
    with pytest.raises(InputError, match=message):
        conflict_sched.league(**arguments)


def test_drawn_cells_cover_every_pair_and_offer_their_load():
    cells = list(map(draw_cell, range(100, 136)))
    assert len({(cell.mode, cell.arrivals) for cell in cells}) == len(MODES) * len(ARRIVALS)
    for cell in cells:
        assert is_supported(load_scenario(cell.scenario))
        cpus = cell.scenario["cluster.machines"] * cell.scenario["cluster.cpu"]
        cpus *= 1 - cell.scenario["cluster.background"]
        assert cell.workload(0).offered_load()["cpu"] == pytest.approx(cell.load * cpus, rel=0.05)
    assert mixed_sizes(1000, 320, seed=1).offered_load()["cpu"] == pytest.approx(320, rel=0.05)


def test_a_drawn_workload_follows_its_seed_and_its_kind_of_arrivals():
    ramp = draw_cell(ARRIVALS.index("ramp"))
    assert ramp.workload(1).digest() == ramp.workload(1).digest() != ramp.workload(2).digest()
    times = ramp.workload(1, jobs=20_000).jobs["submit_time"]
    # A rate of 1 + 4t brings 1 of its total of 3 in the first half.
    assert (times < times.max() / 2).mean() == pytest.approx(1 / 3, abs=0.015)
