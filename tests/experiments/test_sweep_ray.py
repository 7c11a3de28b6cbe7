"""Sweeps on real Ray nodes and an emulated S3, with drivers, workers and nodes that die."""

import os
import signal
import socket
import subprocess
import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pandas as pd
import pytest

from conflict_sched.engine import actors
from conflict_sched.errors import InputError, RunError
from conflict_sched.experiments.batch import on_ray as on_ray
from conflict_sched.experiments.batch import runner as runner_module
from conflict_sched.experiments.batch.store import Store
from conflict_sched.experiments.compare.compare import compare
from conflict_sched.experiments.sweep.sweep import Sweep, sweep
from conflict_sched.workload import load
from tests.ray_fixtures import CLIENT_PORT

SMALL = {
    "workload": {"jobs": 60, "machines": 12},
    "schedulers": {"count": 3, "sizing": "max", "container_time": 0.1},
}
GRID = {
    "schedulers.sizing": ["max", "min", "cap:2", "fraction:0.5", lambda job, view: 3],
    "workload.load_scale": [1.0, 30.0],
}
GATE = """
import os, pathlib, time

def held(job, view):
    folder = pathlib.Path({folder!r})
    while (folder / "closed").exists():
        (folder / f"waiting-{{os.getpid()}}").touch()
        time.sleep(0.1)
    return 2
"""


def assert_same(found, expected):
    assert found.failed.empty
    pd.testing.assert_frame_equal(found.results, expected.results, check_exact=True)


class Gated:
    """A sweep of 8 runs whose last 4 wait at a gate, so that it can be struck half way."""

    def __init__(self, folder, wait_until):
        self.folder, self.wait_until = folder, wait_until
        self.module = f"gate_{folder.name}"
        (folder / f"{self.module}.py").write_text(GATE.format(folder=str(folder)))
        self.scenario = folder / "scenario.toml"
        # Runs go workload by workload, so only with one workload do all those of `max` come first.
        self.scenario.write_text("workload = {jobs = 60, machines = 12, seed = 0}")
        self.unbroken = self.run(workers=1)

    def run(self, **options):
        vary = {"schedulers.sizing": ["max", f"{self.module}:held"]}
        return sweep(self.scenario, vary, seeds=4, **options)

    @contextmanager
    def half_way(self, out, *options, waiting=1, stored=None):
        stored = stored or (lambda: len(list(out.glob("runs/*.json"))))
        for file in self.folder.glob("waiting-*"):
            file.unlink()
        (self.folder / "closed").touch()
        command = [sys.executable, "-m", "conflict_sched", "sweep", self.scenario, "--out", out]
        command += ["--vary", f"schedulers.sizing=max,{self.module}:held", "--seeds", "4", *options]

        def is_half_way():
            assert driver.poll() is None, driver.stderr.read()
            return len(list(self.folder.glob("waiting-*"))) >= waiting and stored() == 4

        # Tests that are started in the background ignore Ctrl-C, and would pass that on.
        heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, process_group=0, preexec_fn=heed
        ) as driver:
            try:
                self.wait_until(is_half_way)
                yield driver
            finally:
                driver.kill()
                self.open()

    def open(self):
        (self.folder / "closed").unlink(missing_ok=True)

    def assert_resumes(self, out, **options):
        with pytest.raises(InputError, match="has not ended"):
            Sweep.load(out)
        assert self.run(out=out, **options).reused == 4
        assert_same(Sweep.load(out), self.unbroken)


@pytest.fixture
def gated(tmp_path, wait_until, monkeypatch):
    # Drivers find the policy in their working folder. A cluster's workers cannot import it.
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.chdir(tmp_path)
    return Gated(tmp_path, wait_until)


@pytest.fixture(scope="module")
def serial():
    return sweep(SMALL, GRID, seeds=20, workers=1)


def test_workloads_of_an_axis_reach_the_workers(local_ray, tmp_path):
    drawn = load(jobs=40, machines=8)
    vary = {"workload": {"all": drawn, "half": drawn.replace(jobs=drawn.jobs[::2])}}
    on_workers = sweep(SMALL, vary, seeds=3, workers=2, out=tmp_path)
    assert list(on_workers.results["jobs"]) == [40] * 3 + [20] * 3
    assert_same(on_workers, sweep(SMALL, vary, seeds=3, workers=1))
    assert sweep(SMALL, vary, seeds=3, workers=2, out=tmp_path).reused == 6


def test_200_runs_are_the_same_on_a_local_ray(local_ray, serial, monkeypatch):
    sizes, fill = [], on_ray.Pool._fill

    def counted(pool, *arguments):
        any_left = fill(pool, *arguments)
        sizes.append(len(pool._flying))
        return any_left

    monkeypatch.setattr(on_ray.Pool, "_fill", counted)
    assert len(serial.results) == 200
    assert_same(sweep(SMALL, GRID, seeds=20, workers=3), serial)
    assert max(sizes) == 3


