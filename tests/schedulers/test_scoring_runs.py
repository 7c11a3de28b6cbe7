"""GPU models, transfer times and labels in whole runs."""

from pathlib import Path

import pandas as pd
import pytest

from conflict_sched import run
from conflict_sched.cluster.labels.wishes import NODE, PREFERRED, REQUIRED
from conflict_sched.errors import InputError
from conflict_sched.scenario.policies import PLACEMENT
from conflict_sched.workload import from_pandas
from tests.in_process import assert_engines_agree, run_in_process

EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE_OF = {"ScheduleSimPy": "gpu-models", "GPUACS": "host-ranking", "geolocate": "location"}
EXAMPLE = {
    policy.name: EXAMPLES / f"{EXAMPLE_OF[policy.source]}.toml"
    for policy in PLACEMENT
    if policy.builder.startswith(("scoring.", "location")) and policy.source in EXAMPLE_OF
}
OURS = list(EXAMPLE)
T4 = {"cpu": [8], "memory": 8, "gpu": 2, "gpu_model": "T4"}
WORLD = {
    "machine": ["braga", "lisbon", "madrid", "tokyo", "nowhere"],
    "cpu": [2, 2, 2, 8, 64],
    "memory": 64,
    "labels": [f"{NODE}/city={city}" for city in ("Braga", "Lisboa", "Madrid", "Tokyo")] + [""],
}


def simulate(machines, placement="first-fit", overrides=None, **jobs):
    usual = {"job_id": [0], "submit_time": 0, "tasks": 1, "duration": 10, "cpu": 1, "memory": 1}
    schedulers = {"count": 1, "sizing": "max", "job_time": 0.5, "container_time": 0.0}
    workload = from_pandas(pd.DataFrame(usual | jobs), pd.DataFrame(machines))
    result = run(
        {"schedulers": schedulers | {"placement": placement}}, overrides, workload=workload
    )
    assert result.audit() == []
    return result


@pytest.mark.parametrize("placement", ["first-fit", "lrp", "rccs"])
@pytest.mark.parametrize(
    ("models", "slowdown", "gpus"),
    [("", 1, 1), ("P100|t4", 1, 1), ("P100, T4", 1, 1), ("P100", 3.6, 0)],
)
def test_a_mismatch_is_slower_and_takes_no_gpu(placement, models, slowdown, gpus):
    result = simulate(T4, placement, gpu=1, gpu_models=models, transfer_time=2)
    assert result.summary["mean_response_time"] == pytest.approx(0.5 + 2 + slowdown * 10)
    assert list(result.containers["gpu"]) == [gpus]
    assert result.summary.get("mismatched_containers", 0) == 1 - gpus


def test_each_container_has_its_own_pace_and_fetches_once():
    machines = T4 | {"cpu": [1, 1], "gpu_model": ["T4", "A10"], "transfer_time": [1, 3]}
    overrides = {"schedulers.sizing": "cap:2", "jobs.release": "container"}
    overrides["ranking.mismatch_slowdown"] = 2
    containers = simulate(machines, overrides=overrides, tasks=4, gpu=1, gpu_models="T4").containers
    assert list(containers["end_time"]) == [0.5 + 1 + 20, 0.5 + 3 + 40]
    assert list(containers["gpu"]) == [1, 1]


def test_bookings_refuse_what_they_would_not_charge():
    with pytest.raises(InputError, match="does not support GPU models"):
        simulate(T4, "pods-topsis", gpu=1, gpu_models="A10")


def test_without_links_a_dataset_crosses_one_switch():
    machines = {"cpu": [1, 1, 0], "memory": 1, "transfer_time": [4, 2, 1]}
    machines["labels"] = ["dataset=logs", "", "dataset=logs"]
    overrides = {"jobs.release": "container"}
    result = simulate(machines, overrides=overrides, tasks=2, labels="dataset=logs")
    assert list(result.containers["end_time"]) == [10.5, 10.5 + 1 + 2]


def test_data_that_cannot_arrive_is_refused():
    machines = {"cpu": [1, 1], "memory": 1, "labels": ["dataset=logs", ""]}
    with pytest.raises(InputError, match="Give a machine the label dataset=maps"):
        simulate(machines, labels="dataset=maps")
    with pytest.raises(InputError, match="no path from the dataset 'logs' to the machine '1'"):
        simulate(machines, overrides={"ranking.links": [[0, "hub", 1]]}, labels="dataset=logs")


def test_location_fills_one_tier_after_another():
    result = simulate(WORLD, "location", tasks=7, labels=f"{PREFERRED}=Braga--")
    expected = ["braga"] * 2 + ["lisbon"] * 2 + ["madrid"] * 2 + ["tokyo"]
    assert list(result.containers["machine"]) == expected


