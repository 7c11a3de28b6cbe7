"""Whom a job may evict, and whom it chooses.

A victim is a tuple of containers: a single one, or all that a gang holds.
"""

import math
from copy import copy as shallow_copy
from fractions import Fraction

from tests.simulation.reference.draws import uniforms
from tests.simulation.reference.model import add, copy, dominant_share, fits, slots, slots_in


def containers_of(victims):
    return [container for victim in victims for container in victim if container.end is None]


def without(victims, room):
    """The room as it would be if the victims were gone."""
    room = copy(room)
    for container in containers_of(victims):
        add(room[container.machine], container.job.shape, 1)
    return room


class Preemption:
    def __init__(self, run):
        self.run, self.rule = run, run.scenario["commit.preempt"]
        self.by_owner = len({job.owner for job in run.jobs}) > 1
        self.equal_share = Fraction(1, len({self.party(job) for job in run.jobs}))
        self.draws = uniforms(run.scenario["seed"], "preemption")
        self.total = None

    def given(self, total):
        """The same rules, with shares of the capacity that a view shows."""
        rules = shallow_copy(self)
        rules.total = total
        return rules

    def party(self, job):
        return job.owner if self.by_owner else job.scheduler

    def share(self, job, gone=(), more=0):
        """Of the job's party, without some victims and with more of the job's containers."""
        gone = containers_of(gone)
        held = [one.job for one in self.run.running() if one not in gone]
        shapes = [other.shape for other in held if self.party(other) == self.party(job)]
        return dominant_share(shapes + [job.shape] * more, self.total or self.run.total())

    def may_take(self, job, containers):
        if self.rule == "fair":
            return self.share(job, more=containers) <= self.equal_share
        return self.rule != "none" and any(one.priority < job.priority for one in self.run.jobs)

    def may_evict(self, job, victim, gone):
        other = victim[0].job
        if self.rule == "fair":
            is_rival = self.party(other) != self.party(job)
            return is_rival and self.share(other, [*gone, victim]) >= self.equal_share
        if (
            self.rule == "borg"
            and other.priority >= self.run.scenario["commit.production_priority"]
        ):
            return False
        return other.priority < job.priority

    def priority(self, victim, gone):
        job = victim[0].job
        return -self.share(job, gone) if self.rule == "fair" else job.priority

    def evictable(self, job, gone=()):
        """Lowest first."""
        victims = []
        for other in self.run.jobs:
            if held := other.held:
                victims += [tuple(held)] if other.gang else [(container,) for container in held]
        victims = [one for one in victims if one not in gone and self.may_evict(job, one, gone)]
        return sorted(victims, key=lambda one: (self.priority(one, gone), len(one), -one[0].number))

    def room_for(self, job, ended=()):
        """What is free to waking and to the shadow time, once some jobs have ended."""
        victims = self.evictable(job) if self.may_take(job, job.smallest_request) else []
        gone = {*containers_of(victims), *(one for other in ended for one in other.held)}
        return without([gone], self.run.free)

    def complete(self, job, wanted, plan, view):
        """The plan with claims that evict, and its victims."""
        plan, victims, first_evicting, at_first = list(plan), [], len(plan), None
        first = int(next(self.draws) * len(view))
        candidates = [m for m in job.machines if fits(job, self.run.capacity[m])]
        candidates.sort(key=lambda machine: (machine - first) % len(view))
        while len(plan) < wanted and self.may_take(job, len(plan) + 1):
            room = without(victims, view)
            for machine in plan:
                add(room[machine], job.shape, -1)
            choices = {m: self.choose(job, m, room, victims) for m in candidates}
            feasible = [machine for machine in candidates if choices[machine] is not None]
            if not feasible:
                break
            scores = [self.score(choices[machine], victims) for machine in feasible]
            plan.append(feasible[scores.index(min(scores))])
            at_first = at_first or feasible
            if feasible != at_first and choices[plan[-1]] and scores.count(min(scores)) > 1:
                self.run.seen["tie among the candidates that are left"] += 1
            victims += choices[plan[-1]]
        if any(len(victim) > 1 for victim in victims):
            return self.spare_needless(job, plan, first_evicting, victims, view)
        return plan, victims

    def choose(self, job, machine, room, gone):
        """The victims for one container, lowest first, or None if it cannot be made to fit."""
        here = [v for v in self.evictable(job, gone) if any(c.machine == machine for c in v)]

        def suffice(victims):
            return fits(job, without(victims, room)[machine])

        while suffice(here):
            chosen = list(here)
            if self.rule != "kubernetes":
                chosen = next(here[:n] for n in range(len(here) + 1) if suffice(here[:n]))
            if self.rule != "borg":
                for victim in chosen[::-1]:
                    if suffice([other for other in chosen if other != victim]):
                        chosen.remove(victim)
            below = [v for v in chosen if self.rule == "fair" and self.is_below(v, gone + chosen)]
            if not below:
                return chosen
            self.run.seen["victim passed over"] += 1
            here.remove(below[-1])
        return None

    def is_below(self, victim, gone):
        return self.share(victim[0].job, gone) < self.equal_share

    def score(self, victims, gone):
        if not victims:
            return (-math.inf,)
        priorities = [self.priority(victim, gone) for victim in victims for _ in victim]
        top, start, count = priorities[-1], victims[-1][0].start, len(priorities)
        if self.rule == "kubernetes":
            return top, sum(priority + 2**31 for priority in priorities), count, -start
        return top, count, sum(priorities), -start

    def spare_needless(self, job, plan, first_evicting, victims, view):
        room, count = copy(view), len(plan) - first_evicting
        plan = plan[:first_evicting]
        for machine in plan:
            add(room[machine], job.shape, -1)
        lowest_first = sorted(victims, key=lambda v: (self.priority(v, ()), len(v), -v[0].number))
        for victim in reversed(lowest_first):
            others = [other for other in victims if other != victim]
            if slots_in(job, without(others, room)) >= count:
                self.run.seen["victim spared"] += 1
                victims = others
        room = without(victims, room)
        machines = [machine for machine in job.machines for _ in range(slots(job, room[machine]))]
        return plan + machines[:count], victims

    def still_allowed(self, job, claims, victims):
        """At commit: those that still run, or none if `fair` no longer allows them."""
        victims = [victim for victim in victims if containers_of([victim])]
        if self.rule == "fair" and any(self.is_below(victim, victims) for victim in victims):
            return []
        return victims if self.may_take(job, claims) else []
