"""Jobs that sleep until there is room, and the room that is nominated for them."""

from tests.simulation.reference.model import WAKE, add, copy, could_start, slots


def beside(nominated, room):
    room = copy(room)
    for job, machines in nominated.items():
        for machine in machines:
            add(room[machine], job.shape, -1)
    return room


class Waking:
    def __init__(self, run):
        self.run, self.sleepers, self.due = run, [], False
        self.freed = []  # machines, in order, since the sleepers were last looked over
        self.nominated = {}  # for each woken job, a machine for each container

    def sleeps(self, job):
        """Put the job to sleep after an attempt, if it should."""
        run = self.run
        wakes = run.scenario["jobs.retry"] == "wake" or run.queue(job).kind != "ready"
        if not wakes or (job.held and not self.to_grow()) or self.could_start(job, {}):
            return False
        if not run.running() and not run.due_back():
            return False
        self.sleepers.append(job)
        job.waiting, job.delay = True, 1.0
        return True

    def to_grow(self):
        """Whether a job that holds some of its containers sleeps for the rest."""
        run = self.run
        has_stages = any(job.parents for job in run.jobs)
        return has_stages and run.work.pull and not run.scenario["jobs.elastic"]

    def stop_sleeping(self, job):
        if job in self.sleepers:
            self.run.seen["stopped sleeping for more containers"] += 1
            self.sleepers.remove(job)
            job.waiting = False

    def satisfied(self, job):
        self.stop_sleeping(job)
        if job in self.run.queue(job).joined:
            self.attempt_ended(job)

    def free(self, machine):
        if self.sleepers and machine not in self.freed:
            self.freed.append(machine)
            self.look_soon()

    def look_soon(self):
        if self.sleepers and not self.due:
            self.due = True
            self.run.at(self.run.now, WAKE, None, self.look)

    def attempt_ended(self, job):
        for machine in self.nominated.pop(job, ()):
            self.free(machine)

    def lift_behind_head(self, queue):
        """A job that is queued behind the head of its line will not use its room."""
        for job in list(self.nominated):
            if job in queue.joined and queue.holds_back(job):
                self.attempt_ended(job)

    def room_for(self, job, nominated):
        room, down = beside(nominated, self.run.preemption.room_for(job)), self.run.down
        return [free if m in down else [max(x, 0) for x in free] for m, free in enumerate(room)]

    def could_start(self, job, nominated):
        """`fair` may allow each victim on a machine, and yet not all that one container needs."""
        rules, free = self.run.preemption, beside(nominated, self.run.free)
        if not could_start(job, self.room_for(job, nominated)):
            return False
        if rules.rule == "fair" and job.smallest_request == 1 and rules.may_take(job, 1):
            return any(rules.choose(job, m, free, []) is not None for m in job.machines)
        return True

    def look(self):
        run = self.run
        if run.preemption.rule == "fair":  # a change of shares may offer victims on any machine
            for machine in range(len(run.machines)):
                self.free(machine)
        while job := self.next_to_wake():
            run.seen["woken"] += 1
            self.nominate(job)
            self.wake(job)
        if not run.running() and not self.nominated:
            for job in sorted(self.sleepers, key=lambda job: job.job_id):
                run.seen["woken in an idle cell"] += 1
                self.wake(job)
        self.freed, self.due = [], False

    def next_to_wake(self):
        """Each kind of queue has a first sleeper that could start. Of those, the oldest."""
        run, kinds = self.run, {}
        for job in self.sleepers:
            if self.could_start(job, self.nominated):
                kinds.setdefault(run.queue(job).kind, []).append(job)
        firsts = [
            min(jobs, key=lambda job: (run.queue(job).rank(job), job.job_id))
            for jobs in kinds.values()
        ]
        return min(firsts, key=lambda job: (run.queue(job).rank(job)[0], job.job_id), default=None)

    def nominate(self, job):
        room = self.room_for(job, self.nominated)
        order = job.machines
        if job.smallest_request == 1:
            order = [m for m in self.freed if m in job.machines]
        machines = [machine for machine in order for _ in range(slots(job, room[machine]))]
        self.nominated[job] = machines[: job.unplaced if job.held else job.tasks]
        self.run.show(job, self.nominated[job])

    def wake(self, job):
        self.sleepers.remove(job)
        self.run.enqueue(job)
