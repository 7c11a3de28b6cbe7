"""The learning environments, against their libraries' own tests and against ordinary runs."""

import copy
import gc
import os
import sys
from collections import Counter

import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, RunError
from tests.in_process import SMALL, crowded
from tests.simulation.cells import PLAIN, job, workload
from tests.simulation.drawn import draw_scenario

pettingzoo = pytest.importorskip("pettingzoo.test")
checker = pytest.importorskip("gymnasium.utils.env_checker")
vector = pytest.importorskip("gymnasium.vector")
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def make(change=None, **options):
    return conflict_sched.environment(SMALL, change, workload=crowded(), **options)


def play(env, act, seed=0):
    env.reset(seed)
    return play_on(env, act)


def play_on(env, act, turns=2**62):
    """Returns each agent's rewards, summed."""
    totals = Counter()
    for agent in env.agent_iter(turns):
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


def test_a_closed_environment_and_its_copy_refuse_to_step():
    env = make()
    env.reset()
    env.close()
    for one in (env, env.copy(), make()):
        with pytest.raises(RunError, match="Call reset first"):
            one.step(1)


def test_bad_arguments():
    with pytest.raises(InputError, match="no scheduler 's9'"):
        make(agents=["s9"])
    with pytest.raises(InputError, match="one agent"):
        make().gymnasium()


def test_a_run_in_which_no_agent_has_a_turn_still_pays_every_agent():
    gangs = [job(0, [100, 100], gang=True), job(0, [30, 30], scheduler="b", gang=True)]
    env = conflict_sched.environment(PLAIN, workload=workload(gangs, [4]))
    assert play(env, lambda _: pytest.fail("A gang has no size to choose.")) == {
        "a": -101,
        "b": -31,
    }


def test_an_abandoned_job_is_charged_until_it_gives_back_its_last_container():
    class Listening:
        def size(self, job, view):
            return job.tasks

        def observe(self, outcome):
            self.last = outcome

    # The wide job never gets its fifth container, and is given up while the other four still run.
    keys = PLAIN | {"jobs.retry": "omega", "commit.price": "congestion"}
    jobs = workload([job(0, [1]), job(1000, [5000] * 5)], [4])
    expected = conflict_sched.run(keys, {"schedulers.sizing": Listening}, workload=jobs)
    heard, (first, wide) = expected.policies["a"]["sizing"].last, expected.jobs.itertuples()
    assert (heard.status, heard.charge) == ("abandoned", wide.charge)
    assert heard.time < expected.containers["end_time"].max()
    totals = play(conflict_sched.environment(keys, workload=jobs), lambda _: 5)
    seconds = first.response_time + heard.time - 1000
    assert totals["a"] == pytest.approx(-(seconds + first.charge + wide.charge))


@pytest.mark.parametrize("seed", range(int(os.environ.get("DRAWN_CASES", "60"))))
def test_rewards_add_up_in_a_drawn_scenario_and_in_a_copy_of_it(seed):
    case = draw_scenario(f"environment {seed}")
    jobs = workload(case.jobs, case.machines, case.events)
    env = conflict_sched.environment(case.settings, workload=jobs)
    env.reset()
    before = play_on(env, by_observation, turns=seed % 4)
    for one in (env.copy(), env):
        totals = Counter(before)
        totals.update(play_on(one, by_observation))
        table = one.result().jobs
        # No table says when an unfinished job ended.
        seconds = table["response_time"].fillna(
            one._episode.run.progress.ended - table["submit_time"]
        )
        if jobs.graph is not None:  # each stage bears an equal share of its workflow's time
            stages = table.assign(end=one._episode.run.progress.ended).groupby(jobs.graph.workflow)
            whole = stages["end"].transform("max") - stages["submit_time"].transform("min")
            seconds = whole / stages["end"].transform("size")
        costs = (seconds + table.get("charge", 0)).where(table["measured"], 0)
        expected = {name: -costs[table["scheduler"] == name].sum() for name in env.possible_agents}
        assert totals == pytest.approx(expected, abs=1e-6)


