"""Windows, samples and scaling, and the figures that describe a workload."""

import numpy as np
import pandas as pd
import pytest

from conflict_sched import InputError
from conflict_sched.workload import describe, from_pandas, plot
from conflict_sched.workload.description import change_lines
from conflict_sched.workload.loading import apply_settings
from conflict_sched.workload.plots import demand
from conflict_sched.workload.settings import WorkloadSettings

N = np.arange(11)
# A job every 10 s from 1000 s on. Job n has two tasks, of n and 20 - n seconds.
STEADY = from_pandas(
    pd.DataFrame({"job_id": N, "submit_time": 1000 + 10 * N}).assign(
        tasks=2, duration=10, cpu=1, memory=3
    ),
    pd.DataFrame({"cpu": [4, 4], "memory": 8}),
    task_durations=np.column_stack([N, 20 - N]).ravel(),
    machine_events=pd.DataFrame(
        [(1001, 0, False), (1002, 1, False), (1003, 0, True), (1040, 1, True)],
        columns=["time", "machine", "up"],
    ),
    extras={"pods": pd.DataFrame({"job_id": N}), "site": pd.DataFrame({"racks": [2]})},
)


def reshaped(**keys):
    return apply_settings(STEADY, WorkloadSettings(**keys))


def test_a_window_keeps_tasks_extras_and_the_machines_that_are_down():
    window = reshaped(start=20, end=50)
    assert window.task_durations.tolist() == [2, 18, 3, 17, 4, 16]
    assert window.extras["pods"]["job_id"].tolist() == [2, 3, 4]
    assert len(window.extras["site"]) == 1
    assert window.machine_events.to_numpy().tolist() == [[1020, 1, False], [1040, 1, True]]


def test_a_smaller_sample_is_part_of_a_larger_one():
    small, large = (set(reshaped(sample=share).jobs["job_id"]) for share in (0.3, 0.7))
    assert (len(small), len(large)) == (3, 8)
    assert small < large


def test_scaling_states_the_load_before_and_after():
    assert change_lines(reshaped(load_scale=2).report) == [
        "load scaled by 2: 11 jobs (load: cpu 2.2, memory 6.6) "
        "-> 11 jobs (load: cpu 4.4, memory 13.2)"
    ]


def test_deadlines_and_estimates():
    jobs = reshaped(deadline_factor=2, estimate_error=4).jobs
    assert (jobs["deadline"] - jobs["submit_time"]).tolist() == (2 * (20 - N)).tolist()
    assert set(jobs["estimate"]) == {2.5, 40}


@pytest.mark.parametrize("keys", [{"start": 101}, {"warmup": 101}])
def test_settings_that_leave_no_job_are_refused(keys):
    with pytest.raises(InputError, match="after 100 s"):
        reshaped(**keys)


def test_figures():
    figures = describe(STEADY)
    assert (figures["jobs"], figures["tasks"], figures["task_seconds"]) == (11, 22, 220)
    assert figures["capacity"] == {"cpu": 8, "memory": 16}
    assert figures["distributions"]["task duration"]["max"] == 20
    assert describe(STEADY.take(N[:0]))["distributions"] == {}


def test_plotted_demand_counts_the_tasks_that_would_be_running():
    starts = np.repeat(10 * N, 2)
    running = [((starts <= t) & (t < starts + STEADY.task_durations)).sum() for t in range(100)]
    assert demand(STEADY)["memory"] == pytest.approx(3 * np.array(running))


def test_one_job_that_takes_no_time_can_be_plotted():
    figure = plot(from_pandas(STEADY.jobs[:1].assign(duration=0)))
    figure.canvas.draw()
    assert len(figure.axes) == 6
