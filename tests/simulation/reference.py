"""The shared-state model in plain Python, a task at a time, with no code from the package.

It is slow and literal on purpose: snapshots are copies, and every task has its own event.
Machines may fail under "split" only. Under "pull" the model leaves open which survivor takes over.
"""

import heapq
import itertools
import math
from collections import deque
from dataclasses import dataclass, field
from fractions import Fraction

# Simultaneous events run in this order.
TASK_ENDS, MACHINE, COMMIT, ENQUEUE, BEGIN = range(5)


@dataclass(eq=False)
class Container:
    machine: int
    start: float
    todo: deque
    task: int | None = None
    task_start: float = math.nan
    end: float | None = None
    worked: float = 0.0


@dataclass(eq=False)
class Job:
    job_id: int
    scheduler: int
    submit_time: float
    durations: list
    shape: tuple
    gang: bool = False
    size: int = 0
    attempts: int = 0
    attempts_since_first: int = 0
    delay: float = 1.0
    unplaced: int = 0
    waiting: bool = False  # for a decision, or in one
    abandoned: bool = False
    done: int = 0
    containers: list = field(default_factory=list)
    untaken: deque = field(default_factory=deque)  # tasks that no container has
    hands: deque = field(default_factory=deque)  # the same under "split", by future container
    lost_work: float = 0.0
    status: str = "unschedulable"
    finish_time: float = math.nan


@dataclass
class Snapshot:
    time: float
    free: list
    claims: list  # how many each machine had had


