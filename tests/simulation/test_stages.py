"""Jobs in stages, and the start-up of containers, in the engine."""

import json

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.workload import from_pandas, load
from tests.in_process import assert_engines_agree, run_in_process
from tests.simulation.cells import ARCHITECTURES, PLAIN, PROBING, job, rows, simulate, workload

FREE = {"schedulers.count": 1, "schedulers.job_time": 0.0, "schedulers.container_time": 0.0}
SLOTS = {"schedulers.sizing": "max", "jobs.tasks": "pull", "jobs.release": "container"}
CASES = ["chain-four-slots", "diamond-ample", "diamond-two-slots", "stream-one-slot"]


def stage(parents="", durations=(10.0,), **more):
    return job(durations=durations, parents=parents, **more)


def stages_of(case, scale):
    found = []
    for one in case["jobs"]:
        first = len(found)
        for own in one["stages"]:
            parents = ";".join(str(first + parent) for parent in own["parents"])
            durations = [seconds * scale for seconds in own["durations"]]
            found.append(stage(parents, durations, submit_time=one["submit"] * scale))
    return found


@pytest.mark.parametrize("scale", [1, 0.7, 1.1, 1000])
@pytest.mark.parametrize("name", CASES)
def test_every_stage_starts_and_ends_as_in_the_peer(shared, name, scale):
    """In any unit of time, so that no timer of the toolkit's falls right by chance."""
    case = json.loads(shared(f"cases/stages/{name}.json").read_text())
    jobs = simulate(
        stages_of(case, scale), [case["slots"]], FREE | SLOTS | {"schedulers.queue": "fcfs"}
    ).jobs
    expected = np.concatenate(case["expected"]["fifo"]["stage_start_end"]) * scale
    assert jobs[["start_time", "finish_time"]].to_numpy() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("seed", range(20))
def test_no_slot_idles_while_a_ready_stage_has_a_task_left(seed):
    draw = np.random.default_rng(seed)
    jobs = [
        stage(
            ";".join(str(one) for one in range(n) if one == 0 or draw.random() < 0.3),
            list(draw.uniform(1, 5000, draw.integers(1, 70))),
        )
        for n in range(7)
    ]
    queue = ["fcfs", "ready", "critical-path"][seed % 3]
    result = simulate(jobs, [5], FREE | SLOTS | {"schedulers.queue": queue})
    held = result.containers
    last = [_last_task_starts(one, held[held["job_id"] == n]) for n, one in enumerate(jobs)]
    for time in held["end_time"].unique():
        running = ((held["start_time"] <= time) & (held["end_time"] > time)).sum()
        has_task_left = (result.jobs["ready_time"] <= time) & (np.array(last) > time + 1e-6)
        assert running == 5 or not has_task_left.any()


def _last_task_starts(given, containers):
    free = list(containers["start_time"])
    for seconds in given["task_durations"]:
        began = min(free)
        free[free.index(began)] = began + seconds
    return began


def test_bookings_with_a_startup_never_overlap():
    draw = np.random.default_rng(0)
    keys = {"schedulers.count": 1, "schedulers.placement": "pods-best-fit", "jobs.startup": 0.7}
    keys["cluster"] = {"machines": 1, "cpu": 1.0, "memory": 1.0}
    jobs = pd.DataFrame({"job_id": range(40), "duration": draw.uniform(1, 10, 40).round(1)})
    jobs = jobs.assign(submit_time=0, tasks=1, cpu=1, memory=0, deadline=1000.0)
    held = conflict_sched.run(keys, workload=from_pandas(jobs)).containers.sort_values("start_time")
    assert len(held) == 40
    assert (held["start_time"].to_numpy()[1:] >= held["end_time"].to_numpy()[:-1]).all()


def test_with_ample_room_a_workflow_takes_its_critical_path(shared):
    keys = FREE | {"cluster": {"machines": 200, "cpu": 64.0, "memory": 1000.0}}
    files = sorted(shared("traces/wfformat").glob("*.json"))
    runs = (conflict_sched.run(keys, workload=load(file, format="wfformat")) for file in files)
    taken = sorted(result.summary["mean_workflow_response_time"] for result in runs)
    assert taken == pytest.approx([10.413, 21.122, 104.822, 204.686, 307.36, 309.657], abs=5e-4)


