"""On a real cluster: each container was one pod, whose tasks waited for it to run."""

from collections.abc import Iterator

from conflict_sched.result.audit.faults import fault
from conflict_sched.result.record import Record


def check(record: Record) -> Iterator[str]:
    if record.scenario["run"]["engine"] != "kubernetes":
        return
    containers, events = record.containers, record.tables["cluster_events"]
    named = containers.dropna(subset="pod_name")
    yield from fault(named[named["pod_name"].duplicated()], "pod_name", "Stands for two containers")
    of_pods = events[events["container"] >= 0]
    moved = of_pods[of_pods["machine"] != of_pods["container"].map(containers["machine"])]
    yield from fault(moved, "pod_name", "Was on another node than its claim")

    ran = (containers["end_time"] - containers["running_time"]).groupby(containers["job_id"])
    jobs = record.jobs[record.jobs["status"] == "finished"]
    slack, speed = 1e-6 * (1 + jobs["finish_time"].abs()), jobs.get("speedup", 1.0)
    longest, total = (jobs["job_id"].map(seconds) for seconds in (ran.max(), ran.sum()))
    is_enough = (longest + slack) * speed >= jobs["longest_task"]
    is_enough &= (total + slack * jobs["tasks"]) * speed >= jobs["tasks"] * jobs["duration"]
    yield from fault(jobs[~is_enough], "job_id", "Finished, though its pods ran less than its work")

    refused = int((of_pods["event"] == "refused").sum())
    conflicts = int((record.conflicts["cause"] == "kubelet").sum())
    if refused != conflicts:
        yield f"Kubelets turned away {refused} pods, but {conflicts} conflicts have that cause."
