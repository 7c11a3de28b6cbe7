"""Preemption policies that users write."""

import random

import pytest

import conflict_sched
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.loading import load_scenario
from tests.in_process import assert_engines_agree, assert_same, run_in_process
from tests.simulation.cells import PLAIN, job, rows, simulate, workload


def by_priority(job, count, view):
    lower = [one for one in reversed(view.containers) if one.job.priority < job.priority]
    return sorted(lower, key=lambda one: one.job.priority)


def anyone(job, count, view):
    return view.containers


def nobody(job, count, view):
    return []


class Counting:
    """Evicts the jobs that are at least `gap` below, in an order drawn from its stream."""

    def __init__(self, gap=1):
        self.gap, self.lost = gap, 0

    def preempt(self, job, count, view):
        lower = [one for one in view.containers if one.job.priority <= job.priority - self.gap]
        self.kept = lower
        return sorted(
            lower, key=lambda one: (one.start_time * one.shape["cpu"], view.random.random())
        )

    def observe(self, outcome):
        self.lost += outcome.lost * (outcome.kind == "evicted")


def evictions(result):
    return rows(result.tables["evictions"], "time", "job_id", "evicted_by", "containers")


def drawn_jobs(seed, count=25, cpus=(1, 2, 3), tasks=(1, 2, 3), gangs=0.2, schedulers="ab"):
    draw = random.Random(seed)
    return [
        job(
            2 * number,
            [draw.choice([5, 20, 70])] * draw.choice(tasks),
            draw.choice(cpus),
            draw.choice(schedulers),
            priority=draw.randrange(4),
            gang=draw.random() < gangs,
        )
        for number in range(count)
    ]


@pytest.mark.parametrize("seed", range(6))
def test_on_one_machine_it_can_be_the_kubernetes_rule(seed):
    jobs, keys = drawn_jobs(seed, tasks=[1], gangs=0), {"jobs.retry": "backoff"}
    own = simulate(jobs, [7], keys | {"commit.preempt": by_priority})
    assert own.summary["evicted_containers"] > 0
    assert_same(own, simulate(jobs, [7], keys | {"commit.preempt": "kubernetes"}))


def test_one_that_names_nobody_changes_nothing():
    jobs, keys = drawn_jobs(0), {"jobs.retry": "backoff"}
    own, plain = (simulate(jobs, [4, 6], keys | {"commit.preempt": p}) for p in (nobody, "none"))
    assert own.attempts.equals(plain.attempts)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"schedulers.queue": "easy", "jobs.release": "container"},
        {"schedulers.refresh": 7.0, "jobs.elastic": True},
        {"failures.rate": 500.0, "failures.downtime": 5.0, "jobs.tasks": "pull"},
        {"commit.architecture": "monolithic"},
    ],
)
def test_actors_agree_and_each_scheduler_has_its_own_copy(keys):
    keys = PLAIN | keys | {"commit.preempt": Counting, "schedulers.parameters.gap": 2}
    given = workload(drawn_jobs(1), [4, 6, 5])
    local, actors = (
        run(None, keys, workload=given) for run in (conflict_sched.run, run_in_process)
    )
    assert_same(actors, local)
    assert local.audit() == []
    table, priority = local.tables["evictions"], local.jobs["priority"].to_numpy()
    assert (priority[table["evicted_by"]] - priority[table["job_id"]]).min() >= 2
    lost = table.merge(local.jobs[["job_id", "scheduler"]]).groupby("scheduler")["containers"].sum()
    for result in (local, actors):
        heard = {name: own["preemption"].lost for name, own in result.policies.items()}
        assert {name: count for name, count in heard.items() if count} == lost.to_dict()


def test_actors_forget_the_victims_of_earlier_decisions_under_a_built_in_rule():
    given = workload(drawn_jobs(1), [4, 6, 5])
    result = assert_engines_agree(None, PLAIN | {"commit.preempt": "kubernetes"}, workload=given)
    assert len(result.tables["evictions"]) > 2


def test_it_is_told_what_found_no_room_and_what_other_jobs_run():
    seen = []

    def watch(job, count, view):
        listed = [
            (c.job["job_id"], c.machine, c.start_time, c.shape["cpu"]) for c in view.containers
        ]
        seen.append((count, listed))
        return []

    simulate([job(0, [50] * 2, 3), job(5, [9] * 5, 1)], [4, 4], {"commit.preempt": watch})
    assert seen[:2] == [(3, [(0, 0, 1, 3), (0, 1, 1, 3)])] * 2


def only_job(number, order=anyone):
    return lambda job, count, view: order(job, count, view) if job["job_id"] == number else []


def test_victims_that_are_not_needed_stay():
    # Job 0 is named first, but its machine is too small. Job 1 alone would not be enough.
    jobs = [job(0, [99], 2), job(0, [99], 1), job(0, [99], 3), job(9, [5], 3)]
    result = simulate(jobs, [2, 4], {"commit.preempt": only_job(3)})
    assert evictions(result) == [(10, 2, 3, 1)]