@pytest.mark.parametrize("architecture", ARCHITECTURES + PROBING)
def test_a_stage_waits_for_its_last_parent_under_every_architecture(architecture):
    jobs = [stage("1;2"), stage(durations=[30.0] * 2), stage(submit_time=50)]
    keys = PLAIN | {"commit.architecture": architecture}
    result = assert_engines_agree(keys, workload=workload(jobs, [1] * 40))
    assert result.audit() == []
    assert result.jobs["ready_time"][0] == result.jobs["finish_time"][2]
    assert 0 < result.jobs["start_time"][0] - result.jobs["ready_time"][0] < 3


def test_a_live_run_keeps_the_order_and_replays():
    given = load(workflows=3, machines=4)
    live = run_in_process({"run.engine": "live", "live.speed": 5000.0}, workload=given)
    assert live.audit() == []
    assert conflict_sched.replay(live, workload=given).jobs.equals(live.jobs)


def test_a_stage_is_not_ready_before_its_own_submission():
    jobs = simulate([stage(), stage("0", submit_time=40)], [1]).jobs
    assert rows(jobs, "ready_time", "start_time", "wait", "response_time")[1] == (40, 41, 0, 11)


def test_those_after_an_unfinished_job_end_with_its_reason():
    jobs = [stage(cpu=9), stage("0"), stage(), stage("1;2", submit_time=5)]
    ended = simulate(jobs, [1]).jobs
    assert list(ended["status"]) == ["unschedulable"] * 2 + ["finished", "unschedulable"]
    reason = f"follows job 0, which did not finish: {ended['status_reason'][0]}"
    assert list(ended["status_reason"][[1, 3]]) == [reason] * 2


def test_a_long_chain_ends_with_its_first_stage():
    count = 200_000
    jobs = pd.DataFrame({"job_id": range(count), "parents": ["", *map(str, range(count - 1))]})
    jobs = jobs.assign(submit_time=0, tasks=1, duration=1, cpu=1, memory=0, owner="a")
    keys = {"quota.default.cpu_hours": 1e-9, "cluster": {"machines": 1, "cpu": 1.0, "memory": 1.0}}
    assert conflict_sched.run(keys, workload=from_pandas(jobs)).summary["rejected_jobs"] == count


def test_a_workflows_stages_go_to_one_scheduler():
    jobs = conflict_sched.run("stages", {"workload.workflows": 40}).jobs
    assert jobs.groupby("workflow")["scheduler"].nunique().max() == 1 < jobs["scheduler"].nunique()


@pytest.mark.parametrize(
    ("queue", "first"), [("ready", 1), ("critical-path", 2), ("least-work", 3)]
)
def test_queues_by_what_is_left_of_the_workflow(queue, first):
    """Job 2 has the longest path after it, and job 3's workflow the least work."""
    jobs = [
        stage(durations=[50.0]),
        *(stage(submit_time=5, durations=[s]) for s in (9.0, 1.0, 2.0)),
    ]
    jobs += [stage("2", [20.0], submit_time=5), stage("3", [3.0], submit_time=5)]
    started = simulate(jobs, [1], {"schedulers.queue": queue}).jobs["start_time"]
    assert started[1:].idxmin() == first


def test_a_policy_sees_the_graph_and_the_work_left():
    seen = {}

    def size(one, view):
        relatives = ([other["job_id"] for other in some] for some in (one.parents, one.children))
        seen[one["job_id"]] = (
            *relatives,
            one.workflow,
            one.path_left,
            one.work_left,
            view.workflow_slack > 0,
        )
        return one.tasks

    jobs = [stage("", [4.0] * 2), stage("0", [50.0]), stage("0", [1.0] * 3), stage("1;2", [2.0])]
    simulate(jobs, [8], {"schedulers.sizing": size})
    assert seen == {
        0: ([], [1, 2], 0, 56, 63, False),
        1: ([0], [3], 0, 52, 55, True),
        2: ([0], [3], 0, 3, 55, True),
        3: ([1, 2], [], 0, 2, 2, False),
    }


def test_nash_asks_for_less_where_a_stage_has_slack():
    def containers(beside):
        jobs = [stage(durations=[beside]), stage(durations=[10.0] * 40), stage("0;1")]
        keys = {"schedulers.sizing": "nash", "schedulers.toll": 0.1}
        return simulate(jobs, [100], keys).jobs["containers"][1]

    assert containers(1.0) == 40
    assert containers(2000.0) <= 10


