"""When a running elastic job is sized again."""

from fractions import Fraction

from tests.simulation.reference.model import RESIZE, dominant_share


class Resizing:
    def __init__(self, run):
        self.run, self.due, self.shortage = run, False, False
        self.last_attempt = {}  # its time and the free share then, for each job that is watched

    def free_share(self):
        shapes = [container.job.shape for container in self.run.running()]
        return 1 - dominant_share(shapes, self.run.total()) + Fraction(1, 100)

    def attempt_ended(self, job, found_room):
        is_growing = job.containers and self.run.is_elastic(job)
        if is_growing and (job.untaken or job in self.last_attempt):
            self.last_attempt[job] = self.run.now, self.free_share()
        if self.last_attempt and not job.held and not found_room:
            self.shortage = True
        self.look_soon()

    def look_soon(self):
        if self.last_attempt and not self.due:
            self.due = True
            self.run.at(self.run.now + 1, RESIZE, None, self.look)

    def look(self):
        for job, (time, share) in list(self.last_attempt.items()):
            shares = share, self.free_share()
            has_changed = max(shares) >= Fraction(5, 4) * min(shares)
            is_pressed = self.shortage and self.run.now >= time + 60
            if job.status != "open" or not job.untaken:
                del self.last_attempt[job]
            elif (has_changed or is_pressed) and not job.waiting:
                self.run.seen["resized for room" if has_changed else "resized in a shortage"] += 1
                job.resizes, job.to_resize, job.attempts_since_first = job.resizes + 1, True, 0
                self.run.enqueue(job)
        self.due = self.shortage = False
