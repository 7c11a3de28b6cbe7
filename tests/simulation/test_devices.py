"""GPUs as devices: worked cases under each feature, and brute force."""

import itertools
import random
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched.cluster.cell import empty_cell, fits, slots
from conflict_sched.cluster.devices import MAX_DEVICES
from conflict_sched.experiments.report.report import write_report
from conflict_sched.simulation import setup
from conflict_sched.simulation.gpu_devices import POOLED
from tests.in_process import SMALL, assert_engines_agree, crowded, run_in_process
from tests.simulation.cells import ARCHITECTURES, PLAIN, PROBING, job, rows, simulate, workload

AT_ONCE = {"schedulers.job_time": 0.0}


def node(gpu):
    return {"cpu": 16, "memory": 1, "gpu": gpu}


def starts(result):
    return list(result.jobs["start_time"])


def most_by_trying_all(free, needed, piece):
    """The containers that some devices hold, over every way to choose each one's devices."""
    enough = [number for number, left in enumerate(free) if left >= piece]
    after = (
        tuple(left - piece * (number in chosen) for number, left in enumerate(free))
        for chosen in itertools.combinations(enough, needed)
    )
    return max((1 + most_by_trying_all(one, needed, piece) for one in after), default=0)


@pytest.mark.parametrize("seed", range(5))
def test_slots_are_those_that_brute_force_finds(seed):
    draw = random.Random(seed)
    for _ in range(40):
        free = tuple(draw.choice([0, 2, 5, 7, 10, 10]) for _ in range(draw.randint(1, 4)))
        needed, piece = draw.choice([(1, 4), (1, 6), (1, 10), (2, 10), (3, 10)])
        cell = empty_cell(np.array([[99, 10 * len(free)]]), gpu=1, device=10)
        cell.free[0, 1:] = sum(free), *free
        shape, most = np.array([1, needed * piece]), most_by_trying_all(free, needed, piece)
        assert slots(cell, 0, shape) == most
        assert fits(cell, 0, shape, most)
        assert not fits(cell, 0, shape, most + 1)


