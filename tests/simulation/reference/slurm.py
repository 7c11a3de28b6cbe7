"""Slurm's passes in plain Python, from the manual. It visits every tick, and reserves for all.

Jobs are gangs with a container on each machine, and take the lowest-numbered that they may.
"""

import itertools
import math


class Slurm:
    def __init__(self, jobs, machines, keys):
        self.jobs, self.machines, self.keys = jobs, machines, keys
        self.started, self.now = {}, jobs[0]["submit_time"]

    def run(self):
        """Each job's start and machines."""
        keys, origin = self.keys, self.now
        last = {"main": -math.inf, "backfill": origin}
        seen, is_cut_short = dict.fromkeys(last, -math.inf), False
        for half_ticks in itertools.count():
            if len(self.started) == len(self.jobs):
                return self.started
            now = self.now = origin + half_ticks / 2
            kind = "main" if half_ticks % 2 else "backfill"
            has_changed = any(seen[kind] < time <= now for time in self.changes())
            rest = keys["batch_sched_delay" if kind == "main" else "bf_interval"]
            is_due = has_changed and now >= last[kind] + rest
            if kind == "main" and (half_ticks // 2) % keys["sched_interval"] == 0:
                if has_changed or is_cut_short:
                    last[kind] = seen[kind] = now
                    is_cut_short = self.main_pass(math.inf)
            elif is_due:
                last[kind] = seen[kind] = now
                if kind == "main":
                    is_cut_short |= self.main_pass(keys["default_queue_depth"])
                else:
                    self.backfill_pass()

    def changes(self):
        yield from (job["submit_time"] for job in self.jobs)
        for job, (start, _) in self.started.items():
            yield start + self.jobs[job]["duration"]

    def queue(self):
        waiting = [
            number
            for number, job in enumerate(self.jobs)
            if job["submit_time"] <= self.now and number not in self.started
        ]
        return sorted(waiting, key=lambda number: -self.jobs[number]["priority"])

    def members(self, number):
        partition = self.jobs[number]["partition"]
        return [m for m, one in enumerate(self.machines) if partition in one["partitions"]]

    def ready(self, number, machine):
        """When the job is expected to fit, and in what order that room comes."""
        free, ends = self.machines[machine]["cpu"], []
        for other, (start, machines) in self.started.items():
            job = self.jobs[other]
            if machine in machines and start + job["duration"] > self.now:
                free -= job["cpu"]
                ends.append((max(start + job["estimate"], self.now), other, job["cpu"]))
        found = (self.now, -1, machine)
        for end, other, cpu in sorted(ends):
            if free < self.jobs[number]["cpu"]:
                free, found = free + cpu, (end, other, machine)
        return found if free >= self.jobs[number]["cpu"] else (math.inf, -1, machine)

    def start(self, number, machines):
        free = [m for m in machines if self.ready(number, m) == (self.now, -1, m)]
        if len(free) >= self.jobs[number]["tasks"]:
            self.started[number] = self.now, free[: self.jobs[number]["tasks"]]
        return number in self.started

    def main_pass(self, depth):
        """Returns whether it stopped at its depth with a partition still open."""
        queue, closed, shut = self.queue(), set(), set()
        partitions = {self.jobs[number]["partition"] for number in queue}
        for place, number in enumerate(queue):
            if place > depth:
                return closed != partitions
            partition = self.jobs[number]["partition"]
            machines = [m for m in self.members(number) if m not in shut]
            if partition not in closed and not self.start(number, machines):
                closed.add(partition)
                shut |= set(self.members(number))
        return False

    def backfill_pass(self):
        reserved, step = [], self.keys["bf_resolution"]

        def open_at(number, time):
            end = time + self.jobs[number]["estimate"]
            taken = {m for a, b, machines in reserved if a <= end and b > time for m in machines}
            return [m for m in self.members(number) if m not in taken]

        for number in self.queue()[: self.keys["bf_max_job_test"]]:
            if self.start(number, open_at(number, self.now)):
                continue
            job, ready = self.jobs[number], {m: self.ready(number, m) for m in self.members(number)}
            times = {one[0] for one in ready.values()} | {end for _, end, _ in reserved}
            for time in sorted(t for t in times if t <= self.now + self.keys["bf_window"]):
                usable = sorted(ready[m] for m in open_at(number, time) if ready[m][0] <= time)
                if len(usable) >= job["tasks"]:
                    begin, end = (t // step * step for t in (time, time + job["estimate"]))
                    machines = [m for *_, m in usable[: job["tasks"]]]
                    reserved.append((begin, max(end, begin + step), machines))
                    break
