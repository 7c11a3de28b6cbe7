"""The events of a run, and a job's way from its arrival through its attempts."""

import heapq
import itertools
from collections import Counter
from copy import deepcopy
from dataclasses import dataclass, field

from tests.simulation.reference import policies
from tests.simulation.reference.backfilling import Reservation
from tests.simulation.reference.commit import commit
from tests.simulation.reference.elastic import Resizing
from tests.simulation.reference.model import (
    COMMIT,
    DECIDE,
    DOWN,
    ENQUEUE,
    MACHINE,
    Job,
    copy,
    could_start,
    slots,
)
from tests.simulation.reference.preemption import Preemption
from tests.simulation.reference.queues import Queue
from tests.simulation.reference.waking import Waking
from tests.simulation.reference.work import Work


@dataclass
class Snapshot:
    time: float
    free: list
    claims: list  # how many each machine had had
    # By resource. Only a refresh updates these:
    total: list
    used: list


@dataclass
class Attempt:
    job: Job
    view: Snapshot
    ends_in_time: bool  # to pass the head of its queue
    size: int = 0
    wanted: int = 0
    plan: list = field(default_factory=list)
    victims: list = field(default_factory=list)


class Reference:
    """`scenario` has every key used here under its dotted name."""

    def __init__(self, scenario, jobs, machines, machine_events=()):
        self.scenario, self.jobs, self.machines = scenario, jobs, machines
        self.monolithic = scenario["commit.architecture"] == "monolithic"
        self.capacity = [machine.capacity for machine in machines]
        self.free, self.down = copy(self.capacity), set()
        self.claimants, self.evicted = [[] for _ in machines], set()
        self.events, self.order, self.now = [], itertools.count(), jobs[0].submit_time
        self.machine_events = list(machine_events)  # those still to come

        self.desks = sorted(set(map(self.desk, jobs)))
        self.queues = {d: Queue(self, [j for j in jobs if self.desk(j) == d]) for d in self.desks}
        self.deciding, self.layer_free = set(), 0.0
        self.refresh = scenario["schedulers.refresh"]
        self.views = {desk: self.snapshot(self.now) for desk in self.desks}
        self.next_refresh = {
            desk: self.now + self.refresh * turn / len(self.desks)
            for turn, desk in enumerate(self.desks, 1)
        }
        self.work, self.waking = Work(self), Waking(self)
        self.preemption, self.resizing = Preemption(self), Resizing(self)

        #: (time, job, requested, claims, accepted) of each attempt.
        self.attempts = []
        #: (time, job, machine, cause, winner, staleness, would have fitted) of each bad claim.
        self.conflicts = []
        #: (time, job, evicted by, containers, lost work) of each eviction.
        self.evictions = []
        #: How often each rule of interest has applied.
        self.seen = Counter()
        for job in jobs:  # arrivals come before the retries of their instant
            self.at(job.submit_time, ENQUEUE, None, self.arrive, job, rank=-1)
        for time, machine, up in machine_events:
            self.at(time, MACHINE, None, self.switch, machine, up)

    def run(self):
        while self.events:
            self.now, *_, action, arguments = heapq.heappop(self.events)
            for desk in self.desks:
                while self.refresh and self.next_refresh[desk] <= self.now:
                    self.views[desk] = self.snapshot(self.next_refresh[desk])
                    self.next_refresh[desk] += self.refresh
            action(*arguments)
        return self

    def at(self, time, kind, job, action, *arguments, rank=0):
        whose = (self.desk(job), job.job_id) if job else (-1, -1)
        heapq.heappush(self.events, (time, kind, *whose, rank, next(self.order), action, arguments))

    # Settings and the state of the cell

    def desk(self, job):
        """The scheduler that decides on the job."""
        return 0 if self.monolithic else job.scheduler

    def queue(self, job):
        return self.queues[self.desk(job)]

    def own(self, job, key):
        own = f"schedulers.each.s{job.scheduler}.{key}"
        return self.scenario.get(own, self.scenario[f"schedulers.{key}"])

    def decision_time(self, job, containers):
        return self.own(job, "job_time") + self.own(job, "container_time") * containers

    def is_elastic(self, job):
        return self.scenario["jobs.elastic"] and not job.gang

    def wants(self, job):
        """Whether an attempt would have anything to decide."""
        to_size = not job.containers or (job.to_resize and job.untaken)
        return job.status == "open" and bool(to_size or job.unplaced)

    def running(self):
        return [container for job in self.jobs for container in job.held]

    def total(self):
        up = [one for machine, one in enumerate(self.capacity) if machine not in self.down]
        return [sum(one[resource] for one in up) for resource in range(len(self.capacity[0]))]

    def is_gone(self, machine):
        returns = any(up and which == machine for _, which, up in self.machine_events)
        return machine in self.down and not returns

    def lasting_slots(self, job):
        return sum(slots(job, self.capacity[m]) for m in job.machines if not self.is_gone(m))

    def due_back(self):
        return any(up and machine in self.down for _, machine, up in self.machine_events)

    def snapshot(self, time):
        claims, total = [len(claimants) for claimants in self.claimants], self.total()
        used = [sum(one.job.shape[place] for one in self.running()) for place in range(len(total))]
        return Snapshot(time, copy(self.free), claims, total, used)

    def show(self, job, machines):
        view = self.views[self.desk(job)]
        for machine in machines:
            view.free[machine] = list(self.free[machine])
            view.claims[machine] = len(self.claimants[machine])

    # An attempt

    def arrive(self, job):
        job.machines = [m for m, one in enumerate(self.machines) if job.labels <= one.labels]
        if could_start(job, self.capacity):
            job.untaken.extend(range(job.tasks))
            job.is_blocked = True
        else:
            job.status = "unschedulable"
        self.unblock()

    def unblock(self):
        """After a job has arrived or ended."""
        for job in self.jobs:
            statuses = {self.jobs[parent].status for parent in job.parents} - {"finished"}
            if job.is_blocked and not statuses:
                job.is_blocked = False
                self.enqueue(job)
            elif job.is_blocked and statuses != {"open"}:
                self.seen["ended with a parent"] += 1
                job.is_blocked, job.status = False, "with a parent"
                return self.unblock()
        return None

    def path_left(self, job):
        children = [one for one in self.jobs if job.job_id in one.parents]
        return job.estimate + max(map(self.path_left, children), default=0)

    def enqueue(self, job):
        job.waiting, self.queue(job).joined[job] = True, self.now
        self.waking.lift_behind_head(self.queue(job))
        self.prompt(self.queue(job))

    def prompt(self, queue):
        first = queue.jobs[0]
        self.at(self.now, DECIDE, first, self.decide, self.desk(first))

    def prompt_backfilling(self):
        for queue in self.queues.values():
            if queue.kind == "easy":
                self.prompt(queue)

    def decide(self, desk):
        if desk in self.deciding:
            return
        job, reservation = self.queues[desk].take()
        if job is None:
            return
        self.deciding.add(desk)
        view = deepcopy(self.views[desk]) if self.refresh else self.snapshot(self.now)
        attempt = Attempt(job, view, bool(reservation and reservation.ends_in_time(job)))
        self.withhold(attempt)
        if reservation:
            self.seen["passed in time" if attempt.ends_in_time else "passed in spare room"] += 1
        if not job.containers or self.is_elastic(job):
            attempt.size = policies.size(self, job, view)
            attempt.wanted = max(attempt.size - len(job.held), 0)
        else:
            attempt.size, attempt.wanted = job.size, job.unplaced
        if not self.monolithic:
            self.place(attempt)
        time = self.now + self.decision_time(job, attempt.wanted)
        self.at(time, COMMIT, job, self.submit, attempt)

    def head_before(self, job):
        """The head of the job's `easy` queue, if the job is behind it."""
        queue = self.queue(job)
        head = next(iter(queue.line()), None) if queue.kind == "easy" else None
        return (
            head
            if head and (queue.rank(head), head.job_id) < (queue.rank(job), job.job_id)
            else None
        )

    def withhold(self, attempt):
        head = self.head_before(attempt.job)
        if head and not attempt.ends_in_time:
            Reservation(self, head).withhold_from(attempt.view)

    def place(self, attempt):
        job, wanted, free = attempt.job, attempt.wanted, attempt.view.free
        plan, victims = policies.place(self, job, wanted, free, self.own(job, "placement")), []
        rights = self.preemption.given(attempt.view.total)
        if len(plan) < wanted and rights.may_take(job, 1) and not self.head_before(job):
            if job.gang:
                plan = policies.place(self, job, wanted, free, "first-fit")
            plan, victims = rights.complete(job, wanted, plan, free)
        if len(plan) == wanted or not job.gang:
            attempt.plan, attempt.victims = plan, victims

    def submit(self, attempt):
        if self.monolithic:
            attempt.view = self.snapshot(self.now)
            self.withhold(attempt)
            self.place(attempt)
        if attempt.plan and self.scenario["commit.service_time"]:
            self.layer_free = max(self.layer_free, self.now) + self.scenario["commit.service_time"]
            self.at(self.layer_free, COMMIT, attempt.job, self.conclude, attempt)
        else:
            self.conclude(attempt)

    def conclude(self, attempt):
        job = attempt.job
        had_started = bool(job.containers)
        job.attempts, job.to_resize = job.attempts + 1, False
        if not had_started:
            job.size = job.largest_size = job.unplaced = attempt.size
        elif self.is_elastic(job) and job.status == "open":
            job.size, job.largest_size = attempt.size, max(job.largest_size, attempt.size)
            job.unplaced = min(max(job.size - len(job.held), 0), len(job.untaken))
        del attempt.plan[job.unplaced :]
        kept = commit(self, attempt)
        self.attempts.append((self.now, job.job_id, attempt.wanted, len(attempt.plan), len(kept)))
        if kept:
            if attempt.ends_in_time:
                self.work.settle_for(job, len(kept))
            self.work.start(job, kept)
            if self.preemption.rule == "fair":
                self.waking.look_soon()
        self.show(job, attempt.plan)
        job.waiting = False
        if job.unplaced:
            is_omega = self.scenario["jobs.retry"] == "omega"
            if is_omega or not (job.held and self.waking.sleeps(job)):
                job.attempts_since_first += had_started
                self.retry(attempt)
        self.waking.attempt_ended(job)
        self.resizing.attempt_ended(job, found_room=bool(attempt.plan))
        self.deciding.remove(self.desk(job))
        self.prompt(self.queue(job))

    def retry(self, attempt):
        job, delay = attempt.job, 1.0
        if self.scenario["jobs.retry"] == "omega":
            if job.attempts > (1000 if job.containers else 100):
                return self.work.give_up(job, "abandoned")
        elif job.attempts_since_first >= self.scenario["jobs.patience"] and job.held:
            return self.work.make_do(job)
        elif not (attempt.plan or job.held) and self.lasting_slots(job) < job.smallest_request:
            return self.work.give_up(job, "unschedulable")
        elif self.waking.sleeps(job):
            return None
        elif attempt.plan:
            job.delay = 1.0
        else:
            delay, job.delay = job.delay, min(2 * job.delay, 60)
        job.waiting = True
        return self.at(self.now + delay, ENQUEUE, job, self.enqueue, job)

    # Room that comes and goes

    def released(self, machine):
        self.waking.free(machine)
        self.resizing.look_soon()
        self.prompt_backfilling()

    def switch(self, machine, up):
        del self.machine_events[0]
        if up == (machine not in self.down):
            return
        if up:
            self.down.remove(machine)
            self.free[machine] = list(self.capacity[machine])
        else:
            for container in sorted(self.running(), key=lambda container: -container.number):
                if container.machine == machine and container.end is None:
                    job = container.job
                    self.work.lose(job, [one for one in job.held if one.machine == machine])
            self.down.add(machine)
            self.free[machine] = [DOWN] * len(self.capacity[machine])
            for job in self.jobs if self.is_gone(machine) and not self.work.pull else ():
                is_short = job.status == "open" and job.held and job.unplaced
                if is_short and self.work.holds_all_it_could(job):
                    self.work.make_do(job)
        self.waking.free(machine)
        self.prompt_backfilling()
