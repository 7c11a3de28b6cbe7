"""What the probing architectures keep, and the accounts of a probe's coming and going."""

from conflict_sched.commit.claims import IN_FLIGHT
from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook, PairHook, inline, kernel
from conflict_sched.compiled.random import Random
from conflict_sched.compiled.state import Flags, Floats, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.simulation.core.claims import add_pending, lapse, move
from conflict_sched.simulation.core.events import REDEEM, schedule
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import pair
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.core.waiting import requeue
from conflict_sched.simulation.rooms.machine_queue import MachineQueues

BINDINGS = ("late", "batch", "per-task", "random")
LATE, BATCH, PER_TASK, RANDOM = range(4)
#: Columns of `Probes.counts`. Messages are counted by the job that they are about.
COUNTS = ("messages", "probes", "empty_replies", "stolen_probes", "refused_probes")
MESSAGES, PROBES, EMPTY, STOLEN, REFUSED = range(5)


class LongWork(Table):
    """Periods in which a machine had long work, by the number of long probes sent so far."""

    begin: Ints
    end: Ints
    before: Ints  # the machine's period before this


class LongTasks(Table):
    claim: Ints


class Sampler(State):
    """Draws machines below `high` that could run a job. See `sampling`."""

    random: Random
    replacement: bool
    job: int
    high: int
    map: int  # only machines that had no long work by this count of `Probes.sent`, or NONE
    round: int
    drawn: Ints  # the last round in which each machine was
    listed: Int32s
    count: int  # of `listed`, or NONE while machines are drawn blindly
    left: int  # of those, not yet drawn in this round


class Probes(State):
    run: Run
    queues: MachineQueues
    sampler: Sampler
    heap: Heap  # scratch

    ratio: float
    minimum: int
    delay: float
    binding: int
    cutoff: float
    reserved: int
    sticky: bool
    smallest: int  # the least of the first resource that any container needs
    # What Hawk and Eagle add:
    send_long: PairHook  # (job, tasks) returns how many it has sent
    send_short: PairHook
    choose: Hook  # (machine) returns the probe that is ahead of the one to serve, or NONE
    served: Hook  # (probe) it is about to yield a task
    idle: Hook  # (machine) a slot has come free, and its queue is empty

    # For each job:
    counts: IntGrid
    long: Flags  # as of its first probes, since a predictor moves the cutoff

    # For each machine:
    length: Ints  # of its queue
    awaiting: IntGrid  # room that is held until an empty reply comes
    room: IntGrid  # one row of scratch
    freed: Flags  # since it was last served
    long_tasks: Ints  # running, queued or on their way
    long_running: Ints
    long_queued: Floats  # the estimates of those that are not running
    period: Ints  # its latest
    map: Ints  # `sent` when its last long probe landed

    sent: int  # changes in which machines have long work
    periods: LongWork
    running: LongTasks  # and some that have ended


@inline
def is_long(probes: Probes, job: int) -> bool:
    return bool(probes.long[job])


@inline
def is_sticky(probes: Probes, job: int) -> bool:
    """Such a probe keeps its place, and yields the job's tasks until there are none left."""
    return probes.sticky and not is_long(probes, job)


@inline
def add_probe(probes: Probes, job: int, machine: int) -> None:
    covers = probes.run.jobs.tasks[job] if is_sticky(probes, job) else 1
    address(probes, add_pending(probes.run, job, NONE, IN_FLIGHT, covers), machine)


@inline
def address(probes: Probes, probe: int, machine: int) -> None:
    job = probes.run.claims.job[probe]
    move(probes.run, probe, machine, IN_FLIGHT)
    probes.counts[job, PROBES] += 1
    probes.counts[job, MESSAGES] += 1
    if is_long(probes, job):
        probes.long_queued[machine] += probes.run.jobs.estimate[job]
        count_long(probes, machine, 1)


@kernel
def count_long(probes: Probes, machine: int, change: int) -> None:
    probes.long_tasks[machine] += change
    probes.sent += 1
    periods = probes.periods
    if probes.long_tasks[machine] == 0:
        periods.end[probes.period[machine]] = probes.sent
    elif probes.long_tasks[machine] == change:
        period = append(periods, 1)
        periods.begin[period], periods.end[period] = probes.sent, 1 << 62
        periods.before[period], probes.period[machine] = probes.period[machine], period


@inline
def had_long_work(probes: Probes, machine: int, sent: int) -> bool:
    period = probes.period[machine]
    while period != NONE and probes.periods.begin[period] > sent:
        period = probes.periods.before[period]
    return period != NONE and probes.periods.end[period] > sent


@inline
def dispatch(probes: Probes, job: int, first: int, count: int, delays: int) -> None:
    """Have consecutive probes reach their machines after so many delays."""
    if count > 0:
        run = probes.run
        time = run.now + delays * probes.delay
        schedule(run, time, REDEEM, run.jobs.scheduler[job], job, pair(count, first))


@inline
def count_gone(probes: Probes, job: int, machine: int) -> None:
    """A probe has left its queue, whether it yielded a task or not."""
    if is_long(probes, job):
        count_long(probes, machine, -1)
        probes.long_queued[machine] -= probes.run.jobs.estimate[job]
        if probes.long_tasks[machine] == probes.long_running[machine]:
            probes.long_queued[machine] = 0.0  # so that no rounding is left to break a tie


@kernel
def discard(probes: Probes, probe: int) -> None:
    """If it was lost with a machine, the job's other probes may not yield every task."""
    lapse(probes.run, probe)
    requeue(probes.run, probes.run.claims.job[probe] + 0, 0.0)
