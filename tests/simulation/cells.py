"""Small cells and workloads, written out or drawn from a seed."""

import random
from dataclasses import dataclass

import pandas as pd

import conflict_sched
from conflict_sched.workload import from_pandas

RESOURCES = ("cpu", "memory", "gpu")
ARCHITECTURES = ["shared", "monolithic", "partitioned", "offers", "apollo"]
PROBING = ["sparrow", "hawk", "eagle"]
#: Decisions take one second, whatever their size, which keeps the sums of a worked case short.
PLAIN = {
    "schedulers.sizing": "max",
    "schedulers.placement": "first-fit",
    "schedulers.job_time": 1.0,
    "schedulers.container_time": 0.0,
}


def job(submit_time=0.0, durations=(10.0,), cpu=1, scheduler="a", **more):
    return {
        "submit_time": submit_time,
        "tasks": len(durations),
        "duration": sum(durations) / len(durations),
        "task_durations": list(durations),
        "cpu": cpu,
        "memory": 0,
        "scheduler": scheduler,
        **more,
    }


def workload(jobs, machines, events=None):
    """Jobs count from 0. A machine is its CPUs or a row, and an event (time, machine, up)."""
    rows = [one if isinstance(one, dict) else {"cpu": one, "memory": 1} for one in machines]
    return from_pandas(
        pd.DataFrame(jobs).assign(job_id=range(len(jobs))),
        pd.DataFrame(rows),
        resources=[name for name in RESOURCES if name in rows[0]],
        priority="priority" if "priority" in jobs[0] else None,
        machine_events=events and pd.DataFrame(events, columns=["time", "machine", "up"]),
    )


def simulate(jobs, machines, changes=None, events=None):
    """An audited run of a worked case."""
    settings = {**PLAIN, "failures.trace": bool(events), **(changes or {})}
    result = conflict_sched.run(settings, workload=workload(jobs, machines, events))
    assert result.audit() == []
    return result


def rows(table, *names):
    return sorted(table[list(names)].itertuples(index=False, name=None))


@dataclass
class Case:
    settings: dict
    jobs: list
    machines: list
    events: list | None = None

    def run(self):
        return conflict_sched.run(
            self.settings, workload=workload(self.jobs, self.machines, self.events)
        )


def draw_case(seed, placements, sizings):
    """A crowded cell. Times are exact in binary, and few, so that many events coincide."""
    draw = random.Random(seed)
    pick, count = draw.choice, draw.randint(1, 3)
    resources = RESOURCES[: pick([2, 3])]
    machines = [
        {name: pick([0, 1, 2] if name == "gpu" else [1, 2, 3, 4, 4, 8]) for name in resources}
        for _ in range(draw.randint(count, 5))
    ]
    durations = pick([[0, 1, 2, 3], [0, 0.5, 4, 9, 30], [5], [1, 2, 150], [0], [2, 1200]])
    jobs = []
    for time in sorted(pick([0, 0, 0.5, 1, 2, 3, 8, 20]) for _ in range(draw.randint(1, 9))):
        tasks = pick([1, 2, 3, 5, 8, 13])
        own = [pick(durations) for _ in range(tasks)] if pick([0, 1]) else [pick(durations)] * tasks
        shape = {name: pick([0, 0, 1] if name == "gpu" else [0, 1, 1, 2, 3]) for name in resources}
        name = f"s{draw.randrange(count)}"
        jobs.append(job(time, own, scheduler=name, gang=draw.random() < 0.15, **shape))
    own_keys = {
        "sizing": sizings,
        "placement": placements,
        "job_time": [0.0, 0.5, 1.0, 3.0],
        "container_time": [0.0, 0.25],
    }
    choices = {
        **{f"schedulers.{key}": values for key, values in own_keys.items()},
        "commit.detect": ["fit", "sequence"],
        "commit.accept": ["incremental", "all-or-nothing"],
        "jobs.tasks": ["split", "pull"],
        "jobs.release": ["job", "container"],
        "jobs.retry": ["backoff", "backoff", "omega"],
        "jobs.patience": [1, 2, 5, 50],
    }
    for key in draw.sample(sorted(own_keys), pick([0, 1, 2])):
        choices[f"schedulers.each.{jobs[0]['scheduler']}.{key}"] = own_keys[key]
    return Case({key: pick(values) for key, values in choices.items()}, jobs, machines)


def draw_events(draw, machines, all_return):
    """Machine events that repeat and coincide."""
    times = [0, 0.5, 1, 2, 3, 4, 5, 6, 8, 10, 15, 21, 25, 40, 100, 900]
    events = [
        (time, draw.randrange(machines), draw.random() < 0.45)
        for time in sorted(draw.choices(times, k=draw.randint(1, 16)))
    ]
    if all_return:
        back = events[-1][0] + draw.choice([0, 5, 5000])
        events += [(back, machine, True) for machine in range(machines)]
    return events
