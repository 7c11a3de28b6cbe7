"""The rules of the speed scenario in plain SimPy, as a user would write them: a baseline."""

import random

import pandas as pd
import simpy

JOB_TIME, CONTAINER_TIME, RETRY_DELAY = 0.1, 0.005, 1.0


class Cell:
    def __init__(self, machines: int, cpu: float, memory: float) -> None:
        self.free = [[cpu, memory] for _ in range(machines)]
        self.containers: list[tuple[int, int, float, float]] = []
        self.conflicts = 0

    def claim(self, machine: int, job: dict) -> bool:
        free = self.free[machine]
        if free[0] < job["cpu"] or free[1] < job["memory"]:
            return False
        free[0] -= job["cpu"]
        free[1] -= job["memory"]
        return True

    def release(self, machines: list[int], job: dict) -> None:
        for machine in machines:
            self.free[machine][0] += job["cpu"]
            self.free[machine][1] += job["memory"]

    def plan(self, job: dict) -> list[int]:
        machines: list[int] = []
        while len(machines) < job["tasks"]:  # ends because the workload never fills the cell
            machine = random.randrange(len(self.free))
            if self.claim(machine, job):
                machines.append(machine)
        self.release(machines, job)
        return machines


def simulate(jobs: pd.DataFrame, machines: int, cpu: float, memory: float) -> Cell:
    random.seed(0)
    env, cell = simpy.Environment(), Cell(machines, cpu, memory)
    queues = {name: simpy.Store(env) for name in jobs["scheduler"].unique()}

    def arrivals():
        for job in jobs.to_dict("records"):
            yield env.timeout(max(job["submit_time"] - env.now, 0))
            queues[job["scheduler"]].put(job)

    def scheduler(queue):
        while True:
            job = yield queue.get()
            plan = cell.plan(job)
            yield env.timeout(JOB_TIME + CONTAINER_TIME * job["tasks"])
            accepted = [machine for machine in plan if cell.claim(machine, job)]
            cell.conflicts += len(plan) - len(accepted)
            job["tasks"] -= len(accepted)
            env.process(work(job, accepted))
            if job["tasks"]:
                env.process(retry(job, queue))

    def work(job, accepted):
        start = env.now
        yield env.timeout(job["duration"])
        cell.release(accepted, job)
        cell.containers += [(job["job_id"], machine, start, env.now) for machine in accepted]

    def retry(job, queue):
        yield env.timeout(RETRY_DELAY)
        queue.put(job)

    env.process(arrivals())
    for queue in queues.values():
        env.process(scheduler(queue))
    env.run()
    return cell
