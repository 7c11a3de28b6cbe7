"""A driver on Windows with Ray on Linux. The driver is this process, pickling as Windows does."""

import os
import pickle
import subprocess
import sys
from pathlib import Path, PosixPath, PurePosixPath, PureWindowsPath, WindowsPath

import pandas as pd
import pytest

import conflict_sched
from conflict_sched.engine.actors.driver import for_schedulers
from conflict_sched.engine.running import prepare, simulate
from conflict_sched.errors import RunError
from conflict_sched.experiments.batch.metrics import read_metrics
from conflict_sched.scenario import pickling
from conflict_sched.scenario.examples import example_files
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.simulation.assembly import set_up
from conflict_sched.workload.loading import load_workload
from tests.in_process import assert_same

pytestmark = pytest.mark.skipif(os.name == "nt", reason="stands in for Windows")


@pytest.fixture
def windows(monkeypatch):
    """Until `monkeypatch.undo()`, a path that is pickled in the usual way cannot be loaded."""
    monkeypatch.setattr(pickling, "_ON_WINDOWS", True)
    monkeypatch.setattr(PosixPath, "__reduce__", lambda path: (WindowsPath, (str(path),)))
    monkeypatch.setattr(PosixPath, "__deepcopy__", lambda path, _: path, raising=False)


@pytest.fixture
def study(tmp_path):
    """A scenario that names files, and whose own policy and container hold paths."""
    (tmp_path / "machines.csv").write_text("machine,cpu,memory\na,4,16\nb,4,16\n")
    rows = "".join(f"{job},{job},3,5,1,1\n" for job in range(6))
    (tmp_path / "jobs.csv").write_text("job_id,submit_time,tasks,duration,cpu,memory\n" + rows)
    (tmp_path / "holder.py").write_text(
        "from pathlib import Path\n"
        "HERE = Path(__file__).parent\n"
        "class Holder:\n"
        "    def __init__(self, label='', fail=False):\n"
        "        self.label, self.fail = label, fail\n"
        "    def size(self, job, view):\n"
        "        self.worked_in = Path.cwd()\n"
        "        if self.fail:\n"
        "            raise ValueError(self.worked_in)\n"
        "        return 2 if HERE.name else 1\n"
        "def work(job_id, machine, seconds):\n"
        "    assert HERE.name\n"
        "def letters(result):\n"
        "    return len(HERE.name)\n"
    )
    (tmp_path / "s.toml").write_text(
        '[workload]\nformat = "jobs"\npath = "jobs.csv"\n'
        '[cluster]\nmachines_file = "machines.csv"\n'
        '[schedulers]\ncount = 1\nsizing = "holder:Holder"\nparameters.label = "from the file"\n'
    )
    return tmp_path / "s.toml"


def test_a_path_is_native_unless_it_is_a_place_on_the_other_system(windows, monkeypatch):
    paths = [Path("/data/jobs.csv"), Path("data/jobs.csv")]
    sent = pickling.dumps(paths)
    assert pickle.loads(sent) == paths
    monkeypatch.undo()
    assert pickle.loads(sent) == [PureWindowsPath(r"\data\jobs.csv"), Path("data/jobs.csv")]


@pytest.mark.parametrize("name", [name for name in example_files() if "google" not in name])
def test_what_is_sent_for_each_example_can_be_loaded(name, windows, monkeypatch):
    scenario = prepare(load_scenario(name))
    workload = load_workload(scenario.workload)
    sent = pickle.dumps((scenario, workload)), for_schedulers(set_up(scenario, workload)[0])
    expected = scenario.fingerprint()
    after_fingerprint = pickle.dumps(scenario)
    monkeypatch.undo()
    for one in sent:
        pickle.loads(one)
    assert pickle.loads(after_fingerprint).fingerprint() == expected


def test_a_run_needs_none_of_the_drivers_files_and_still_names_them(study, windows, monkeypatch):
    scenario = prepare(load_scenario(study))
    workload = load_workload(scenario.workload)
    monkeypatch.chdir(study.parent)
    sent = pickle.dumps((scenario, read_metrics("holder:letters")))
    monkeypatch.undo()
    arrived, metrics = pickle.loads(sent)
    result = simulate(arrived, workload)
    assert_same(result, simulate(scenario, workload))
    assert metrics["letters"].load()(result) == len(study.parent.name)
    named = result.scenario["cluster"]["machines_file"]
    assert named == str(study.with_name("machines.csv")).replace("/", "\\")


def test_a_policy_that_holds_a_scenario_has_the_same_version_in_every_process():
    program = (
        "from conflict_sched.scenario.custom import Custom\n"
        "from conflict_sched.scenario.loading import load_scenario\n"
        "print(Custom.around(lambda job, view, held=load_scenario('quotas'): 1).version)"
    )
    first, second = (
        subprocess.check_output(
            [sys.executable, "-c", program], env=os.environ | {"PYTHONHASHSEED": seed}
        )
        for seed in "12"
    )
    assert first == second


def test_a_sweep_runs_on_workers(local_ray, study, windows, monkeypatch):
    monkeypatch.chdir(study.parent)
    there, here = (
        conflict_sched.sweep(study, seeds=3, workers=workers, metrics="holder:letters").results
        for workers in (2, 1)
    )
    assert there["error"].isna().all()
    columns = ["mean_response_time", "letters"]
    pd.testing.assert_frame_equal(there[columns], here[columns])


def test_a_league_and_a_game_run_on_workers(local_ray, study, windows):
    league = conflict_sched.league("root:4", [study], seeds=2, workers=2)
    assert len(league.standings) == 1
    two = {"schedulers.count": 2}
    there, here = (
        conflict_sched.empirical_game(
            study, ["min", "holder:Holder"], seeds=2, fresh_seeds=5, overrides=two, workers=workers
        )
        for workers in (2, 1)
    )
    pd.testing.assert_frame_equal(there.runs, here.runs)


@pytest.mark.parametrize(
    "overrides",
    [
        {"run.engine": "actors"},
        {"run.engine": "live", "live.speed": 100.0, "live.containers": "holder:work"},
    ],
    ids=["actors", "live"],
)
def test_actors_run_and_their_policies_come_back(local_ray, study, windows, overrides):
    result = conflict_sched.run(study, overrides)
    assert result.summary["unfinished_jobs"] == 0
    assert type(result.policies["s0"]["sizing"].worked_in) is PurePosixPath


def test_an_error_that_holds_a_path_comes_back_as_text(local_ray, study, windows):
    with pytest.raises(RunError, match=r"Holder failed on job 0 \(ValueError: /") as caught:
        conflict_sched.run(study, {"run.engine": "actors", "schedulers.parameters.fail": True})
    from_the_actor = caught.value.__cause__.cause
    assert (from_the_actor.__cause__, from_the_actor.__context__) == (None, None)
