"""Edited workloads keep all that was not edited."""

import pickle
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import conflict_sched
from conflict_sched import InputError
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import from_pandas, load, save
from conflict_sched.workload.loading import load_workload

EXAMPLES = Path(__file__).parents[2] / "traces" / "examples"
TASKS = {1: [10.0, 30.0], 2: [5.0], 3: [1.0, 2.0, 9.0], 4: [0.0, 0.0]}
AT_ONCE = {"schedulers": {"sizing": "max", "job_time": 0.0, "container_time": 0.0}}


@pytest.fixture(scope="module")
def uneven():
    jobs = pd.DataFrame({"job_id": TASKS.keys(), "task_durations": TASKS.values()})
    lists = jobs["task_durations"]
    jobs = jobs.assign(tasks=lists.map(len), duration=lists.map(np.mean), cpu=1, memory=1)
    machines = pd.DataFrame({"machine": ["a", "b"], "cpu": 8, "memory": 8, "disk": 4})
    events = pd.DataFrame({"time": [500, 600], "machine": ["a", "b"], "up": False})
    extras = {"notes": pd.DataFrame({"job_id": [3, 1], "note": ["x", "y"]})}
    jobs = jobs.assign(submit_time=[0, 100, 200, 300], weight=2)
    options = {"machine_events": events, "extras": extras, "resources": ["cpu", "memory"]}
    return from_pandas(jobs, machines, name="uneven", **options)


def tasks_of(workload):
    lists = np.split(workload.task_durations, np.cumsum(workload.jobs["tasks"])[:-1])
    return dict(zip(workload.jobs["job_id"], map(list, lists), strict=True))


def example(name):
    if name.endswith(".toml"):
        return load_workload(load_scenario(name.removesuffix(".toml")).workload)
    return load(EXAMPLES / name, **({} if "." in name else {"format": name}))


@pytest.mark.parametrize(
    "name",
    [
        *("alibaba-2018", "alibaba-gpu-2023", "google-2011", "google-2019", "kubernetes"),
        *("wfformat", "example.sacct", "example.swf", "example.tr", "jobs.csv"),
        *("pods.toml", "quotas.toml", "location.toml", "moldable.toml", "demo.toml", "stages.toml"),
    ],
)
def test_its_own_tables_in_another_order_give_the_same_workload(name):
    before = example(name)
    # A job's parents are written in the order of their rows.
    jobs = before.jobs if "parents" in before.jobs else before.jobs[::-1]
    after = before.replace(jobs=jobs, machines=before.machines)
    for table in ("jobs", "machines", "machine_events"):
        if getattr(before, table) is not None:
            pd.testing.assert_frame_equal(
                getattr(after, table), getattr(before, table), check_like=True
            )
    assert after.digest() == before.digest()
    assert (after.name, after.system) == (before.name, before.system)


@settings(max_examples=20, derandomize=True, deadline=None)
@given(
    st.lists(
        st.tuples(st.sampled_from(list(TASKS)), st.integers(0, 2), st.sampled_from([0, 1, 2.5])),
        min_size=1,
        unique_by=lambda edit: edit[0],
    )
)
def test_tasks_follow_their_jobs_through_any_edit(uneven, edits):
    ids, times, factors = map(list, zip(*edits, strict=True))
    jobs = uneven.jobs.set_index("job_id").loc[ids]
    jobs = jobs.assign(submit_time=times, duration=jobs["duration"] * factors)
    expected = {job: [factor * task for task in TASKS[job]] for job, _, factor in edits}
    edited = uneven.replace(jobs=jobs)
    assert tasks_of(edited) == tasks_of(from_pandas(jobs)) == expected
    assert list(edited.jobs["job_id"]) == [job for _, job in sorted(zip(times, ids, strict=True))]
    assert list(edited.extras["notes"]["job_id"]) == [job for job in (3, 1) if job in ids]
    assert tasks_of(uneven) == TASKS


def test_a_round_trip_through_pandas_gives_the_same_run(uneven, tmp_path):
    """Each job takes as long as its longest task, which is not its mean."""
    save(uneven, tmp_path / "w.parquet")
    for source in (uneven, load(tmp_path / "w.parquet"), pickle.loads(pickle.dumps(uneven))):
        again = from_pandas(source.jobs.drop(columns="weight"), source.machines)
        assert list(conflict_sched.run(AT_ONCE, workload=again).jobs["response_time"]) == [
            30,
            5,
            9,
            0,
        ]


