"""Which job a scheduler decides on next."""

from tests.simulation.reference.backfilling import Reservation
from tests.simulation.reference.model import dominant_share


class Queue:
    def __init__(self, run, jobs):
        self.run, self.jobs, self.kind = run, jobs, run.own(jobs[0], "queue")
        evicts = run.scenario["commit.preempt"] in ("borg", "kubernetes")
        if evicts and self.kind == "ready" and run.scenario["jobs.retry"] == "wake":
            self.kind = "priority"
        self.by_priority = self.kind == "priority" or (evicts and self.kind != "ready")
        self.blocks = self.kind in ("fcfs", "easy")
        self.joined = {}  # when each job in the queue did, in that order

    def rank(self, job):
        """Less comes first. Ties go by age, or under `ready` by the time of joining."""
        own = 0
        if self.kind == "shortest":
            own = job.estimate
        elif self.kind == "critical-path":
            own = -self.run.path_left(job)
        elif self.kind == "fair":
            shapes = [one.job.shape for one in self.run.running() if one.job.owner == job.owner]
            own = dominant_share(shapes, self.run.total())
        return -job.priority * self.by_priority, own

    def line(self):
        """The jobs that wait for a first container, queued or not. The first is the head."""
        jobs = [job for job in self.jobs if job.waiting and not job.held and self.run.wants(job)]
        return sorted(jobs, key=lambda job: (self.rank(job), job.job_id))

    def holds_back(self, job):
        return self.blocks and job in self.line()[1:]

    def take(self):
        """The next job or None, and the reservation of the head that it passes, if it does."""
        for job in [job for job in self.joined if not self.run.wants(job)]:
            del self.joined[job]
            job.waiting = False
        jobs = [job for job in self.joined if not self.holds_back(job)]
        if self.blocks:
            jobs = [job for job in jobs if job.held] or jobs
        elif self.kind == "fair":
            firsts = {(job.owner, self.rank(job)): job for job in reversed(jobs)}
            jobs = list(firsts.values())
        job, reservation = min(jobs, key=self.order, default=None), None
        if job is None and self.joined and self.kind == "easy":
            head, *behind = self.line()
            reservation = Reservation(self.run, head)
            job = next((j for j in behind if j in self.joined and reservation.lets_pass(j)), None)
        self.joined.pop(job, None)
        return job, reservation

    def order(self, job):
        return self.rank(job), self.joined[job] if self.kind == "ready" else 0, job.job_id