def test_a_gang_goes_whole_and_all_its_room_is_claimed():
    jobs = [job(0, [99] * 3, gang=True), job(9, [5] * 2, gang=False)]
    result = simulate(
        jobs, [1] * 3, {"commit.preempt": only_job(1, lambda j, c, v: v.containers[:1])}
    )
    assert evictions(result) == [(10, 0, 1, 3)]
    assert result.jobs["finish_time"][1] == 15


def test_a_gang_that_would_still_be_short_evicts_nobody():
    jobs = [job(0, [99] * 2, gang=False), job(9, [5] * 2, gang=True)]
    result = simulate(jobs, [2], {"commit.preempt": only_job(1, lambda j, c, v: v.containers[:1])})
    assert evictions(result) == []


def test_a_sleeper_is_asked_again_though_nothing_is_released():
    def after_a_while(job, count, view):
        return [one for one in view.containers if view.now - one.start_time > 500]

    result = simulate([job(0, [9000]), job(5, [10])], [1], {"commit.preempt": after_a_while})
    ((time, *_),) = evictions(result)
    assert 501 < time <= 501 + 62
    assert result.jobs["attempts"][1] < 20


def test_a_sleeper_with_too_few_victims_hears_of_a_release_at_once():
    jobs = [job(0, [9000], priority=0), job(0, [700], priority=5), job(5, [10], 2, priority=3)]
    own, built_in = (
        simulate(jobs, [2], {"commit.preempt": p, "schedulers.queue": "priority"})
        for p in (by_priority, "kubernetes")
    )
    assert evictions(own) == evictions(built_in) == [(702, 0, 2, 1)]


def test_a_sleeper_is_still_woken_by_free_room():
    result = simulate([job(0, [700]), job(5, [10])], [1], {"commit.preempt": nobody})
    assert result.jobs["start_time"].tolist() == [1, 702]


def test_jobs_that_evict_each_other_in_no_time_end():
    keys = {"commit.preempt": anyone, "schedulers.job_time": 0.0}
    result = simulate([job(0, [10]), job(1, [10])], [1], keys)
    assert sorted(result.jobs["status"]) == ["abandoned", "finished"]


class Remembers:
    """Names all that it has ever seen."""

    def __init__(self):
        self.seen = []

    def preempt(self, job, count, view):
        self.seen += view.containers
        return self.seen


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (lambda *_: None, "None should be a list"),
        (lambda *_: [0], "0 is not one of view.containers"),
        (lambda job, count, view: view.containers[0], "should be a list"),
        (lambda job, count, view: [view.containers[0].job["duration"]], "true durations"),
        (Remembers, "is not running"),
    ],
)
def test_a_bad_answer_names_the_policy_and_the_job(policy, message):
    with pytest.raises(RunError, match=rf"preemption policy .* failed on job \d .*{message}"):
        simulate([job(0, [50]), job(5, [50])], [1], {"commit.preempt": policy})


def test_a_job_cannot_evict_itself():
    class Confused(Remembers):
        def preempt(self, job, count, view):
            return [one for one in super().preempt(job, count, view) if one.job == job]

    with pytest.raises(RunError, match="is the job's own"):
        simulate(
            [job(0, [50] * 3), job(0, [50])],
            [2, 0.5],
            {"commit.preempt": Confused, "jobs.retry": "omega"},
        )


def test_a_view_lists_containers_only_under_preemption():
    with pytest.raises(RunError, match=r"view\.containers needs commit\.preempt"):
        simulate([job()], [1], {"schedulers.sizing": lambda job, view: len(view.containers)})


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"commit.preempt": "brog"}, "Did you mean 'borg'"),
        ({"commit.preempt": True}, "not a preemption policy"),
        ({"commit.preempt": "nowhere:Rule"}, "Cannot load nowhere:Rule"),
        ({"commit.preempt": Counting, "schedulers.parameters.gaps": 1}, "gaps is no parameter"),
        ({"commit.preempt": nobody, "commit.architecture": "apollo"}, "does not support"),
    ],
)
def test_bad_settings_are_refused(keys, message):
    with pytest.raises(InputError, match=message):
        simulate([job()], [1], keys)


def test_a_file_beside_the_scenario_is_found_and_fingerprinted(tmp_path):
    rule, scenario = tmp_path / "victim_rule.py", tmp_path / "scenario.toml"
    scenario.write_text('commit.preempt = "victim_rule:choose"')
    given, prints = workload([job(0, [50]), job(5, [5])], [1]), set()
    for answer, evicted in (("[]", 0), ("view.containers * (job.estimate < 9)", 1)):
        rule.write_text(f"def choose(job, count, view):\n    return {answer}\n")
        prints.add(load_scenario(scenario).fingerprint())
        conflict_sched.run(scenario, PLAIN, workload=given, out=tmp_path / "run", overwrite=True)
        saved = conflict_sched.Result.load(tmp_path / "run")
        assert (saved.summary["evicted_containers"], saved.audit()) == (evicted, [])
    assert len(prints) == 2
