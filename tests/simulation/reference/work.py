"""What containers do, from their start until they are released or lost."""

import itertools
from collections import deque

from tests.simulation.reference.model import TASK_ENDS, Container, add


class Work:
    def __init__(self, run):
        self.run, self.numbers = run, itertools.count()
        elastic = run.scenario["jobs.elastic"]
        self.pull = elastic or run.scenario["jobs.tasks"] == "pull"
        self.release_each = elastic or run.scenario["jobs.release"] == "container"

    def start(self, job, machines):
        if not job.containers:
            self.deal(job)
        for machine in machines:
            todo = job.untaken if self.pull else job.hands.popleft()
            job.containers.append(Container(next(self.numbers), job, machine, self.run.now, todo))
            job.unplaced -= 1
            add(self.run.free[machine], job.shape, -1)
            self.next_task(job.containers[-1])
        job.most_held = max(job.most_held, len(job.held))
        if job.unplaced and self.holds_all_it_could(job):
            self.run.seen["made do with every slot"] += 1
            self.make_do(job)

    def holds_all_it_could(self, job):
        run = self.run
        return run.scenario["jobs.retry"] != "omega" and len(job.held) >= run.lasting_slots(job)

    def settle_for(self, job, size):
        """A job that holds nothing shares its tasks among fewer containers than it asked for."""
        if not job.containers:
            job.largest_size = size
        elif not self.pull:
            job.untaken = deque(sorted(itertools.chain(*job.hands)))
        job.size = job.unplaced = size
        self.deal(job)

    def deal(self, job):
        tasks = list(job.untaken)
        job.hands = deque(deque(tasks[hand :: job.unplaced]) for hand in range(job.unplaced))

    def soon(self, time, action, container):
        # Of a job's containers that fall idle together, the oldest takes the next task.
        self.run.at(time, TASK_ENDS, container.job, action, container, rank=container.number)

    def next_task(self, container):
        job, now = container.job, self.run.now
        if container.end is not None or container.task is not None:
            return
        is_shed = self.run.is_elastic(job) and len(job.held) > job.size
        if container.todo and not is_shed:
            container.task, container.task_start = container.todo.popleft(), now
            self.soon(now + job.durations[container.task], self.task_ends, container)
            if self.pull:
                job.unplaced = min(job.unplaced, len(job.untaken))
                if not job.unplaced:
                    self.run.waking.satisfied(job)
        elif self.release_each or job.status != "open":
            self.release(container)

    def task_ends(self, container):
        job = container.job
        if container.end is not None:
            return
        job.done += 1
        container.worked += self.run.now - container.task_start
        container.task = None
        self.next_task(container)
        if job.done == job.tasks:
            job.status, job.finish_time = "finished", self.run.now
            for other in job.held:
                self.release(other)
            self.run.unblock()

    def release(self, container):
        container.end = self.run.now
        add(self.run.free[container.machine], container.job.shape, 1)
        self.run.released(container.machine)

    def make_do(self, job):
        """The job's containers take over the tasks of those that it could not place."""
        job.unplaced = 0
        if not self.pull:
            left, job.hands = sorted(itertools.chain(*job.hands)), deque()
            for container, task in zip(itertools.cycle(job.held), left):
                container.todo.append(task)
            for container in job.held:
                self.next_task(container)

    def give_up(self, job, status):
        job.unplaced, job.status = 0, status
        if self.pull:
            job.untaken.clear()
        for container in job.held:
            self.soon(self.run.now, self.next_task, container)
        self.run.unblock()

    def lose(self, job, lost):
        """To a failure or an eviction. A gang loses all its containers, and all its work."""
        lost, now = job.held if job.gang else lost, self.run.now
        working = [container for container in lost if container.task is not None]
        for container in working:
            container.worked += now - container.task_start
        for container in sorted(lost, key=lambda container: container.number):
            self.release(container)
        job.lost_containers += len(lost)
        if job.status != "open" or not working:
            return
        if job.gang:
            job.lost_work = sum(container.worked for container in job.containers)
            job.done, again, job.unplaced = 0, range(job.tasks), job.tasks
        else:
            job.lost_work += sum(now - container.task_start for container in working)
            left = [job.untaken] if self.pull else [*job.hands, *(one.todo for one in working)]
            again = sorted([*(one.task for one in working), *itertools.chain(*left)])
            job.unplaced += len(working)
        job.untaken.clear()
        job.untaken.extend(again)
        self.deal(job)
        for container in job.held:
            if self.pull and container.task is None:
                self.soon(now, self.next_task, container)
        job.attempts_since_first = 0
        self.run.waking.stop_sleeping(job)
        if job.lost_containers > 1000 * job.largest_size:
            self.give_up(job, "abandoned")
        elif not job.waiting:
            self.run.enqueue(job)