def test_a_table_says_that_it_has_lost_them_and_replace_still_has_them(uneven, tmp_path):
    jobs, lost = uneven.jobs.drop(columns="weight"), "those of 2 jobs were uneven"
    assert list(jobs["longest_task"]) == [30, 5, 9, 0]
    jobs.to_parquet(tmp_path / "jobs.parquet")
    jobs.to_csv(tmp_path / "jobs.csv", index=False)
    merged = jobs.merge(pd.DataFrame({"job_id": list(TASKS), "owner": "ann"}))
    stored = pd.read_parquet(tmp_path / "jobs.parquet"), pd.read_csv(tmp_path / "jobs.csv")
    for table in (merged, *stored):
        with pytest.warns(UserWarning, match=lost):
            equal = from_pandas(table)
        assert equal.task_durations is None and equal.resources == ("cpu", "memory")
        assert tasks_of(uneven.replace(jobs=table)) == TASKS
    with pytest.warns(UserWarning, match=f"jobs.csv has lost.*{lost}"):
        load(tmp_path / "jobs.csv")
    with warnings.catch_warnings(action="error"):
        from_pandas(merged.drop(columns="longest_task"))
        from_pandas(merged, task_durations=uneven.task_durations)


def test_the_longest_task_follows_an_edit_and_no_policy_reads_it(uneven):
    slower = uneven.replace(jobs=uneven.jobs.assign(duration=2 * uneven.jobs["duration"])[1:])
    assert list(slower.jobs["longest_task"]) == [10, 18, 0]
    assert list(slower.jobs) == list(uneven.jobs)
    with pytest.raises(conflict_sched.RunError, match="cannot see true durations"):
        conflict_sched.run(
            {"schedulers.sizing": lambda job, _: job["longest_task"]}, workload=uneven
        )


def test_new_jobs_and_new_tasks_are_alike_with_a_warning(uneven):
    jobs = uneven.jobs.assign(tasks=[3, 1, 3, 2])
    jobs = pd.concat([jobs, jobs[2:3].assign(job_id="new")])
    with pytest.warns(UserWarning, match="2 of 5 jobs, such as 1, are new or have another"):
        edited = uneven.replace(jobs=jobs)
    expected = {str(job): tasks for job, tasks in TASKS.items()}
    assert tasks_of(edited) == expected | {"1": [20] * 3, "new": [4] * 3}
    assert list(edited.extras["notes"]["job_id"]) == ["3", "1"]
    given = uneven.replace(jobs=jobs[:1], task_durations=[0, 0, 60])
    assert tasks_of(given) == {1: [0, 0, 60]}


def test_machines_take_their_events_along_and_titles_tell_of_the_edit(uneven):
    edited = uneven.replace(machines=uneven.machines[1:], name="half")
    assert edited.machine_events.to_dict("list") == {"time": [600], "machine": ["b"], "up": [False]}
    assert tasks_of(edited) == TASKS
    assert "half, machines edited" in repr(conflict_sched.sweep(AT_ONCE, workload=edited))


def test_a_new_column_is_a_resource_if_the_machines_have_it(uneven):
    edited = uneven.replace(jobs=uneven.jobs.assign(disk=1, mine=3))
    assert edited.resources == ("cpu", "memory", "disk")
    assert edited.replace(jobs=edited.jobs.drop(columns="disk")).resources == ("cpu", "memory")


def test_the_graph_is_that_of_the_new_jobs():
    jobs = pd.DataFrame({"job_id": ["a", "b"], "parents": ["", "a"], "duration": [10, 5]})
    chain = from_pandas(jobs.assign(submit_time=0, tasks=1, cpu=1, memory=1))
    turned = chain.replace(jobs=chain.jobs.assign(parents=["b", ""]))
    assert np.array(chain.graph.edges()).tolist() == [[0], [1]]
    assert np.array(turned.graph.edges()).tolist() == [[1], [0]]
    with pytest.raises(InputError, match="b follows a, but no job has that id"):
        chain.replace(jobs=chain.jobs[1:])


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda w: {"jobs": w.jobs.assign(cpu=-1)}, "cpu"),
        (lambda w: {"jobs": w.jobs.drop(columns="memory")}, "no column memory"),
        (lambda w: {"jobs": w.jobs.assign(job_id=1)}, "job_id"),
        (lambda w: {"jobs": w.jobs.assign(gpu=1)}, "machines has no column gpu"),
        (lambda w: {"jobs": w.jobs.to_dict()}, "must be a pandas DataFrame"),
        (lambda w: {"machines": w.machines.drop(columns="cpu")}, "no column cpu"),
        (lambda _: {"task_durations": [1, 2]}, "8 tasks, but 2"),
    ],
)
def test_a_bad_edit_is_refused(uneven, edit, message):
    with pytest.raises(InputError, match=message):
        uneven.replace(**edit(uneven))


def test_pods_cannot_fall_out_of_step_with_their_job():
    pods = example("pods.toml")
    with pytest.raises(InputError, match="lists each job's pods"):
        pods.replace(jobs=pods.jobs.assign(tasks=pods.jobs["tasks"] + 1))