def test_sweep_moves_to_ray_by_itself(local_ray, monkeypatch):
    def in_driver(job, view, driver=os.getpid()):  # noqa: B008
        return 1 if os.getpid() == driver else job.tasks

    monkeypatch.setattr(runner_module, "WORKER_SECONDS", 1e-9)
    monkeypatch.setattr(on_ray, "cores", lambda: 2)
    rows = sweep(SMALL, {"schedulers.sizing": [in_driver]}, seeds=5).results
    assert list(rows["mean_containers"] == 1) == [True, True, False, False, False]


def test_comparison_on_actors_equals_the_local_one(local_ray, monkeypatch):
    on_actors, simulate = [], actors.simulate
    monkeypatch.setattr(actors, "simulate", lambda s, w: on_actors.append(s) or simulate(s, w))
    vary = {"arm": [{}, {"run.engine": "actors"}]}
    comparison = compare(SMALL, vary=vary, seeds=1, overrides={"schedulers.count": 2}, workers=1)
    assert len(on_actors) == 1
    assert list(comparison.table["difference"]) == [0, 0]


def test_run_that_kills_its_worker_is_recorded_and_the_rest_go_on(local_ray, monkeypatch):
    monkeypatch.setattr(on_ray, "RETRIES", 0)
    vary = {"schedulers.sizing": ["max", lambda job, view: os._exit(1), "min"]}
    errors = sweep(SMALL, vary, workers=2).results["error"]
    assert list(errors.isna()) == [True, False, True]
    assert "WorkerCrashedError" in errors[1]


def test_worker_with_another_build_gives_no_result(local_ray, monkeypatch):
    monkeypatch.setattr(on_ray, "BUILD", "edited")
    errors = sweep(SMALL, seeds=3, workers=2).failed["error"]
    assert list(errors.str.contains("another build")) == [True, True]


def test_ctrl_c_keeps_the_finished_runs(offline, gated, tmp_path):
    with gated.half_way(tmp_path / "out", "--workers", "2") as driver:
        os.killpg(driver.pid, signal.SIGINT)  # a terminal signals the whole group
        _, message = driver.communicate(timeout=60)
    assert driver.returncode == 130
    assert "the same command resumes" in message
    assert "Traceback" not in message
    gated.assert_resumes(tmp_path / "out", workers=1)


def test_cluster_gives_the_same_rows_and_survives_a_lost_driver_and_node(
    ray_cluster, serial, gated, tmp_path
):
    address = ray_cluster.address
    assert_same(sweep(SMALL, GRID, seeds=20, address=address), serial)

    with gated.half_way(tmp_path / "killed", "--address", address) as driver:
        driver.kill()
    gated.assert_resumes(tmp_path / "killed", address=address)

    # As from a laptop, which is no node of the cluster.
    client = ["--address", f"ray://127.0.0.1:{CLIENT_PORT}"]
    with gated.half_way(tmp_path / "laptop", *client) as driver:
        gated.open()
        assert driver.wait(timeout=180) == 0
    assert_same(Sweep.load(tmp_path / "laptop"), gated.unbroken)

    # Each node has one core, so with two runs at the gate the removed node takes one with it.
    with gated.half_way(tmp_path / "node", "--address", address, waiting=2) as driver:
        ray_cluster.remove_node(next(iter(ray_cluster.worker_nodes)), allow_graceful=False)
        gated.open()
        assert driver.wait(timeout=180) == 0
    assert_same(Sweep.load(tmp_path / "node"), gated.unbroken)


def test_killed_sweep_resumes_from_s3(aws, gated):
    s3, out = aws.client("s3"), "s3://results/first try/"
    with pytest.raises(RunError, match=r"s3://results.*NO_SUCH_BUCKET"):
        gated.run(out=out)
    s3.create_bucket(Bucket="results")

    def stored():
        return s3.list_objects_v2(Bucket="results", Prefix="first try/runs/")["KeyCount"]

    with gated.half_way(out, "--workers", "1", stored=stored) as driver:
        driver.kill()
    gated.assert_resumes(out, workers=1)
    with pytest.raises(InputError, match="holds something else"):
        gated.run(out="s3://results")


def test_pyarrow_knows_the_options_that_a_bucket_is_opened_with(loopback_only, monkeypatch):
    # With an endpoint, PyArrow does not look up the bucket's region, so no request is made.
    monkeypatch.setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9")
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    assert Store("s3://my-results/first").location == "s3://my-results/first"


@pytest.mark.parametrize("out", ["s3://", "s3:/bucket", "s3://a?b/c", "gs://bucket/first"])
def test_a_malformed_bucket_is_refused(offline, out):
    with pytest.raises(InputError, match="should be"):
        Sweep.load(out)


def test_address_without_a_ray_gets_a_message_and_leaves_no_folder(offline, tmp_path):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{reserved.getsockname()[1]}"
        command = ["-m", "conflict_sched", "sweep", "--address", address, "--out", tmp_path / "out"]
        ended = subprocess.run([sys.executable, *command], capture_output=True, text=True)
    assert ended.returncode == 1
    assert f"Error: No Ray answers at {address}" in ended.stderr
    assert not list(tmp_path.iterdir())
