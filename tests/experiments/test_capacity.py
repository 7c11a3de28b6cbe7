"""The fewest machines or schedulers, against Erlang's formula and cases worked out by hand."""

import math
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import conflict_sched
from conflict_sched import InputError, RunError
from conflict_sched.cli import app
from conflict_sched.experiments.capacity.search import fewest, rungs, search
from conflict_sched.workload import from_pandas

capacity = partial(conflict_sched.capacity, workers=1)
SLOTS = {
    "cluster": {"machines": 16, "cpu": 1.0, "memory": 1.0},
    "schedulers": {"queue": "fcfs", "sizing": "max", "job_time": 0.0, "container_time": 0.0},
}


def jobs(submit, duration, machines=None, **columns):
    table = {"job_id": np.arange(len(submit)), "submit_time": submit, "duration": duration}
    return from_pandas(
        pd.DataFrame(table | {"tasks": 1, "cpu": 1, "memory": 1} | columns), machines
    )


def erlang_wait(servers, load, share=None):
    """In an M/M/c queue, in mean service times: the mean wait, or what a `share` keep within."""
    if servers <= load:
        return math.inf
    busy = load**servers / math.factorial(servers) * servers / (servers - load)
    waits = busy / (busy + sum(load**k / math.factorial(k) for k in range(servers)))
    if share is None:
        return waits / (servers - load)
    return max(math.log(waits / (1 - share)), 0) / (servers - load)


@pytest.mark.parametrize(
    ("load", "figure", "share", "limit"),
    [(10, "p95_start_delay", 0.95, 0.41), (4, "mean_start_delay", None, 0.08)],
)
def test_erlangs_answer_for_an_mmc_queue(load, figure, share, limit):
    def draw(seed):
        random = np.random.default_rng(seed)
        return jobs(random.exponential(1 / load, 10_000).cumsum(), random.exponential(1, 10_000))

    found = capacity(SLOTS, {figure: limit}, seeds=5, least=load + 1, workload=draw)
    exact = next(c for c in range(1, 99) if erlang_wait(c, load, share) <= limit)
    assert found.low <= found.fewest == exact <= found.high
    for servers in (exact - 1, exact):
        _, low, high = found.table.loc[servers].iloc[:3]
        assert low < erlang_wait(servers, load, share) < high


@given(
    st.lists(st.integers(1, 300), min_size=3, max_size=3), st.integers(1, 200), st.integers(1, 9)
)
def test_the_search_finds_where_each_test_is_first_passed(needs, start, least):
    needs, tried = sorted(needs), []

    def judge(counts):
        tried.extend(counts)
        return [[count >= need for need in needs] for count in counts]

    verdicts = search(judge, rungs(max(start, least), 256, 2), least)
    expected = [max(need, least) if need <= 256 else None for need in needs]
    assert [fewest(verdicts, test) for test in range(3)] == expected
    assert len(set(tried)) == len(tried) <= 9 + 3 * 8 and min(tried) >= least


def test_the_interval_is_where_the_ends_of_the_figures_interval_cross_the_limit():
    def noisy(result):
        return 100 - result.summary["machines"] + 10 * (result.scenario["seed"] - 1)

    # The seeds give -10, 0 and 10 around the mean. Student's margin is then 4.303 * 10 / sqrt(3),
    # and two more seeds as far out would add 20 / 3: 31.5 in all.
    found = capacity(SLOTS, {noisy: 50}, seeds=3, workload=jobs([0.0], 1.0))
    assert (found.low, found.fewest, found.high) == (19, 50, 82)
    assert "50 machines (95% interval: 19 to 82)" in repr(found)


def test_a_collapse_on_one_seed_rules_a_count_out():
    def wait(result):
        return 1e6 * (result.summary["machines"] < 9 and result.scenario["seed"] == 0)

    found = capacity(SLOTS, {wait: 60}, seeds=2, workload=jobs([0.0], 1.0))
    assert (found.low, found.fewest, found.high) == (9, 9, 9)


def test_a_cell_cannot_meet_a_target_by_losing_jobs():
    # The gang of 8 fits no smaller cell, and then every job that does finish starts at once.
    tasks = [1] * 9 + [8]
    workload = jobs(np.arange(10.0) * 10, 1.0, tasks=tasks, gang=True)

    def needs(target):
        return capacity(SLOTS, target, seeds=1, workload=workload).fewest

    assert needs({"mean_start_delay": 1}) == needs({"p95_start_delay": 1}) == 8
    assert needs({"p90_start_delay": 1}) == 1
    assert needs({"mean_start_delay": 1, "unfinished_jobs": 1}) == 1


