"""Sizing rules and placements."""

import math
from fractions import Fraction

from tests.simulation.reference.model import add, columns, copy, fits


def size(run, job, view):
    tasks = job.tasks
    most = len(job.held) + len(job.untaken) if job.containers else tasks
    return tasks if job.gang else min(max(_asked(run, job, view), 1), most)


def _asked(run, job, view):
    tasks, held = job.tasks, len(job.held)
    base = math.ceil(math.sqrt(tasks))
    rule, _, text = run.own(job, "sizing").partition(":")
    if rule == "max":
        return tasks
    if rule == "min":
        return 1
    if rule == "fraction":
        return math.ceil(Fraction(text) * tasks)
    if rule == "cap":
        return int(text)
    if rule == "relative":
        return int(Fraction(text) * base)
    assert rule == "global-cap"
    limits = [
        (Fraction(text) * total - used) // need + held
        for need, total, used in zip(job.shape, view.total, view.used, strict=True)
        if need
    ]
    return max(base, min([tasks, *limits]))


def place(run, job, count, view, placement):
    """A machine for each of so many containers, as far as the room goes."""
    view, plan = copy(view), []
    largest = [max(column) for column in columns(run.capacity)]
    sign = {"first-fit": 0, "best-fit": 1, "worst-fit": -1}[placement]

    def score(machine):
        shares = zip(view[machine], largest, strict=True)
        return sign * sum(Fraction(free, most) for free, most in shares if most), machine

    while len(plan) < count and (roomy := [m for m in job.machines if fits(job, view[m])]):
        plan.append(min(roomy, key=score))
        add(view[plan[-1]], job.shape, -1)
    return plan
