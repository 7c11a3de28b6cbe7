"""The learning environments, against their libraries' own tests and against ordinary runs."""

from collections import Counter

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, RunError
from tests.in_process import SMALL, crowded

pettingzoo = pytest.importorskip("pettingzoo.test")
checker = pytest.importorskip("gymnasium.utils.env_checker")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make(change=None, **options):
    return conflict_sched.environment(SMALL, change, workload=crowded(), **options)


def play(env, act, seed=0):
    """Returns each agent's rewards, summed."""
    totals = Counter()
    env.reset(seed)
    for agent in env.agent_iter():
        observation, reward, ended, _, _ = env.last()
        totals[agent] += reward
        env.step(None if ended else act(observation))
    return totals


def assert_same_tables(result, expected):
    for name, table in expected.tables.items():
        pd.testing.assert_frame_equal(result.tables[name], table, check_exact=True)


@pytest.mark.parametrize("options", [{}, {"agents": ["s2"], "sizes": [1, 4]}])
def test_pettingzoos_own_tests(options):
    pettingzoo.api_test(make(**options), num_cycles=1000)
    pettingzoo.seed_test(lambda: make(**options))


def test_gymnasiums_own_test():
    checker.check_env(make(agents="s0").gymnasium())


@pytest.mark.parametrize(
    "change",
    [
        {},
        {"workload.warmup": 20.0, "failures.rate": 500.0},
        *({"commit.architecture": name} for name in ("monolithic", "offers", "apollo")),
    ],
)
def test_a_fixed_rule_gives_the_tables_of_a_run_and_rewards_add_up(change):
    env = make(change)
    totals = play(env, lambda _: 3, seed=5)
    keys = change | {"schedulers.sizing": "cap:3", "seed": 5}
    expected = conflict_sched.run(SMALL, keys, workload=crowded())
    assert_same_tables(env.result(), expected)
    response = expected.jobs.query("measured").groupby("scheduler")["response_time"].sum()
    assert totals == pytest.approx((-response).to_dict())


def test_a_trained_agent_is_an_ordinary_policy_beside_others():
    def act(observation):
        return int(1000 * observation.sum()) % 3

    env = make({"schedulers.sizing": "nash"}, agents=["s1"], sizes=[1, 3, 9], least_tasks=4)
    play(env, act)
    keys = {"schedulers.sizing": "nash", "schedulers.each.s1.sizing": env.policy(act)}
    assert_same_tables(env.result(), conflict_sched.run(SMALL, keys, workload=crowded()))


def test_an_agent_may_read_all_that_a_policy_can():
    env = make()
    play(env, lambda _: max(min(env.job.tasks, -(-env.view.slots.sum() // 4)), 1))
    expected = conflict_sched.run(SMALL, {"schedulers.sizing": "free:0.25"}, workload=crowded())
    assert_same_tables(env.result(), expected)


@pytest.mark.parametrize("action", [2, -1, 0.5, None])
def test_a_bad_action_names_the_agent_and_the_job(action):
    env = make(sizes=[1, 2])
    env.reset()
    with pytest.raises(RunError, match=rf"agent {env.agent_selection} failed on job \d"):
        env.step(action)
    env.step(1)


def test_bad_arguments():
    with pytest.raises(InputError, match="no scheduler 's9'"):
        make(agents=["s9"])
    with pytest.raises(InputError, match="one agent"):
        make().gymnasium()