@pytest.mark.parametrize("seed", range(10))
def test_a_line_starts_each_job_when_and_where_a_plain_model_does(seed):
    draw = random.Random(seed)
    sizes, running, now = [[8, 8], [8, 8, 4], [8]], [], 0.0
    asked = [(draw.choice([1, 3, 5, 6, 8, 16]), draw.uniform(1, 9)) for _ in range(30)]
    for eighths, seconds in asked:
        needed, piece, chosen = -(-eighths // 8), min(eighths, 8), None
        for now in sorted({now, *(end for _, end, *_ in running if end > now)}):  # noqa: B020
            free = [list(own) for own in sizes]
            for _, end, machine, devices, each in running:
                for number in devices:
                    free[machine][number] -= each * (end > now)
            fitting = [sorted((x, n) for n, x in enumerate(own) if x >= piece) for own in free]
            chosen = next((m for m, own in enumerate(fitting) if len(own) >= needed), None)
            if chosen is not None:
                break
        running.append(
            (now, now + seconds, chosen, [n for _, n in fitting[chosen][:needed]], piece)
        )
    jobs = [job(0, [seconds], gpu=eighths / 8) for eighths, seconds in asked]
    result = simulate(jobs, [node(2), node(2.5), node(1)], AT_ONCE | {"schedulers.queue": "fcfs"})
    assert rows(result.containers, "job_id", "start_time", "machine", "devices") == [
        (number, pytest.approx(start), machine, "|".join(map(str, devices)))
        for number, (start, _, machine, devices, _) in enumerate(running)
    ]


@pytest.mark.parametrize("architecture", [*ARCHITECTURES, *PROBING])
def test_three_shares_of_six_tenths_do_not_run_on_two_devices(architecture):
    result = simulate([job(gpu=0.6)] * 3, [node(2)], {"commit.architecture": architecture})
    first, second, third = sorted(starts(result))
    assert second < first + 10 <= third


def test_a_scheduler_counts_the_devices_of_its_own_claims_in_flight():
    result = simulate([job(gpu=0.6)] * 3, [node(2), node(1)], {"commit.lag": 5.0})
    assert rows(result.containers, "machine", "devices") == [(0, "0"), (0, "1"), (1, "0")]
    assert result.conflicts.empty


@pytest.mark.parametrize("rule", ["borg", "kubernetes"])
def test_only_the_victims_on_the_device_that_is_taken_are_evicted(rule):
    shares = [(0.6, 1), (0.6, 2), (0.3, 5), (0.9, 3)]
    jobs = [job(n, [100], gpu=gpu, priority=rank) for n, (gpu, rank) in enumerate(shares)]
    settings = {"commit.preempt": rule, "commit.production_priority": 9}
    result = simulate(jobs, [node(2)], AT_ONCE | settings)
    assert list(result.tables["evictions"].query("evicted_by == 3")["job_id"]) == [1]
    assert result.containers.query("job_id == 3")["devices"].item() == "1"


def test_a_job_that_passes_the_head_keeps_off_the_device_reserved_for_it():
    """Device 0 is the tighter for the last job, but the head gets it at 10."""
    jobs = [job(0, [10], gpu=0.7), job(0, [99], gpu=0.5), job(1, gpu=1), job(2, [50], gpu=0.3)]
    result = simulate(jobs, [node(2)], AT_ONCE | {"schedulers.queue": "easy"})
    assert starts(result) == [0, 0, 10, 2]
    assert result.containers.query("job_id == 3")["devices"].item() == "1"


def test_whole_devices_are_numbered_and_used_again():
    jobs = [job(0, [5], gpu=1), job(0, [9], gpu=2), job(5, gpu=2), job(5, gpu=0)]
    result = simulate(jobs, [node(4)], AT_ONCE)
    assert list(result.containers["devices"]) == ["0", "1|2", "0|3", ""]


def test_the_background_takes_the_last_devices_first():
    result = simulate([job(0, gpu=0.05)], [node(8)], {"cluster.background": 0.3})
    left = result.machines["gpu"].item()
    assert left % 1 > 0.05
    assert result.containers["devices"].item() == str(int(left))


def test_a_gang_that_only_a_pool_would_hold_is_unschedulable():
    result = simulate([job(0, [1] * 3, gpu=0.6, gang=True)], [node(2)])
    assert result.jobs["status_reason"].item().endswith("and its machines hold 2")


def test_fragmentation_is_the_mean_share_of_gpus_that_a_typical_job_could_not_use():
    """Of two devices, 0.4 is of no use for 10 s, and then 0.8 for 10 s more."""
    result = simulate([job(0, [20], gpu=0.6), job(10, [10], gpu=0.6)], [node(2)], AT_ONCE)
    assert result.summary["gpu_fragmentation"] == pytest.approx(0.6 / 2)
    assert list(result.tables["gpus"]["fragment"]) == pytest.approx([0.4, 0.8, 0.4, 0])
    assert "gpu_fragmentation" not in simulate([job()], [1]).summary


@pytest.mark.parametrize(
    ("devices", "fault"),
    [(["0", "0"], "Over its gpu"), (["0", "2"], "Over its gpu"), (["0", ""], "wrong number")],
)
def test_the_audit_checks_each_device(devices, fault):
    result = simulate([job(gpu=0.6)] * 2, [node(2)])
    result.tables["containers"] = result.containers.assign(devices=devices)
    assert any(fault in one for one in result.audit())


def test_a_saved_run_keeps_its_devices(tmp_path):
    result = simulate([job(gpu=0.6), job(gpu=0), job(gpu=2)], [node(4)])
    result.save(tmp_path / "run")
    loaded = conflict_sched.Result.load(tmp_path / "run")
    assert list(loaded.containers["devices"]) == ["0", "", "1|2"]
    pd.testing.assert_frame_equal(loaded.tables["gpus"], result.tables["gpus"])
    assert loaded.audit() == []


def test_a_request_that_devices_cannot_express_is_refused_by_row(tmp_path):
    path = tmp_path / "jobs.csv"
    head = "job_id,submit_time,tasks,duration,cpu,memory,GPU"
    path.write_text(f"{head}\na,5,1,1,1,1,0.5\nb,0,1,1,1,1,\nc,1,1,1,1,1,1.5\n")
    with pytest.raises(conflict_sched.InputError, match=r"jobs.csv, \w+ 4.*1\.5.*share of one GPU"):
        conflict_sched.workload.load(path)


def test_a_job_that_only_a_pool_would_hold_is_pending_for_gpus():
    pending = simulate([job(gpu=0.6)] * 3, [node(2)]).pending()
    assert pending.filter(like="gpu").to_numpy().tolist() == [[1]]


def test_the_report_shows_fragments(tmp_path):
    simulate([job(0, [20], gpu=0.6), job(10, [10], gpu=0.6)], [node(2)], AT_ONCE).save(
        tmp_path / "run"
    )
    page = write_report(str(tmp_path / "run")).read_text()
    assert "GPU fragmentation" in page
    assert "30.0% of GPUs were fragments" in page


def test_a_stored_request_that_devices_cannot_express_runs_on_a_pool():
    given = workload([job(gpu=1)] * 2, [node(3)])
    stored = replace(given, jobs=given.jobs.assign(gpu=1.5))
    with pytest.warns(UserWarning, match="job 0 asks for gpu 1.5"):
        result = conflict_sched.run(PLAIN, workload=stored)
    assert starts(result) == [1, 2]
    assert result.audit() == []


def sharing():
    given = crowded(40)
    jobs = given.jobs.assign(gpu=np.resize([0.6, 0.3, 0.7, 1, 0], len(given.jobs)))
    return replace(given, jobs=jobs, resources=(*given.resources, "gpu"))


ON_GPUS = {"cluster.resources.gpu": 2, "schedulers.placement": "fgd", "commit.lag": 0.5}
LIVE = ON_GPUS | {"run.engine": "live", "live.speed": 5000.0}


def test_actors_agree_and_a_live_run_replays_on_the_same_devices():
    assert assert_engines_agree(SMALL, ON_GPUS, workload=sharing()).summary["conflicts"] > 0
    live = run_in_process(SMALL, LIVE, workload=sharing())
    assert live.audit() == []
    assert conflict_sched.replay(live, workload=sharing()).containers.equals(live.containers)


def test_a_log_from_before_devices_replays_on_pools(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(setup, "on_devices", lambda _, workload, *__: (workload, POOLED))
        live = run_in_process(SMALL, LIVE, workload=sharing())
    live.tables["commits"] = live.tables["commits"].drop(columns="devices")
    assert conflict_sched.replay(live, workload=sharing()).containers.equals(live.containers)


def test_alibabas_qos_is_a_priority_which_the_default_queue_ignores(shared):
    given = conflict_sched.workload.load(
        shared("traces/alibaba-gpu-2023"), format="alibaba-gpu-2023"
    )
    ranks = given.jobs.groupby("job_class")["priority"].unique().map(sorted)
    assert ranks.to_dict() == {"batch": [0, 1, 2], "service": [3]}
    settings = {"cluster.share": 0.01, "workload.sample": 0.2}
    ranked, plain = (
        conflict_sched.run(settings, workload=one)
        for one in (given, replace(given, jobs=given.jobs.drop(columns="priority")))
    )
    assert ranked.containers.equals(plain.containers)
    assert ranked.audit() == []


def test_means_over_the_nodes_of_a_slurm_job_are_no_shares():
    given = replace(
        workload([job(0, [5] * 5, gpu=0.4, gang=True)], [node(2)]), report={"system": "slurm"}
    )
    assert list(conflict_sched.run(PLAIN, workload=given).jobs["status"]) == ["finished"]


def test_the_most_devices_work_and_more_are_refused_only_if_they_are_shared():
    result = simulate([job(0, [9] * MAX_DEVICES, cpu=0, gpu=0.6)], [node(MAX_DEVICES)])
    assert result.containers["devices"].nunique() == MAX_DEVICES
    assert starts(simulate([job(gpu=70)], [node(80)])) == [1]
    with pytest.raises(conflict_sched.InputError, match=f"limit is {MAX_DEVICES}"):
        simulate([job(gpu=0.5)], [node(80)])
