"""`fgd` and the filling of a cell, against its authors' simulator and published totals."""

import json

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.schedulers.placement.scoring import fgd
from conflict_sched.workload import from_pandas
from tests.simulation.cells import job, simulate

FGD = {"schedulers.placement": "fgd"}


def read_case(folder):
    pods, nodes = (pd.read_csv(folder / f"{name}.csv") for name in ("pods", "nodes"))
    jobs = pd.DataFrame(
        {
            "job_id": pods["name"],
            "submit_time": np.arange(len(pods)),
            "tasks": 1,
            "duration": 1,
            "cpu": pods["cpu_milli"] / 1000,
            "memory": pods["memory_mib"],
            "gpu": pods["num_gpu"] * pods["gpu_milli"] / 1000,
            "gpu_models": pods["gpu_spec"].astype("str").fillna(""),
            "gpu_required": pods["gpu_spec"].notna(),
        }
    )
    names = {"sn": "machine", "memory_mib": "memory", "model": "gpu_model"}
    machines = nodes.rename(columns=names).assign(cpu=nodes["cpu_milli"] / 1000)
    return jobs, machines.drop(columns="cpu_milli")


@pytest.mark.parametrize("name", ["one-node", "tiny", "models", "openb-60"])
def test_every_pod_has_the_node_and_devices_that_the_peer_gave_it(shared, name):
    folder = shared(f"cases/gpu-share/{name}")
    filled = conflict_sched.fill(FGD, workload=from_pandas(*read_case(folder)))
    expected = pd.read_csv(folder / "expected-fgd.csv", dtype={"gpus": "str"})
    ours = filled.steps.merge(filled.result.containers, how="left", on="job_id")
    assert list(ours["job_id"]) == list(expected["name"])
    assert list(ours["machine"].fillna("")) == list(expected["node"].fillna(""))
    assert list(ours["devices"].fillna("").str.replace("|", "-")) == list(
        expected["gpus"].fillna("")
    )
    np.testing.assert_allclose(1000 * ours["allocated"], expected["used_gpu_milli"])
    np.testing.assert_allclose(1000 * ours["fragment"], expected["fragment_milli"], atol=0.006)
    assert filled.result.audit() == []


def test_the_full_case_gives_the_published_totals(shared, tmp_path):
    folder = shared("cases/gpu-share/openb-full-seed42")
    jobs, machines = read_case(folder)
    jobs[~jobs["job_id"].str.contains("-tuned-")].to_csv(tmp_path / "typical.csv", index=False)
    settings = FGD | {"ranking.typical_file": tmp_path / "typical.csv"}
    held = conflict_sched.fill(settings, workload=from_pandas(jobs, machines)).result.containers
    published = json.loads((folder / "case.json").read_text())
    assert round(1000 * held["gpu"].sum()) == published["published_fgd_gpu_milli"]
    assert round(1000 * held["cpu"].sum()) == published["published_fgd_cpu_milli"]
    head = pd.read_csv(folder / "expected-fgd-head.csv")
    assert list(held["machine"][: len(head)]) == list(head["node"])


@pytest.mark.parametrize(("typical", "machine"), [("arrivals", 0), ("workload", 1)])
def test_only_shapes_from_the_whole_workload_foresee_later_jobs(typical, machine):
    """The later jobs need both GPUs of the first machine."""
    machines = [{"cpu": 8, "memory": 1, "gpu": gpus} for gpus in (2, 1)]
    jobs = [job(0, gpu=0.5), *(job(100 * n, gpu=2) for n in range(1, 5))]
    result = simulate(jobs, machines, FGD | {"ranking.typical": typical})
    assert result.containers["machine"][0] == machine


def test_shapes_are_learned_as_jobs_arrive():
    machines = [{"cpu": 8, "memory": 1, "gpu": gpus} for gpus in (2, 1)]
    jobs = [*(job(100 * n, gpu=2) for n in range(4)), job(500, gpu=0.5)]
    assert simulate(jobs, machines, FGD).containers["machine"].iloc[-1] == 1


