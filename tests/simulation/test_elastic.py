"""Jobs that are sized again while they run."""

import pytest

from tests.simulation.cells import job, rows, simulate

ELASTIC = {"jobs.elastic": True, "schedulers.job_time": 0.0}


def held_at(result, job_id, time):
    return len(result.containers.query(f"job_id == {job_id} and start_time <= {time} < end_time"))


@pytest.mark.parametrize("sizing", ["max", "free:1", "nash", lambda job, view: view.tasks_left])
def test_a_job_grows_when_room_appears(sizing):
    jobs = [job(0, [50] * 6, gang=True), job(1, [100] * 16, gang=False)]
    keys = {"schedulers.sizing": sizing, "jobs.patience": 1}
    result = simulate(jobs, [8], ELASTIC | keys)
    assert held_at(result, 1, 40) <= 2 < held_at(result, 1, 60)
    assert result.jobs["finish_time"][1] < simulate(jobs, [8], keys).jobs["finish_time"][1]


def test_a_job_sheds_containers_between_tasks_and_loses_no_work():
    def yielding(job, view):
        return 1 if view.held and view.now < 100 else job.tasks

    jobs = [job(0, [70] * 12), job(65, [10])]
    result = simulate(jobs, [4], ELASTIC | {"schedulers.sizing": yielding})
    assert [held_at(result, 0, time) for time in (69, 70.5)] == [4, 1]
    assert "lost_work" not in result.jobs and result.jobs["idle_time"].sum() == 0


def test_sizing_again_takes_a_decision():
    jobs = [job(0, [50] * 6), job(5, [100] * 8)]
    keys = {
        "schedulers.sizing": "free:1",
        "schedulers.job_time": 2.0,
        "schedulers.container_time": 0.5,
    }
    result = simulate(jobs, [8], ELASTIC | keys)
    # Room appears at 55 s, is noticed 1 s later, and six more containers take 5 s to place.
    assert rows(result.attempts.query("job_id == 1"), "start_time", "end_time", "accepted") == [
        (5, 8, 2),
        (56, 61, 6),
    ]


@pytest.mark.parametrize(("released", "resizes"), [(2, 0), (3, 1)])
def test_a_job_is_sized_again_once_the_free_share_has_grown_by_a_quarter(released, resizes):
    # Ten of twenty CPUs are free, and then twelve or thirteen.
    jobs = [job(0, [50], released), job(0, [999], 9 - released), job(1, [100] * 2)]
    result = simulate(jobs, [20], ELASTIC | {"schedulers.sizing": "min"})
    assert result.jobs["resizes"][2] == resizes


@pytest.mark.parametrize(("arrival", "resizes"), [(30, 0), (70, 1)])
def test_a_job_that_finds_no_room_has_others_sized_again_after_a_minute(arrival, resizes):
    jobs = [job(0, [100] * 2), job(arrival, [1])]
    result = simulate(jobs, [1], ELASTIC | {"schedulers.sizing": "min"})
    assert result.jobs["resizes"][0] == resizes


def test_the_audit_sees_more_containers_at_once_than_a_job_was_given():
    result = simulate([job(0, [10] * 4)], [4], ELASTIC)
    result.tables["jobs"] = result.jobs.assign(containers=3)
    assert "More containers" in result.audit()[0]


@pytest.mark.parametrize(("serial", "cpu"), [(0.0, 8), (1.0, 1)])
def test_nash_gives_a_container_more_cores_only_if_they_help(serial, cpu):
    keys = {"schedulers.sizing": "nash", "moldable.serial_fraction": serial}
    result = simulate([job(0, [100] * 2, 2, cpu_min=1, cpu_max=8)], [8, 8], keys)
    assert result.containers["cpu"].tolist() == [cpu] * 2


def test_nash_trades_cores_for_containers_when_room_is_short():
    keys = {"schedulers.sizing": "nash", "moldable.serial_fraction": 0.5}
    result = simulate([job(0, [100] * 8, 4, cpu_min=1, cpu_max=8)], [8], keys)
    assert result.containers["cpu"].tolist() == [1] * 8
