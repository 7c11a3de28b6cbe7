"""A batch log with no other setting: its system, its cell, and real Slurm's waits."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError
from conflict_sched.scenario.loading import load_scenario
from conflict_sched.workload import from_pandas, load

OWN_RUNS = Path(__file__).parents[1] / "cases" / "slurm"
DAY, EPOCH = 86_400, 1_767_225_600
CELL = {"cluster": {"machines": 1, "cpu": 8, "memory": 64}, "schedulers.queue": "easy"}
CONF = "NodeName=n[1-2] CPUs=8 RealMemory=8192\n"


@pytest.fixture
def log(tmp_path):
    """Writes rows under a header. A number in a column of times counts from the year's start."""

    def write(header, *rows):
        is_time = [name in ("Submit", "Eligible", "Start", "End") for name in header.split("|")]
        lines = (
            "|".join(str(EPOCH + x if timed else x) for x, timed in zip(row, is_time, strict=True))
            for row in rows
        )
        (tmp_path / "log.sacct").write_text("\n".join([header, *lines]) + "\n")
        return load(tmp_path / "log.sacct")

    return write


@pytest.fixture
def conf(tmp_path):
    def write(text):
        (tmp_path / "slurm.conf").write_text(text)
        return {"cluster.machines_file": tmp_path / "slurm.conf"}

    return write


def replay(workload, keys=None):
    result = conflict_sched.run(keys, workload=workload)
    assert result.audit() == []
    return result


def test_a_log_takes_its_systems_defaults_and_any_key_still_counts(log):
    jobs = log("JobID|Submit|ElapsedRaw|NCPUS", (1, 0, 10, 1))

    def chosen(keys):
        found = replay(jobs, {"cluster": CELL["cluster"]} | keys).scenario["schedulers"]
        return [found[key] for key in ("system", "queue", "count", "job_time")]

    assert chosen({}) == ["slurm", "backfill", 1, 0]
    assert chosen({"schedulers.queue": "ready"}) == ["slurm", "ready", 1, 0]
    assert chosen({"schedulers.count": 3}) == ["slurm", "backfill", 3, 0]
    assert chosen({"schedulers.system": "batch"}) == ["batch", "easy", 1, 0]
    assert chosen({"schedulers.system": "none"}) == ["none", "ready", 8, 0.1]
    assert chosen({"commit.architecture": "sparrow"}) == ["none", "ready", 8, 0.1]
    with pytest.raises(InputError, match="does not support"):
        chosen({"commit.architecture": "sparrow", "schedulers.system": "slurm"})


def test_an_swf_log_neither_starves_a_wide_job_nor_lets_a_twin_pass(tmp_path):
    jobs = [(0, 1), (1, 4), *((60 * n, 1) for n in range(1, 30))]
    lines = [f"{n} {t} -1 100 {p} -1 -1 {p} 100" + " -1" * 9 for n, (t, p) in enumerate(jobs, 1)]
    (tmp_path / "log.swf").write_text("\n".join(["; MaxProcs: 4", *lines]))
    starts = replay(load(tmp_path / "log.swf")).jobs["start_time"]
    assert starts[1] == 100 and starts.is_monotonic_increasing


def test_a_table_of_gangs_with_recorded_starts_is_a_batch_log():
    jobs = pd.DataFrame({"job_id": [1, 2, 3], "submit_time": [0, 1, 60], "tasks": [1, 8, 1]})
    jobs = jobs.assign(duration=100, cpu=1, memory=1, gang=True, recorded_start=[0, 100, 200])
    result = replay(from_pandas(jobs), {"cluster": CELL["cluster"]})
    assert result.jobs["start_time"].tolist() == [0, 100, 200]
    for other in (jobs.drop(columns="recorded_start"), jobs.assign(gang=[True, True, False])):
        assert from_pandas(other).system == "none"


def test_a_scenario_takes_the_format_from_the_path_beside_it(tmp_path):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs" / "one.sacct").write_text("JobID|Submit|ElapsedRaw|NCPUS\n1|0|10|1\n")
    (tmp_path / "site.toml").write_text('workload.path = "logs"')
    assert load_scenario(tmp_path / "site.toml").workload.format == "sacct"
    stated = load_scenario(tmp_path / "site.toml", {"workload.format": "swf"})
    assert stated.workload.format == "swf"
    with pytest.raises(InputError, match=r"workload\.path"):
        load_scenario({"workload.path": 3})


