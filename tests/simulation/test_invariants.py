"""What holds for every architecture, policy and setting, on drawn cases.

DRAWN_CASES=5000 runs more of them than the usual share, and DRAWN_SHARING=1 shares GPUs in all.
"""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from conflict_sched.scenario.loading import keys
from conflict_sched.workload.model import jobs as jobs_table
from conflict_sched.workload.model import machines as machines_table
from tests.in_process import assert_same, run_in_process
from tests.simulation import drawn
from tests.simulation.cells import ARCHITECTURES, PROBING, RESOURCES, draw_case, workload
from tests.simulation.drawn import books, draw_scenario

USUAL_CASES = 150
CASES = int(os.environ.get("DRAWN_CASES", USUAL_CASES))


def fits_somewhere(job, machines, placement, surely):
    """Some rules may let a job in or keep it out. `surely` takes each as against the job."""
    one_each = placement == "matching" or job.get("one_per_machine") or job.get("exclusive")
    slots = np.full(len(machines), 1 if one_each else job["tasks"])
    shape = job | {"cpu": job["cpu"] if books(placement) else job.get("cpu_min", job["cpu"])}
    if surely and placement == "moldable":
        shape["cpu"] = max(shape["cpu"], 1)  # a whole core
    usable = machines["labels"].str.contains(job.get("labels", "").replace("dataset=logs", ""))
    if job.get("node_affinity"):
        is_in = [machines["labels"].str.contains(f"rack={rack}") for rack in (0, 1)]
        usable &= ~is_in[1] if "!=" in job["node_affinity"] else is_in[0] | is_in[1]
    if "per rack" in job.get("spread", ""):
        usable &= machines["labels"].str.contains("rack=")
    if "taints" in machines and job.get("tolerations") not in ("*", "gpu=yes:NoSchedule"):
        usable &= ~machines["taints"].str.contains(":NoSchedule", na=False)
    if (
        surely
        and job["gang"]
        and job["tasks"] > 1
        and (job.get("anti_affinity") or job.get("spread"))
    ):
        return False  # its own containers may rule each other out
    if job.get("gpu_models") and job.get("gpu_required"):
        usable &= machines["gpu_model"].isin(job["gpu_models"].split("|"))
    elif job.get("gpu_models") and not surely:  # on another model it takes no GPUs
        shape["gpu"] = 0
    if surely and placement == "matching" and "time_limit" in machines:
        usable &= machines["time_limit"] == 0
    if job.get("partition") and "partitions" in machines:
        usable &= machines["partitions"].str.contains(job["partition"], na=False)
    if "partition_of" in machines:
        usable &= machines["partition_of"] == job["scheduler"]
    for name in RESOURCES:
        if shape.get(name):
            has, asked = machines[name].to_numpy(), shape[name]
            if name == "gpu" and asked < 1:
                asked = 1 if books(placement) else asked
                slots = np.minimum(slots, has // 1 * (1 // asked) + has % 1 // asked)
            slots = np.minimum(slots, has // asked)
    return slots[usable].sum() >= (job["tasks"] if job["gang"] or books(placement) else 1)


def check_statuses(case, result):
    """Every job that fits finishes, unless a rule that the scenario sets says otherwise."""
    machines, settings = result.machines, case.settings
    last = {machine: up for _, machine, up in case.events or ()}
    lasting = machines[[last.get(machine, True) for machine in machines["machine"]]]
    for given, outcome in zip(case.jobs, result.jobs.itertuples(), strict=True):
        job = {"scheduler": outcome.scheduler} | given
        placement = settings.get("schedulers.placement", "random")
        placement = settings.get(f"schedulers.each.{job['scheduler']}.placement", placement)
        excuses = {
            "jobs.retry": settings.get("jobs.retry") == "omega",
            "jobs.drop": "jobs.drop" in settings,
            "quota": "grants" in result.tables,
            "pods.admission": books(placement)
            and ("deadline" in job or "pods.admission" not in settings),
            "lost 1,000": "failures.rate" in settings or "commit.preempt" in settings,
        }
        if outcome.status == "finished":
            assert pd.isna(outcome.status_reason)
            assert placement == "moldable" or fits_somewhere(job, machines, placement, surely=False)
        elif outcome.status_reason.startswith("follows job"):
            parents = result.jobs.iloc[list(map(int, job["parents"].split(";")))]
            assert outcome.status in set(parents["status"])
        elif "still pending" in outcome.status_reason:
            assert outcome.status == "unschedulable"
            assert job["expires"] >= job["submit_time"]
        elif "other parts" in outcome.status_reason:
            assert sum(other["part_of"] == job["part_of"] != "" for other in case.jobs) > 1
        elif outcome.status == "unschedulable":
            assert outcome.status_reason
            if len(lasting) < len(machines):  # its CPU was cut to fit them all, and is not again
                job.pop("cpu_min", None)
            assert not fits_somewhere(job, lasting, placement, surely=True)
        else:
            assert any(set_ and rule in outcome.status_reason for rule, set_ in excuses.items())


def check_work_is_conserved(result):
    jobs, containers = result.jobs.query("status == 'finished'"), result.containers
    held = (containers["end_time"] - containers["start_time"]).groupby(containers["job_id"]).sum()
    spent = (
        jobs["tasks"] * jobs["duration"] / jobs.get("speedup", 1)
        + jobs["idle_time"]
        + jobs.get("lost_work", 0)
    )
    if startup := result.scenario["jobs"]["startup"]:  # of which a lost container had only a part
        spent += startup * containers["job_id"].value_counts()[jobs["job_id"]].to_numpy()
        is_whole = jobs.get("lost_containers", 0 * spent) == 0
        jobs, spent = jobs[is_whole], spent[is_whole]
    if {"transfer_time", "gpu_models"} & {*result.jobs, *result.machines}:  # which only add time
        assert (held[jobs["job_id"]].to_numpy() >= spent * (1 - 1e-9) - 1e-6).all()
    else:
        np.testing.assert_allclose(held[jobs["job_id"]], spent, rtol=1e-9, atol=1e-6)


def check_conflicts(case, result):
    architecture, causes = case.settings["commit.architecture"], set(result.conflicts["cause"])
    if architecture in ("monolithic", "apollo", *PROBING):
        assert result.summary["conflicts"] == 0
    elif architecture != "shared":
        assert causes <= {"machine_down", "neighbours"} or result.scenario["commit"]["lag"]
    rivalry = result.conflicts.query("cause not in ('machine_down', 'neighbours')")
    if case.settings.get("commit.preempt") == "fair":  # shares change with no rival's claim
        rivalry = rivalry.query("cause != 'victim'")
    if result.scenario["commit"]["lag"] and result.scenario["commit"]["candidates"] > 1:
        rivalry = rivalry.dropna(subset="winner")  # its own earlier claim may have moved there
    assert rivalry["winner"].notna().all()
    assert (rivalry["winner"] != rivalry["scheduler"]).all()


def check(case):
    result = case.run()
    faults = result.audit()
    assert not faults, faults
    check_statuses(case, result)
    check_work_is_conserved(result)
    check_conflicts(case, result)
    return result


# The further seeds draw rare meetings of rules: a quota with an ordered queue, Apollo with `fcfs`,
# fair shares with one scheduler, and `cpu_min` with pods, a lost machine or less than a core.
RARE = (185, 375, 585, 713, 752, 910, 1208, 1422, 2781, 3225, 3354, 3794, 4242, 4822, 4838)


@pytest.mark.parametrize("seed", sorted({*range(CASES), *RARE}))
def test_every_job_that_fits_finishes_and_no_work_is_made_or_lost(seed):
    check(draw_scenario(seed))


@pytest.mark.parametrize("seed", sorted({*range(CASES // 25), 42, 107}))
@pytest.mark.parametrize("architecture", ARCHITECTURES + PROBING)
def test_actors_give_the_tables_of_the_local_engine(architecture, seed):
    case = draw_scenario(f"{architecture} {seed}", architecture)
    given = workload(case.jobs, case.machines, case.events)
    assert_same(run_in_process(case.settings, workload=given), case.run())


def test_no_kernel_reads_or_writes_out_of_bounds():
    """Run as plain Python, every index is checked, and nothing need be compiled a second time."""
    program = (
        "from tests.simulation.test_invariants import CASES, check, draw_scenario\n"
        "for seed in range(CASES // 3): check(draw_scenario(seed))"
    )
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONWARNINGS": "ignore"}
    subprocess.run([sys.executable, "-c", program], env=environment, check=True)


def test_every_key_of_a_scenario_is_drawn():
    known = (
        *drawn.CHOICES,
        *drawn.QUOTAS,
        *drawn.RACES,
        *drawn.SHARES,
        *drawn.GAMES,
        *draw_case(0, ["random"], ["max"]).settings,
    )
    listed = [key for key, _ in keys()]
    leaves = [key for key in listed if not any(other.startswith(f"{key}.") for other in listed)]
    elsewhere = tuple(f"{key}." for key in drawn.ELSEWHERE)
    assert [k for k in leaves if k not in known and not f"{k}.".startswith(elsewhere)] == []


def test_every_column_and_every_policy_in_python_is_drawn():
    cases = [draw_scenario(seed) for seed in range(USUAL_CASES)]
    of_jobs = {"job_id"}.union(*(case.jobs[0] for case in cases))
    assert {*jobs_table.KNOWN, "priority", *RESOURCES} - of_jobs == set()
    assert set(machines_table._KNOWN) - set().union(*(case.machines[0] for case in cases)) == set()
    policies = (*drawn.SIZINGS, *drawn.PLACEMENTS, drawn.widest, *drawn.CHOICES["commit.preempt"])
    own = set(filter(callable, policies))
    assert own - {one for case in cases for one in case.settings.values() if callable(one)} == set()