class Reference:
    """`scenario` has every key used here under its dotted name."""

    def __init__(self, scenario, jobs, capacity, machine_events=()):
        self.scenario, self.jobs, self.capacity = scenario, jobs, capacity
        self.monolithic = scenario["commit.architecture"] == "monolithic"
        self.free, self.down = [list(machine) for machine in capacity], set()
        self.claimants = [[] for _ in capacity]
        self.queues = {desk: [] for desk in sorted(map(self.desk, jobs))}
        self.deciding, self.layer_free = set(), 0.0
        self.events, self.order, self.now = [], itertools.count(), jobs[0].submit_time
        self.refresh = scenario["schedulers.refresh"]
        self.views = {desk: self.snapshot(self.now) for desk in self.queues}
        self.next_refresh = {
            desk: self.now + self.refresh * turn / len(self.queues)
            for turn, desk in enumerate(self.queues, 1)
        }
        #: (time, job, requested, claims, accepted) of each attempt.
        self.attempts = []
        #: (time, job, machine, cause, winner, staleness, would have fitted) of each bad claim.
        self.conflicts = []
        for job in jobs:
            self.at(job.submit_time, ENQUEUE, job, self.arrive)
        for time, machine, up in machine_events:
            key = (time, MACHINE, 0, 0, 0, next(self.order))
            heapq.heappush(self.events, (*key, self.switch, (machine, up)))

    def run(self):
        while self.events:
            self.now, *_, action, arguments = heapq.heappop(self.events)
            for desk in self.queues:
                while self.refresh and self.next_refresh[desk] <= self.now:
                    self.views[desk] = self.snapshot(self.next_refresh[desk])
                    self.next_refresh[desk] += self.refresh
            action(*arguments)
        return self

    def at(self, time, kind, job, action, *arguments):
        # Of a job's containers that fall idle together, the oldest takes the next task.
        age = job.containers.index(arguments[0]) if kind == TASK_ENDS else 0
        key = (time, kind, self.desk(job), job.job_id, age, next(self.order))
        heapq.heappush(self.events, (*key, action, (job, *arguments)))

    def desk(self, job):
        return 0 if self.monolithic else job.scheduler

    def snapshot(self, time):
        free = [list(machine) for machine in self.free]
        return Snapshot(time, free, [len(claimants) for claimants in self.claimants])

    # Queues

    def arrive(self, job):
        smallest = len(job.durations) if job.gang else 1
        if len(self.place(job, smallest, self.capacity)) == smallest:
            job.untaken = deque(range(len(job.durations)))
            self.enqueue(job)

    def enqueue(self, job):
        job.waiting = True
        heapq.heappush(self.queues[self.desk(job)], (self.now, job.job_id))
        self.at(self.now, BEGIN, job, self.begin)

    def begin(self, any_job):
        desk = self.desk(any_job)
        while self.queues[desk] and desk not in self.deciding:
            job = self.jobs[heapq.heappop(self.queues[desk])[1]]
            if not job.containers:
                job.size = job.unplaced = self.size(job)
            job.waiting = job.unplaced > 0
            if job.waiting:
                self.deciding.add(desk)
                view = self.views[desk] if self.refresh else self.snapshot(self.now)
                time = self.own(job, "job_time") + self.own(job, "container_time") * job.unplaced
                plan = self.plan(job, job.unplaced, view.free)
                self.at(self.now + time, COMMIT, job, self.submit, job.unplaced, plan, view)

    def plan(self, job, wanted, free):
        plan = self.place(job, wanted, free)
        return [] if job.gang and len(plan) < wanted else plan

    def own(self, job, key):
        own = f"schedulers.each.s{job.scheduler}.{key}"
        return self.scenario.get(own, self.scenario[f"schedulers.{key}"])

    # Sizing and placement

    def size(self, job):
        tasks = len(job.durations)
        base = math.ceil(math.sqrt(tasks))
        rule, _, text = self.own(job, "sizing").partition(":")
        if job.gang or rule == "max":
            return tasks
        if rule == "min":
            return 1
        if rule == "fraction":
            return math.ceil(Fraction(text) * tasks)
        if rule == "cap":
            return min(int(text), tasks)
        if rule == "relative":
            return min(int(Fraction(text) * base), tasks)
        assert rule == "global-cap"
        up = [machine for machine in range(len(self.free)) if machine not in self.down]
        whole, free = [self.capacity[m] for m in up], [self.free[m] for m in up]
        if not up:
            return base if any(job.shape) else tasks
        limits = [
            (Fraction(text) * sum(total) - sum(total) + sum(left)) // need
            for need, total, left in zip(job.shape, columns(whole), columns(free), strict=True)
            if need
        ]
        return max(base, min([tasks, *limits]))

    def place(self, job, count, view):
        view, plan = [list(machine) for machine in view], []
        largest = [max(column) for column in columns(self.capacity)]
        sign = {"first-fit": 0, "best-fit": 1, "worst-fit": -1}[self.own(job, "placement")]

        def score(machine):
            shares = zip(view[machine], largest, strict=True)
            return sign * sum(Fraction(free, most) for free, most in shares if most), machine

        while len(plan) < count and (roomy := [m for m, f in enumerate(view) if fits(job, f)]):
            plan.append(min(roomy, key=score))
            add(view[plan[-1]], job.shape, -1)
        return plan

    # The commit layer

    def submit(self, job, wanted, plan, view):
        if self.monolithic:
            plan = self.plan(job, wanted, self.free)
        if plan and self.scenario["commit.service_time"]:
            self.layer_free = max(self.layer_free, self.now) + self.scenario["commit.service_time"]
            self.at(self.layer_free, COMMIT, job, self.commit, wanted, plan, view)
        else:
            self.commit(job, wanted, plan, view)

    def commit(self, job, wanted, plan, view):
        desk = self.desk(job)
        self.deciding.remove(desk)
        self.at(self.now, BEGIN, job, self.begin)
        job.attempts, job.waiting, had_started = job.attempts + 1, False, bool(job.containers)
        plan = plan[: job.unplaced]
        kept = self.check(job, plan, view)
        self.attempts.append((self.now, job.job_id, wanted, len(plan), len(kept)))
        if kept and not had_started:
            self.deal(job)
        for machine in kept:
            self.claimants[machine].append(desk)
            self.start(job, machine)
        for machine in plan:
            self.views[desk].free[machine] = list(self.free[machine])
            self.views[desk].claims[machine] = len(self.claimants[machine])
        if job.unplaced:
            job.attempts_since_first += had_started
            self.retry(job, found_room=bool(plan))

    def check(self, job, plan, view):
        trial, kept, desk = [list(machine) for machine in self.free], [], self.desk(job)
        for machine in plan:
            rivals = [one for one in self.claimants[machine][view.claims[machine] :] if one != desk]
            fitted = fits(job, trial[machine])
            if machine in self.down:
                cause, winner = "machine_down", None
            elif rivals and self.scenario["commit.detect"] == "sequence":
                cause, winner = "sequence", rivals[-1]
            elif not fitted:
                cause, winner = "no_fit", rivals[-1]
            else:
                add(trial[machine], job.shape, -1)
                kept.append(machine)
                continue
            age = self.now - view.time
            self.conflicts.append((self.now, job.job_id, machine, cause, winner, age, fitted))
        whole = job.gang or self.scenario["commit.accept"] == "all-or-nothing"
        return [] if whole and len(kept) < len(plan) else kept

    def retry(self, job, found_room):
        if self.scenario["jobs.retry"] == "omega":
            if job.attempts > (1000 if job.containers else 100):
                return self.abandon(job)
            delay = 1.0
        elif job.attempts_since_first >= self.scenario["jobs.patience"] and self.held(job):
            return self.make_do(job)
        else:
            delay = 1.0 if found_room else job.delay
            job.delay = 1.0 if found_room else min(2 * delay, 60)
        job.waiting = True
        return self.at(self.now + delay, ENQUEUE, job, self.enqueue)

    def make_do(self, job):
        job.unplaced = 0
        if self.scenario["jobs.tasks"] == "split":
            held, left, job.hands = self.held(job), sorted(itertools.chain(*job.hands)), deque()
            for container, task in zip(itertools.cycle(held), left):
                container.todo.append(task)
            for container in held:
                if container.task is None:
                    self.next_task(job, container)

    def abandon(self, job):
        job.unplaced, job.abandoned, job.status = 0, True, "abandoned"
        if self.scenario["jobs.tasks"] == "pull":
            job.untaken.clear()
        for container in self.held(job):
            if container.task is None:
                self.at(self.now, TASK_ENDS, job, self.next_task, container)

    # Containers

    def held(self, job):
        return [container for container in job.containers if container.end is None]

    def deal(self, job):
        tasks = list(job.untaken)
        job.hands = deque(deque(tasks[hand :: job.unplaced]) for hand in range(job.unplaced))

    def start(self, job, machine):
        todo = job.hands.popleft() if self.scenario["jobs.tasks"] == "split" else job.untaken
        job.containers.append(Container(machine, self.now, todo))
        job.unplaced -= 1
        add(self.free[machine], job.shape, -1)
        self.next_task(job, job.containers[-1])

    def next_task(self, job, container):
        container.task = container.todo.popleft() if container.todo else None
        if container.task is not None:
            container.task_start, duration = self.now, job.durations[container.task]
            self.at(self.now + duration, TASK_ENDS, job, self.task_ends, container)
            if self.scenario["jobs.tasks"] == "pull":
                job.unplaced = min(job.unplaced, len(job.untaken))
        elif self.scenario["jobs.release"] == "container" or job.abandoned:
            self.release(job, container)

    def task_ends(self, job, container):
        if container.end is not None:
            return
        job.done += 1
        container.worked += self.now - container.task_start
        self.next_task(job, container)
        if job.done == len(job.durations):
            job.status, job.finish_time = "finished", self.now
            for other in self.held(job):
                self.release(job, other)

    def release(self, job, container):
        container.end = self.now
        add(self.free[container.machine], job.shape, 1)

    # Failures

    def switch(self, machine, up):
        if up and machine in self.down:
            self.down.remove(machine)
            self.free[machine] = list(self.capacity[machine])
        elif not up and machine not in self.down:
            for job in self.jobs:
                if lost := [one for one in self.held(job) if one.machine == machine]:
                    self.lose(job, self.held(job) if job.gang else lost)
            self.down.add(machine)
            self.free[machine] = [-1] * len(self.capacity[machine])

    def lose(self, job, lost):
        working = [container for container in lost if container.task is not None]
        for container in working:
            container.worked += self.now - container.task_start
        for container in lost:
            self.release(job, container)
        if job.abandoned or not working:
            return
        if job.gang:
            job.lost_work = sum(container.worked for container in job.containers)
            job.done, job.unplaced, job.untaken = 0, job.size, range(job.size)
        else:
            job.lost_work += sum(self.now - container.task_start for container in working)
            again = [task for one in working for task in (one.task, *one.todo)]
            job.untaken = sorted([*again, *itertools.chain(*job.hands)])
            job.unplaced += len(working)
        self.deal(job)
        job.attempts_since_first = 0
        if not job.waiting:
            self.enqueue(job)


def columns(rows):
    return zip(*rows, strict=True)


def fits(job, free):
    return all(need <= left for need, left in zip(job.shape, free, strict=True))


def add(free, shape, sign):
    free[:] = [left + sign * need for left, need in zip(free, shape, strict=True)]