def test_a_claim_whose_named_device_was_taken_is_a_conflict_though_another_is_free():
    machines = [{"cpu": 8, "memory": 1, "gpu": 2}]
    jobs = [job(0, gpu=0.6, scheduler=name) for name in "ab"]
    named, unnamed = simulate(jobs, machines, FGD), simulate(jobs, machines)
    assert named.conflicts[["cause", "winner"]].values.tolist() == [["no_fit", "a"]]
    assert unnamed.conflicts.empty
    assert list(named.containers["devices"]) == list(unnamed.containers["devices"]) == ["0", "1"]


def test_several_schedulers_fill_a_cell_and_no_loser_is_dropped_while_there_is_room():
    jobs = pd.DataFrame([job(n, gpu=0.5) for n in range(20)]).assign(job_id=range(20))
    machines = pd.DataFrame([{"cpu": 8, "memory": 1, "gpu": 2}] * 4)
    workload = from_pandas(jobs.drop(columns="scheduler"), machines)
    filled = conflict_sched.fill(FGD, {"schedulers.count": 4}, workload=workload)
    assert (filled.allocated, filled.steps["placed"].sum()) == (1, 16)
    assert filled.conflicts_per_job > 0
    assert filled.steps["allocated"].is_monotonic_increasing
    assert filled.steps["requested"].iloc[-1] == 10
    assert filled.result.audit() == []


def test_what_cannot_be_filled_is_refused(tmp_path):
    with pytest.raises(conflict_sched.InputError, match="resource gpu"):
        conflict_sched.fill({"workload.jobs": 3})
    with pytest.raises(conflict_sched.InputError, match="none would be dropped"):
        conflict_sched.fill({"commit.architecture": "sparrow"})
    (tmp_path / "t.csv").write_text("job_id,submit_time,tasks,duration,cpu,memory\n1,0,1,1,1,1\n")
    with pytest.raises(conflict_sched.InputError, match="column gpu"):
        conflict_sched.fill(FGD, {"ranking.typical_file": tmp_path / "t.csv"})


def fill_two_gpus(asked, keys=None, **columns):
    jobs = pd.DataFrame([job(gpu=gpu) for gpu in asked]).assign(job_id=range(len(asked)), **columns)
    cell = {"cluster.machines": 1, "cluster.resources.gpu": 2}
    given = from_pandas(jobs, priority="priority" if "priority" in columns else None)
    return conflict_sched.fill(cell, keys, workload=given)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"schedulers.queue": "backfill"}, "another schedulers.queue"),
        ({"commit.preempt": "kubernetes"}, "remove commit.preempt"),
        ({"cluster.resources.gpu": 64}, "has 64 GPUs. To fill a cell, the limit is 60"),
    ],
)
def test_a_filling_that_is_refused_names_the_cause(keys, message):
    with pytest.raises(conflict_sched.InputError, match=message):
        fill_two_gpus([1, 1], keys, priority=[0, 1])


def test_dropping_is_refused_under_backfill():
    with pytest.raises(conflict_sched.InputError, match=r"drop does not support .*backfill"):
        simulate([job()], [1], {"jobs.drop": True, "schedulers.queue": "backfill"})


def test_a_cell_in_which_nothing_fits_stays_empty():
    filled = fill_two_gpus([4, 4])
    assert (filled.allocated, filled.conflicts_per_job) == (0, 0)
    assert filled.steps[["placed", "requested"]].values.tolist() == [[False, 4], [False, 8]]


@pytest.mark.parametrize(
    ("queue", "placed"), [("ready", [0, 1]), ("easy", [0, 1]), ("priority", [2, 3])]
)
def test_priorities_order_a_filling_only_under_their_queue(queue, placed):
    steps = fill_two_gpus([1] * 4, {"schedulers.queue": queue}, priority=[0, 0, 1, 1]).steps
    assert steps["placed"].tolist() == [True, True, False, False]
    assert steps["job_id"][:2].tolist() == placed


def test_no_job_expires_in_a_filling():
    assert fill_two_gpus([0.5] * 4, expires=0.15).allocated == 1


def test_schedulers_that_learn_share_what_is_kept_for_each_job(monkeypatch):
    made, make = [], fgd._no_scores
    monkeypatch.setattr(fgd, "_no_scores", lambda *given: made.append(make(*given)) or made[-1])
    jobs = [job(10 * n, gpu=0.5, scheduler=name) for n, name in enumerate("ab")]
    simulate(jobs, [{"cpu": 8, "memory": 1, "gpu": 2}], FGD)
    one, other = made
    assert np.shares_memory(one.shape, other.shape)