def test_a_saved_run_repeats_and_a_sweep_keeps_each_arms_system(log, tmp_path):
    log("JobID|Submit|ElapsedRaw|NCPUS", *((n, n, 100, 5) for n in range(6)))
    source = {"workload": {"format": "sacct", "path": tmp_path / "log.sacct"}}
    source["cluster"] = CELL["cluster"]
    first = conflict_sched.run(source, out=tmp_path / "run")
    assert conflict_sched.run(tmp_path / "run" / "scenario.toml").jobs.equals(first.jobs)
    vary = {"schedulers.system": ["auto", "batch"]}
    waits = conflict_sched.sweep(source, vary).results["mean_start_delay"].tolist()
    assert waits == [first.summary["mean_start_delay"], 247.5]


@pytest.mark.parametrize("sign", ["AllocTRES", "NodeList", "User"])
def test_a_job_that_was_cancelled_while_pending_is_left_out(log, sign):
    ran = {"AllocTRES": "cpu=4", "NodeList": "n1", "User": "ann"}[sign]
    rows = [(1, 0, 9, 4, "COMPLETED", ran), (2, 5, 0, 8, "CANCELLED by 7", "")]
    rows += [(3, 6, 0, 4, "FAILED", ran)]
    assert log(f"JobID|Submit|ElapsedRaw|NCPUS|State|{sign}", *rows).jobs["job_id"].tolist() == [
        1,
        3,
    ]


def test_a_dependent_job_arrives_when_it_became_eligible(log):
    rows = [(1, 0, 0, 0, 36_000, 4), (2, 1, 36_000, 36_000, 100, 4), (3, 60, 60, 60, 100, 4)]
    jobs = replay(log("JobID|Submit|Eligible|Start|ElapsedRaw|NCPUS", *rows), CELL).jobs
    assert jobs["start_time"].tolist() == jobs["submit_time"].tolist() == [0, 60, 36_000]


def test_a_job_from_before_the_export_only_warms_up_the_cell(log):
    rows = [(1, -30 * DAY, -30 * DAY, 30 * DAY + 60, 1)]
    rows += [(2 + n, n * DAY, n * DAY, DAY, 6) for n in range(7)]
    jobs = log("JobID|Submit|Start|ElapsedRaw|NCPUS", *rows)
    summary = replay(jobs, CELL).summary
    assert summary["jobs"] == 7 and summary["utilisation"] == pytest.approx(6 / 8, abs=1e-3)
    assert replay(jobs, CELL | {"workload.load_scale": 2}).summary["jobs"] == 7
    assert replay(jobs, CELL | {"workload.warmup": 0}).summary["jobs"] == 8
    assert "carried_over" not in log("JobID|Submit|Start|ElapsedRaw|NCPUS", *rows[1:]).jobs


@pytest.mark.parametrize(("longest", "start"), [("INFINITE", 39_600), ("2:00:00", 20)])
def test_a_job_without_a_limit_is_planned_for_its_partitions(log, conf, longest, start):
    rows = [(1, 0, "10:00:00", 4, "10:00:00", "a"), (2, 10, "1:00:00", 8, "1:00:00", "a")]
    rows += [(3, 20, "1:00:00", 4, "UNLIMITED", "b")]
    keys = conf(f"{CONF}PartitionName=a Nodes=n1\nPartitionName=b Nodes=n1 MaxTime={longest}")
    jobs = log("JobID|Submit|Elapsed|NCPUS|Timelimit|Partition", *rows)
    assert replay(jobs, keys | {"schedulers.queue": "easy"}).jobs["start_time"][2] == start


@pytest.mark.parametrize("limit", ["MaxNodes=1", "MaxTime=59"])
def test_a_job_beyond_its_partitions_limit_never_starts(log, conf, limit):
    rows = [(1, 0, 9, 2, 2, "1:00:00", "a"), (2, 0, 9, 1, 1, "59:00", "a")]
    jobs = log("JobID|Submit|ElapsedRaw|NNodes|NCPUS|Timelimit|Partition", *rows)
    ended = replay(jobs, conf(f"{CONF}PartitionName=a Nodes=ALL {limit}")).jobs
    assert ended["status"].tolist() == ["unschedulable", "finished"]
    assert "its partition allows" in ended["status_reason"][0]