def test_location_draws_evenly_within_a_tier():
    jobs = {"job_id": range(600), "submit_time": range(0, 12000, 20), "labels": f"{PREFERRED}=--EU"}
    counts = simulate(WORLD, "location", **jobs).containers["machine"].value_counts()
    assert sorted(counts.index) == ["braga", "lisbon", "madrid"]
    assert counts.between(160, 240).all()


@pytest.mark.parametrize(
    ("placement", "machines"),
    [("location", ["braga", "lisbon", "tokyo"]), ("naive-location", ["braga", "tokyo", "braga"])],
)
def test_naive_location_waits_for_a_full_machine_but_not_for_a_small_one(placement, machines):
    result = simulate(
        WORLD, placement, job_id=range(3), cpu=[2, 2, 4], labels=f"{PREFERRED}=Braga--"
    )
    assert list(result.containers["machine"]) == machines


def test_location_needs_labelled_machines():
    with pytest.raises(InputError, match=f"have the label {NODE}"):
        simulate(T4, "location")


@pytest.mark.parametrize("placement", ["random", "first-fit", "best-fit", "worst-fit", *OURS])
def test_required_labels_bind_every_placement(placement):
    labels = [f"{REQUIRED}=-PT-"] * 6 + [f"{REQUIRED}=-BR-", "disk=ssd"]
    with pytest.warns(UserWarning, match="No machine has the label disk=ssd"):
        result = simulate(WORLD, placement, job_id=range(8), labels=labels)
    assert set(result.containers["machine"]) == {"braga", "lisbon"}
    assert list(result.jobs["status"]) == ["finished"] * 6 + ["unschedulable"] * 2


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (f"{NODE}/city=Madrid;disk=ssd", "outside its required location"),
        (f"{NODE}/city=Braga;disk=hdd", "lacks its labels"),
    ],
)
def test_the_audit_finds_a_container_on_the_wrong_machine(labels, message):
    machines = T4 | {"labels": f"{NODE}/city=Porto;disk=ssd"}
    result = simulate(machines, labels=f"{REQUIRED}=Braga-PT-;disk=ssd")
    result.machines["labels"] = labels
    [fault] = result.audit()
    assert message in fault


@pytest.mark.parametrize("placement", OURS)
@pytest.mark.parametrize(
    "overrides",
    [
        {},
        {"ranking.top": 4, "schedulers.refresh": 5, "commit.detect": "sequence"},
        {"commit.architecture": "partitioned", "schedulers.count": 2, "jobs.tasks": "pull"},
        {"commit.architecture": "offers"},
        {"commit.architecture": "apollo"},
    ],
)
def test_the_examples_pass_their_audit(placement, overrides):
    result = run(EXAMPLE[placement], overrides | {"schedulers.placement": placement})
    assert result.audit() == []
    assert result.summary["finished_jobs"] > 0.8 * result.summary["jobs"]


@pytest.mark.parametrize("placement", OURS)
def test_every_placement_runs_on_the_other_engines(placement):
    overrides = {"schedulers.placement": placement, "ranking.top": 2}
    expected = assert_engines_agree(EXAMPLE[placement], overrides)
    live = run_in_process(EXAMPLE[placement], overrides | {"run.engine": "live", "live.speed": 1e4})
    assert live.audit() == []
    assert live.summary["finished_jobs"] == expected.summary["finished_jobs"]


@pytest.mark.parametrize("placement", ["lrp", "bra", "dics", "kcss", "odcs", "rccs"])
def test_every_pod_of_the_alibaba_trace_runs(shared, placement):
    workload = {"format": "alibaba-gpu-2023", "path": shared("traces/alibaba-gpu-2023")}
    result = run({"workload": workload, "schedulers": {"sizing": "max", "placement": placement}})
    assert result.audit() == []
    # One pod requires a GPU model, and more CPU than any machine with that model has.
    assert result.summary["finished_jobs"] == 8152 - 897 - 1
    jobs = result.jobs.merge(result.containers[["job_id", "machine"]]).merge(
        result.machines[["machine", "gpu_model"]]
    )
    pairs = zip(jobs["gpu_models"], jobs["gpu_model"], strict=True)
    wrong = pd.Series([bool(names) and own not in names.split("|") for names, own in pairs])
    assert result.summary["mismatched_containers"] == wrong.sum()
    seconds = (jobs["finish_time"] - jobs["start_time"]).to_numpy()
    assert seconds == pytest.approx(jobs["duration"] * (1 + 2.6 * wrong), abs=1e-6)
