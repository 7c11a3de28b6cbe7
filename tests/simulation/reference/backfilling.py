"""The reservation for the head of an `easy` queue, and who may pass it."""

import math

from tests.simulation.reference.model import add, could_start, slots


class Reservation:
    def __init__(self, run, head):
        self.run, self.head = run, head
        ends = {job: self.expected_end(job) for job in run.jobs if job.held}
        for self.shadow_time in sorted({run.now, *ends.values(), math.inf}):
            gone = [job for job, end in ends.items() if end <= self.shadow_time]
            then = run.preemption.room_for(head, gone)
            if could_start(head, then):
                break
        self.machines = self.reserved_in(then) if could_start(head, then) else []
        for machine in self.machines:
            add(then[machine], head.shape, -1)
        self.spare = [list(map(min, *both)) for both in zip(run.free, then, strict=True)]

    def withhold_from(self, view):
        """A stale view is corrected only on the machines that are reserved."""
        for machine in set(self.machines):
            for resource, free in enumerate(view.free[machine]):
                if free > self.spare[machine][resource]:
                    view.used[resource] += free - self.spare[machine][resource]
                    view.free[machine][resource] = self.spare[machine][resource]

    def expected_end(self, job):
        waves = math.ceil(job.tasks / job.most_held)
        return max(job.containers[-1].start + job.estimate * waves, self.run.now)

    def reserved_in(self, then):
        head, busy, partly_busy, free = self.head, [], [], []
        for machine in head.machines:
            if machine not in self.run.down:
                now, later = self.run.free[machine], then[machine]
                to_come = slots(head, [b - a for a, b in zip(now, later, strict=True)])
                at_once, in_all = slots(head, now), slots(head, later)
                busy += [machine] * to_come
                partly_busy += [machine] * (in_all - to_come - at_once)
                free += [machine] * at_once
        return (busy + partly_busy + free)[: head.smallest_request]

    def ends_in_time(self, job):
        run = self.run
        start = run.now + run.decision_time(job, job.tasks) + run.scenario["commit.service_time"]
        end = start + job.estimate * (1 if job.gang else job.tasks)
        return could_start(job, run.free) and end <= self.shadow_time

    def lets_pass(self, job):
        return self.ends_in_time(job) or could_start(job, self.spare)