def test_a_percentile_by_group_and_the_mix_of_machines():
    # One machine in four can hold a service job, and three such jobs come at once.
    cell = pd.DataFrame({"machine": range(40), "cpu": [1.0, 1.0, 1.0, 2.0] * 10, "memory": 1.0})
    classes = ["service"] * 3 + ["batch"] * 30
    workload = jobs(np.zeros(33), 100.0, cell, cpu=[2] * 3 + [1] * 30, job_class=classes)
    scenario = {"schedulers": SLOTS["schedulers"], "cluster.share": 0.5}
    found = capacity(scenario, {"p100_start_delay_by_class.service": 0}, seeds=3, workload=workload)
    # A quarter of 11 is the first to round to 3, and so it is on every seed.
    assert (found.low, found.fewest, found.high) == (11, 11, 11)
    assert (found.results["machines"] == found.results["count"]).all()


def test_the_fewest_schedulers():
    # A job comes each second, and a decision takes 4.5.
    scenario = {"cluster": SLOTS["cluster"], "schedulers": {"shared_queue": True, "job_time": 4.5}}
    workload = jobs(np.arange(60.0), 0.1)
    assert (
        capacity(scenario, {"p95_wait": 0}, of="schedulers", seeds=1, workload=workload).fewest == 5
    )
    monolithic = {"cluster": SLOTS["cluster"], "commit.architecture": "monolithic"}
    with pytest.raises(InputError, match="stays 1 whatever"):
        capacity(monolithic, {"p95_response_time": 0}, of="schedulers", workload=workload)


def test_a_count_that_fails_loses_no_other():
    def picky(job, view):
        assert len(view.machines) != 8
        return 1

    found = capacity(
        SLOTS,
        {"p100_start_delay": 0},
        seeds=2,
        overrides={"schedulers.sizing": picky},
        workload=jobs(np.zeros(11), 1.0),
    )
    assert found.fewest == 11 and set(found.failed["count"]) == {8}
    assert "2 runs failed" in repr(found)


def test_a_target_that_no_cell_meets_says_why():
    workload = jobs([0.0, 1.0], 1.0, cpu=[1, 2])
    found = capacity(SLOTS, {"mean_start_delay": 1}, seeds=1, most=40, workload=workload)
    assert found.fewest is found.low is found.high is None
    assert list(found.table.index) == [16, 32, 40]
    assert "up to 40" in repr(found) and "jobs do not finish: 1.00 or more" in repr(found)


def test_an_invented_cell_is_announced_once(recwarn):
    capacity({"cluster.machines": 8}, {"p95_start_delay": 1}, seeds=2, workload=jobs([0.0], 1.0))
    assert sum("invented" in str(one.message) for one in recwarn) == 1


@pytest.mark.parametrize(
    ("target", "options", "words"),
    [
        ({}, {}, "A target gives"),
        ({"p95_start_delay": "60s"}, {}, "should be a number"),
        ({"p95_start_delay": math.nan}, {}, "should be a number"),
        ({"mean_start_dlay": 1}, {}, "Did you mean 'mean_start_delay'"),
        ({lambda _: 1: 1, lambda _: 2: 2}, {}, "Two of the target's figures"),
        ({"p95_wait": 1}, {}, "p95_start_delay"),
        ({"p95_wait": 1}, {"of": "machine"}, "Did you mean 'machines'"),
        ({"conflicts": 1}, {"least": 5, "most": 4}, "most should be"),
        ({"conflicts": 1}, {"seeds": 1001}, "number of seeds"),
    ],
)
def test_bad_input(target, options, words):
    with pytest.raises(InputError, match=words):
        capacity(SLOTS, target, workload=jobs([0.0], 1.0), **options)


def test_the_command(tmp_path):
    words = ["capacity", "--seeds=2", "--workers=1", "--set=workload.jobs=30", "--most=300"]
    files = [f"--export={tmp_path / name}" for name in ("c.tex", "c.png")]
    met = CliRunner().invoke(app, [*words, "--target=p90_start_delay<=60", *files])
    assert met.exit_code == 0 and "Fewest that meet it" in met.output
    assert "p90 start delay of all (s)" in (tmp_path / "c.tex").read_text()
    assert (tmp_path / "c.png").read_bytes().startswith(b"\x89PNG")
    missed = CliRunner().invoke(app, [*words, "--target=p90_response_time=0"])
    assert isinstance(missed.exception, RunError)
    assert "is none" in str(CliRunner().invoke(app, [*words, "--target=span>=1"]).exception)