def by_observation(observation):
    return int(1000 * observation.sum()) % 5


def test_a_copy_steps_by_itself():
    env = make(agents=["s0", "s2"])
    totals = play(env, by_observation)
    expected = env.result()
    env.reset(0)
    before = play_on(env, by_observation, turns=20)
    twin = copy.deepcopy(env)
    assert (twin.job["job_id"], twin.view.now) == (env.job["job_id"], env.view.now)
    play_on(env, lambda _: 1)
    assert env.result().summary != expected.summary
    env.close()
    del env
    gc.collect()
    before.update(play_on(twin, by_observation))
    assert before == pytest.approx(totals)
    assert_same_tables(twin.result(), expected)
    assert_same_tables(twin.copy().result(), expected)


def test_a_copy_of_the_gymnasium_form_steps_and_resets_as_the_original_does():
    def go_on(env):
        steps = [env.step(2) for _ in range(5)]
        steps += [env.reset(), env.step(2)]
        return [(observation.tolist(), *rest) for observation, *rest in steps]

    env = copy.deepcopy(make(agents="s0").gymnasium())
    env.reset(seed=3)
    env.step(4)
    twin = copy.deepcopy(env)
    assert go_on(env) == go_on(twin)


def test_a_copy_can_import_its_policys_files_after_the_original_is_closed(tmp_path):
    (tmp_path / "late_cap.py").write_text("CAP = 2\n")
    (tmp_path / "late_rival.py").write_text(
        "def size(job, view):\n    if view.now < 30:\n        return 1\n"
        "    import late_cap\n    return late_cap.CAP\n"
    )
    (tmp_path / "scenario.toml").write_text('[schedulers]\nsizing = "late_rival:size"\n')
    keys = {key: value for key, value in SMALL.items() if key != "schedulers.sizing"}
    path = list(sys.path)
    env = conflict_sched.environment(
        tmp_path / "scenario.toml", keys, agents="s0", workload=crowded()
    )
    env.reset()
    twin = env.copy()
    env.close()
    play_on(twin, lambda _: 1)
    assert twin.result().jobs["containers"].max() == 2
    twin.close()
    assert sys.path == path


def episodes(envs, first_seed):
    """Five for each of the parallel copies, as their first observations."""
    played = []
    for seed in (first_seed, None, None, None, None):
        steps = [envs.reset(seed=seed)[0]] + [envs.step([3] * 4)[0] for _ in range(5)]
        played += [b"".join(step[index].tobytes() for step in steps) for index in range(4)]
    return played


def test_parallel_copies_play_distinct_episodes_that_a_seed_repeats():
    envs = vector.SyncVectorEnv([lambda: make(agents="s0").gymnasium()] * 4)
    assert len(set(episodes(envs, None))) == 20
    seeded = episodes(envs, 0)
    assert len(set(seeded)) == 20
    assert episodes(envs, 0) == seeded


def test_environments_with_consecutive_seeds_go_on_to_distinct_episodes():
    env, seeds = make(), []
    for seed in (0, None, None, 1, None, None, 0, None, None):
        play(env, lambda _: 3, seed)
        seeds.append(env.result().scenario["seed"])
    assert len(set(seeds)) == 6
    assert seeds[6:] == seeds[:3]


def test_rewards_follow_the_response_times_of_workflows():
    jobs = [job(0, [100.0], parents=""), job(0, [40.0], parents="")]
    jobs += [job(0, [100.0], parents="0;1"), job(0, [10.0], parents="0;1", scheduler="b")]
    jobs += [job(500, [7.0], parents="", scheduler="b")]
    keys = PLAIN | {"schedulers.job_time": 0.0}
    env = conflict_sched.environment(keys, workload=workload(jobs, [4]))
    assert dict(play(env, lambda _: 1)) == pytest.approx({"a": -150, "b": -50 - 7})
