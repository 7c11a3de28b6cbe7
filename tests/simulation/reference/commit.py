"""The commit layer: which claims are accepted, and whom they evict."""

from tests.simulation.reference.model import add, fits
from tests.simulation.reference.preemption import containers_of, without


def commit(run, attempt):
    """Returns the machines of the accepted claims, once their victims are gone."""
    job, desk = attempt.job, run.desk(attempt.job)
    victims = run.preemption.still_allowed(job, len(attempt.plan), attempt.victims)
    kept = _check(run, attempt, victims)
    _evict(run, job, kept, victims)
    for machine in kept:
        run.claimants[machine].append(desk)
    return kept


def _check(run, attempt, victims):
    job, view, desk = attempt.job, attempt.view, run.desk(attempt.job)
    trial, kept = without(victims, run.free), []
    missed = [one for victim in attempt.victims if victim not in victims for one in victim]
    outrun = {one.machine for one in missed if one.end is None or one in run.evicted}
    for machine in attempt.plan:
        rivals = [one for one in run.claimants[machine] if one != desk]
        is_overtaken = any(one != desk for one in run.claimants[machine][view.claims[machine] :])
        fitted, winner = fits(job, trial[machine]), rivals[-1] if rivals else None
        if machine in run.down:
            cause, winner = "machine_down", None
        elif is_overtaken and run.scenario["commit.detect"] == "sequence":
            cause = "sequence"
        elif not fitted:
            cause = "victim" if machine in outrun else "no_fit"
        else:
            add(trial[machine], job.shape, -1)
            kept.append(machine)
            continue
        age = run.now - view.time
        run.conflicts.append((run.now, job.job_id, machine, cause, winner, age, fitted))
    whole = job.gang or run.scenario["commit.accept"] == "all-or-nothing"
    return [] if whole and len(kept) < len(attempt.plan) else kept


def _evict(run, job, machines, victims):
    needed = []
    for victim in victims:
        room = without(needed, run.free)
        for machine in machines:
            add(room[machine], job.shape, -1)
        if any(min(room[container.machine]) < 0 for container in containers_of([victim])):
            needed.append(victim)
    by_job = {}
    for container in containers_of(needed):
        by_job.setdefault(container.job, []).append(container)
    for other, lost in by_job.items():
        before = other.lost_work
        run.evicted.update(lost)
        run.work.lose(other, lost)
        run.evictions.append(
            (run.now, other.job_id, job.job_id, len(lost), other.lost_work - before)
        )
        run.seen["gang evicted" if other.gang and len(lost) > 1 else "evicted"] += 1