@pytest.mark.parametrize("tasks", ["split", "pull"])
@pytest.mark.parametrize("durations", [[10.0] * 4, [10.0, 10.0, 9.0, 10.0]])
def test_a_container_starts_up_once(tasks, durations):
    keys = {"jobs.startup": 5.0, "jobs.tasks": tasks, "schedulers.sizing": "cap:2"}
    assert rows(simulate([job(0, durations)], [2], keys).jobs, "start_time", "finish_time") == [
        (1, 26)
    ]


def test_a_booking_includes_the_start_up():
    keys = {
        "jobs.startup": 5.0,
        "schedulers.placement": "pods-best-fit",
        "schedulers.job_time": 0.0,
    }
    keys["pods.admission"] = "offline"
    assert list(simulate([job(), job()], [1], keys).jobs["finish_time"]) == [15, 30]


@pytest.mark.parametrize(("startup", "passes"), [(0.0, True), (30.0, False)])
def test_backfilling_counts_the_start_up(startup, passes):
    """The third job would end 10 s before the first, but for its own start-up."""
    jobs = [job(0, [100.0]), job(1, cpu=2), job(40, [50.0 + startup * 2 / 3])]
    keys = FREE | {"schedulers.queue": "easy", "jobs.startup": startup}
    started = simulate(jobs, [2], keys).jobs["start_time"]
    assert (started[1], started[2] == 40) == (100 + startup, passes)


def test_nash_counts_the_start_up():
    def terms(startup):
        keys = {"schedulers.sizing": "nash", "jobs.startup": startup}
        return simulate([job(0, [10.0] * 8)], [8], keys).explain(0).costs["run_time"]

    assert list(terms(7.0) - terms(0.0)) == pytest.approx([7] * 5)


class MeanSoFar:
    def fit(self, features, seconds):
        self.mean = seconds.mean()

    def predict(self, features):
        return np.full(len(features), self.mean)


def test_paths_follow_a_predictor_that_learns_while_stages_are_blocked():
    seen, count = [], 1100

    def size(one, view):
        seen.append((one.estimate, one.path_left, one.work_left))
        return 1

    chain = [stage(str(n - 1) if n else "") for n in range(count)]
    keys = {"predictor.model": MeanSoFar, "predictor.prior": 3.0, "schedulers.sizing": size}
    simulate(chain, [1], keys)
    # The first lesson comes with the tenth stage's end, and nothing is known of durations before.
    estimates = [3.0] * 10 + [10.0] * (count - 10)
    assert seen == [(s, s * (count - n), s * (count - n)) for n, s in enumerate(estimates)]


def test_what_a_deadline_allows_counts_from_when_the_stage_is_ready():
    allowed = []

    def size(one, view):
        allowed.append(view.trends["deadline_allowance"])
        return 1

    jobs = [stage(deadline=20.0), stage("0", deadline=91.0)]
    simulate(jobs, [1], {"schedulers.sizing": size})
    assert allowed == pytest.approx([20, (20 * 80) ** 0.5])


def test_a_run_in_which_nothing_is_tried_passes_the_audit():
    assert simulate([stage(cpu=9), stage("0")], [1]).attempts.empty


def test_a_quota_charges_for_startup():
    jobs = [job(float(n), [6.0] * 2, owner="a") for n in range(3)]
    result = simulate(
        jobs, [6], {"jobs.startup": 30.0, "quota.default.cpu_hours": 0.05, "quota.period": 0}
    )
    assert result.tables["grants"]["cpu_hours"].tolist() == pytest.approx([0.02, 0.02])
    assert result.jobs["status"].tolist() == ["finished", "finished", "rejected"]


def test_a_deadline_factor_allows_for_startup():
    keys, jobs = PLAIN | {"workload.deadline_factor": 3.0}, [stage(), stage("0")]
    deadlines = simulate(jobs, [1], keys | {"jobs.startup": 30.0}).jobs["deadline"]
    assert deadlines.tolist() == [120, 240]
    last = {"last": lambda result: result.jobs["deadline"].max()}
    sweep = conflict_sched.sweep(
        keys,
        {"jobs.startup": [0.0, 30.0]},
        workload=workload(jobs, [1]),
        seeds=1,
        workers=1,
        metrics=last,
    )
    assert sweep.results["last"].tolist() == [60, 240]
