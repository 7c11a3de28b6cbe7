"""Every format runs to the end, and passes the audit."""

import pytest

import conflict_sched
from conflict_sched.workload import load

MAX = {"schedulers.sizing": "max"}


def replay(workload, overrides=MAX):
    result = conflict_sched.run(overrides=overrides, workload=workload)
    assert result.audit() == []
    unfinished = result.jobs.query("status != 'finished'")
    # One of Alibaba's pods is larger than every machine of the GPU model that it requires.
    assert unfinished["job_id"].tolist() in ([], ["openb-pod-1639"])
    return result


@pytest.mark.parametrize("name", ["example.tr", "alibaba-gpu-2023", "google-2011", "google-2019"])
def test_the_examples(examples, name):
    replay(load(examples / name))


def test_own_jobs_on_own_machines(examples):
    machines = {"cluster.machines_file": examples / "machines.csv"}
    assert len(replay(load(examples / "jobs.csv"), MAX | machines).machines) == 9


def test_rigid_jobs_keep_their_size_and_start_together(examples):
    result = replay(load(examples / "example.swf"), {"schedulers.sizing": "min"})
    starts = result.containers.groupby("job_id")["start_time"]
    assert starts.size().to_dict() == {1: 8, 2: 4, 4: 16}
    assert (starts.nunique() == 1).all()


def test_the_warm_up_runs_but_is_not_measured(examples):
    result = conflict_sched.run(
        None, MAX | {"workload.warmup": 5}, workload=load(examples / "example.tr")
    )
    assert (result.jobs["status"] == "finished").all()
    # The last job alone: a decision of 0.12 s, and a longest task of 10 s.
    assert result.summary["mean_response_time"] == pytest.approx(10.12)


@pytest.mark.parametrize(
    ("name", "keys"),
    [
        ("alibaba-gpu-2023", {}),
        ("swf/NASA-iPSC-1993-3.1-cln.swf.gz", {}),
        ("swf/LLNL-Thunder-2007-1.1-cln.swf.gz", {"end": 1e6}),
        ("tr/GOOG_subtrace.tr", {"sample": 0.1}),
    ],
)
def test_the_public_traces(shared, name, keys):
    replay(load(shared(f"traces/{name}"), **keys))
