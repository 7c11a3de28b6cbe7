"""Both Ray engines with real processes. Each actor takes seconds to start, so runs are few."""

import os
import signal
import time

import psutil
import pytest

import conflict_sched
from conflict_sched.engine.actors import driver
from conflict_sched.engine.actors.cell import SteppedCell
from conflict_sched.engine.replay import replay
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.loading import load_scenario
from tests.in_process import SMALL, assert_same, crowded
from tests.simulation import cells

ACTORS = SMALL | {"run.engine": "actors", "schedulers.count": 1}
LIVE = SMALL | {"run.engine": "live", "live.speed": 100.0}


class Mortal:
    """A sizing policy with a past and a stream. One process, once, is killed inside it."""

    def __init__(self, folder):
        self.folder, self.calls, self.caller = folder, 0, os.getpid()

    def size(self, job, view):
        self.calls += 1
        killed, remote = self.folder / "killed", os.getpid() != self.caller
        if remote and (view.scheduler, self.calls) == ("s1", 4) and not killed.exists():
            killed.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if remote and self.calls == 1:
            import ray

            (self.folder / f"node-{ray.get_runtime_context().get_node_id()}").touch()
        return job.tasks - (self.calls + view.random.integers(2)) % 3


def actors_alive():
    titles = []
    for process in psutil.Process().children(recursive=True):
        try:
            titles += process.cmdline()[:1]
        except psutil.Error:
            continue
    return [t for t in titles if t.startswith(("ray::Sched", "ray::Stepped", "ray::Live"))]


@pytest.fixture
def tidy(local_ray, wait_until):
    """However a test's run ends, its actors must go while Ray stays up."""
    yield local_ray
    wait_until(lambda: not actors_alive(), 30)


def test_actors_equal_local_though_a_scheduler_is_killed(tidy, tmp_path):
    overrides = SMALL | {"schedulers.count": 2, "schedulers.sizing": "nash"}
    overrides["schedulers.each.s1.sizing"] = Mortal(tmp_path)
    result = conflict_sched.run(None, overrides | {"run.engine": "actors"}, workload=crowded(50))
    assert result.summary.pop("scheduler_restarts") == 1
    assert result.summary.pop("scheduler_resets") == 0
    assert result.summary["conflicts"] > 0
    assert_same(result, conflict_sched.run(None, overrides, workload=crowded(50)))
    result.jobs.loc[0, "finish_time"] = 0.0  # not a view of Ray's read-only memory


def test_a_policy_that_raises_ends_the_run_with_its_cause(tidy):
    def divide(job, view):
        return job.tasks / 0

    with pytest.raises(RunError, match=r"divide failed on job 0 \(ZeroDivisionError") as caught:
        conflict_sched.run(None, ACTORS | {"schedulers.sizing": divide}, workload=crowded())
    assert ", in divide\n" in str(caught.value.__cause__)


def test_a_policy_that_always_crashes_ends_the_run(tidy, monkeypatch):
    monkeypatch.setattr(driver, "MAX_RESTARTS", 1)
    overrides = ACTORS | {"schedulers.sizing": lambda job, view: os._exit(1)}
    with pytest.raises(RunError, match="scheduler s0 died"):
        conflict_sched.run(None, overrides, workload=crowded())


def test_the_loss_of_the_cell_ends_the_run(tidy):
    slow = {"schedulers.sizing": lambda job, view: time.sleep(0.02) or 1}
    with driver.started(SteppedCell, load_scenario(None, ACTORS | slow), crowded()) as actors:
        turns = actors.turns()
        next(turns)
        assert len(actors_alive()) == 2
        tidy.kill(actors.cell)
        with pytest.raises(RunError, match=r"cell's actor was lost .* without a result"):
            list(turns)


@pytest.fixture
def interruptible():
    """A shell starts its background commands with Ctrl-C ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_ends_a_run_whose_policy_is_stuck(tidy, interruptible, tmp_path):
    caller = os.getpid()

    def stuck(job, view):
        os.kill(caller, signal.SIGINT)
        time.sleep(60)

    overrides = ACTORS | {"schedulers.sizing": stuck}
    with pytest.raises(KeyboardInterrupt):
        conflict_sched.run(None, overrides, workload=crowded(), out=tmp_path / "run")
    assert list(tmp_path.iterdir()) == []


def test_more_actors_than_memory_holds_are_refused(tidy):
    with pytest.raises(InputError, match="10,000 scheduler actors need about"):
        conflict_sched.run(None, ACTORS | {"schedulers.count": 10_000}, workload=crowded())


def check_race(result, workload):
    assert result.summary["conflicts"] > 0
    assert result.summary["scheduler_restarts"] == 1
    assert result.summary["unfinished_jobs"] == 0
    assert result.audit() == []
    unreplayed = ("wall_seconds", "scheduler_restarts", "scheduler_resets")
    assert_same(replay(result, workload=workload), result, unreplayed)


def test_four_schedulers_race_on_one_node_and_one_is_killed(tidy, tmp_path):
    overrides = LIVE | {"schedulers.sizing": Mortal(tmp_path)}
    check_race(conflict_sched.run(None, overrides, workload=crowded(60)), crowded(60))


def test_a_container_that_raises_ends_the_run(tidy):
    def work(job_id, machine, seconds):
        raise OSError("no scratch disk")

    overrides = LIVE | {"schedulers.count": 1, "live.containers": work}
    with pytest.raises(RunError, match=r"container \(.*work\) of job .*OSError: no scratch disk"):
        conflict_sched.run(None, overrides, workload=crowded(3))


def test_an_evicted_container_gives_up_its_ray_cpus(tidy, local_ray, tmp_path):
    def work(job_id, machine, seconds):
        if job_id == 0 and not (tmp_path / "began").exists():
            (tmp_path / "began").touch()
            time.sleep(3600)

    def once_it_has_begun(job, count, view):
        return view.containers if job["job_id"] == 1 and (tmp_path / "began").exists() else []

    # Each task needs all of Ray's CPUs, so the second can run only if the first is really gone.
    real = {"live.containers": work, "live.container_cpus": local_ray.cluster_resources()["CPU"]}
    overrides = cells.PLAIN | real | {"run.engine": "live", "commit.preempt": once_it_has_begun}
    workload = cells.workload([cells.job(0, [1]), cells.job(1, [1])], [1])
    result = conflict_sched.run(None, overrides, workload=workload)
    tasks = result.tables["container_tasks"]
    assert cells.rows(tasks, "job_id", "lost") == [(0, False), (0, True), (1, False)]
    assert result.audit() == []
    assert_same(replay(result, workload=workload), result, ("wall_seconds",))


def test_four_schedulers_race_on_two_nodes_with_real_containers(ray_cluster, tmp_path):
    def work(job_id, machine, seconds):
        with open(tmp_path / "ran", "a") as file:
            file.write(f"{job_id}\n")

    overrides = LIVE | {"run.address": ray_cluster.address, "live.containers": work}
    overrides |= {"schedulers.sizing": Mortal(tmp_path), "cluster.machines": 6}
    workload = crowded(40, most_tasks=6)
    result = conflict_sched.run(None, overrides, workload=workload)
    check_race(result, workload)
    assert len(list(tmp_path.glob("node-*"))) > 1
    tasks = result.tables["container_tasks"]
    assert set(tasks["node"]) == {node.node_id for node in ray_cluster.worker_nodes}
    assert sorted(map(int, (tmp_path / "ran").read_text().split())) == sorted(tasks["job_id"])