def test_a_partition_can_be_exclusive_or_of_a_higher_tier(log, conf):
    rows = [(1, 0, 100, 1, "low"), (2, 1, 100, 1, "low"), (3, 2, 100, 1, "high")]
    text = f"{CONF}PartitionName=DEFAULT Nodes=n1 OverSubscribe=EXCLUSIVE\n"
    text += "PartitionName=low\nPartitionName=high PriorityTier=2"
    jobs = replay(log("JobID|Submit|ElapsedRaw|NCPUS|Partition", *rows), conf(text)).jobs
    assert (jobs["start_time"] // 100).tolist() == [0, 2, 1]


def test_exclusive_is_read_from_the_command_that_submitted_the_job(log):
    lines = (
        "sbatch --exclusive a.sh",
        "sbatch --exclusive=user a.sh",
        "sbatch --wrap x --exclusive",
    )
    jobs = log(
        "JobID|Submit|ElapsedRaw|NCPUS|SubmitLine", *((n, n, 9, 1, x) for n, x in enumerate(lines))
    )
    assert jobs.jobs["exclusive"].tolist() == [True, False, False]


def test_a_sites_timers_and_fair_share_are_defaults(log, conf):
    text = f"{CONF}SchedulerParameters=bf_interval=5,sched_interval=9\n"
    keys = conf(text + "PriorityType=priority/multifactor\nPriorityWeightFairshare=10")
    keys["slurm.sched_interval"] = 2
    found = replay(log("JobID|Submit|ElapsedRaw|NCPUS|User", (1, 0, 9, 1, "a")), keys).scenario
    assert (found["slurm"]["bf_interval"], found["slurm"]["sched_interval"]) == (5, 2)
    assert found["schedulers"]["half_life"] == 7 * DAY
    ranked = log("JobID|Submit|ElapsedRaw|NCPUS|User|Priority", (1, 0, 9, 1, "a", 5))
    assert replay(ranked, keys).scenario["schedulers"]["half_life"] == 0


@pytest.mark.parametrize(
    ("sizes", "cpus"), [((64, 32), [64, 32]), ((64, 64), [48, 48]), ((96,), []), ((64, 16), [])]
)
def test_a_job_has_its_number_of_nodes_in_equal_shares_if_they_hold_them(log, conf, sizes, cpus):
    jobs = log("JobID|Submit|ElapsedRaw|NNodes|NCPUS", (1, 0, 9, 2, 96))
    keys = conf("\n".join(f"NodeName=n{n} CPUs={size}" for n, size in enumerate(sizes)))
    assert replay(jobs, keys).containers.groupby("machine")["cpu"].sum().tolist() == cpus


def test_a_heterogeneous_job_starts_together_in_each_of_its_runs(log):
    rows = [
        (5, 0, 3600, 4),
        ("7+0", 5, 9, 2),
        ("7+1", 6, 9, 4),
        ("7+0", 5000, 9, 2),
        ("7+1", 5000, 9, 4),
    ]
    jobs = replay(log("JobID|Submit|ElapsedRaw|NCPUS", *rows), CELL).jobs
    assert jobs["start_time"].tolist() == [0, 3600, 3600, 5000, 5000]


def test_ids_that_a_spreadsheet_has_made_decimal_are_not_steps(log):
    assert (
        len(log("JobID|Submit|ElapsedRaw|NCPUS", ("101.0", 0, 9, 4), ("102.0", 5, 9, 4)).jobs) == 2
    )
    assert len(log("JobID|Submit|ElapsedRaw|NCPUS", ("101", 0, 9, 4), ("101.0", 0, 9, 4)).jobs) == 1


def test_the_cell_is_the_most_that_ran_on_each_node(log):
    rows = [
        (1, 0, 0, 10, "a", "cpu=8,mem=4G,node=2", "n[9-10]"),
        (2, 0, 5, 10, "b", "cpu=3,mem=1G,node=1", "n10"),
        (3, 0, 10, 10, "a", "cpu=2,mem=9G,node=1", "n9"),  # as the first ends
        (4, 0, 10, 0, "c", "cpu=6,mem=1G,node=1", "n11"),
    ]
    header = "JobID|Submit|Start|ElapsedRaw|Partition|AllocTRES|NodeList"
    assert log(header, *rows).machines.to_numpy().tolist() == [
        ["n9", 4, 9, "a"],
        ["n10", 7, 3, "a|b"],
        ["n11", 6, 1, "c"],
    ]


NODES = "JobID|Submit|Start|ElapsedRaw|Partition|NNodes|NCPUS|NodeList"
RAN = [(1, 0, 0, 10, "a", 1, 4, "n1"), (2, 0, 0, 10, "b", 1, 2, "n2")]


@pytest.mark.parametrize("odd", ["", "(null)", "n[1-+", "n[1-2]", "n[1-99999999999]", "n[2-1]"])
def test_a_faulty_list_of_nodes_loses_only_its_own_job_from_the_cell(log, odd):
    found = log(NODES, *RAN, (3, 20, 20, 10, "a", 1, 1, odd))
    assert found.machines.to_numpy().tolist() == [["n1", 4, 0, "a"], ["n2", 2, 0, "b"]]
    assert found.report["notes"]["jobs whose NodeList does not name each of their nodes"] == 1


def test_a_log_that_was_saved_again_has_the_same_cell(tmp_path):
    row = f"1| {EPOCH}.0| {EPOCH + 5}.0| 10| a| 1| 4| n1"
    (tmp_path / "log.sacct").write_text(f"{NODES}\n{row}\n")
    found = load(tmp_path / "log.sacct")
    assert found.jobs["recorded_start"].tolist() == [5]
    assert found.machines.to_numpy().tolist() == [["n1", 4, 0, "a"]]


def test_a_note_says_why_lists_of_nodes_give_no_cell(log):
    cut = log(NODES, (1, 0, 0, 10, "a", 9, 9, "n[1-+"))
    unstarted = log("JobID|Submit|ElapsedRaw|NCPUS|NodeList", (1, 0, 10, 1, "n1"))
    for found, cause in ((cut, "whole list"), (unstarted, "Start")):
        assert found.machines is None
        assert cause in found.report["notes"]["no cell is taken from NodeList"]


@pytest.mark.parametrize(("partition", "third"), [("", ""), ("a,b", "a|b")])
def test_a_job_without_one_partition_leaves_the_others_as_they_are(log, partition, third):
    found = log(NODES, *RAN, (3, 20, 20, 10, partition, 2, 2, "n[1,3]"))
    assert found.machines["partitions"].tolist() == ["a", "b", third]
    assert (replay(found).jobs["status"] == "finished").all()


@pytest.mark.parametrize("share", [0.01, 0.3, 0.6])
def test_a_sample_keeps_all_the_parts_of_a_job_or_none(log, share):
    rows = [(f"{job}+{part}", job, 9, 1) for job in range(20) for part in range(3)]
    jobs = log("JobID|Submit|ElapsedRaw|NCPUS", *rows)
    kept = replay(jobs, CELL | {"workload.sample": share}).jobs
    assert set(kept["part_of"].value_counts()) == {3}


def test_a_tables_partitions_and_time_limits_are_no_resources(tmp_path, conf):
    (tmp_path / "jobs.csv").write_text(
        "job_id,submit_time,tasks,duration,cpu,memory,partition,time_limit\n"
        "a,0,1,10,1,1,2,0:01:00\nb,0,1,10,1,1,1,1:00:00\nc,0,1,10,1,1,,UNLIMITED\n"
    )
    jobs = load(tmp_path / "jobs.csv")
    assert jobs.resources == ("cpu", "memory")
    assert "columns ignored" not in jobs.report["notes"]
    keys = conf(CONF + "PartitionName=1 Nodes=n1 MaxTime=30\nPartitionName=2 Nodes=n2\n")
    assert replay(jobs, keys).jobs["status"].tolist() == ["finished", "unschedulable", "finished"]


def waits(result):
    jobs = result.jobs[result.jobs["measured"]]
    assert result.summary["unfinished_jobs"] == 0
    return (jobs[name] - jobs["submit_time"] for name in ("start_time", "recorded_start"))


def test_a_real_sites_log_replays_with_its_mean_wait(shared):
    jobs = load(shared("traces/sacct/xdmod-phillips.log.gz"), format="sacct", columns="xdmod")
    simulated, recorded = waits(replay(jobs))
    assert simulated.mean() == pytest.approx(recorded.mean(), rel=0.1)


@pytest.mark.parametrize("is_own", [True, False])
def test_runs_of_real_slurm_replay_with_their_waits(shared, is_own):
    errors = []
    for folder in OWN_RUNS.glob("*/") if is_own else shared("cases/real").glob("slurm-*"):
        keys = {"cluster.machines_file": folder / "slurm.conf"}
        simulated, recorded = waits(replay(load(folder / "log.sacct"), keys))
        errors.append(
            (abs(simulated.mean() / recorded.mean() - 1), abs(simulated - recorded).mean())
        )
    assert (np.mean(errors, axis=0) < (0.15, 12)).all()
