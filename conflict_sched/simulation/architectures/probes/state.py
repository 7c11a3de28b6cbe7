"""What the probing architectures keep, and the accounts of a probe's coming and going."""

from conflict_sched.compiled.heap import Heap
from conflict_sched.compiled.kernels import Hook, PairHook, inline, kernel
from conflict_sched.compiled.random import Random
from conflict_sched.compiled.state import Flags, Floats, Int32s, IntGrid, Ints, State
from conflict_sched.compiled.table import Table, append
from conflict_sched.scenario.tables.simulation import FIRST_DELAY
from conflict_sched.simulation.architectures.machine_queues import MachineQueues, new_entry
from conflict_sched.simulation.events import REDEEM, schedule
from conflict_sched.simulation.jobs.life import promise
from conflict_sched.simulation.jobs.retry import requeue
from conflict_sched.simulation.state import NONE, Run

BINDINGS = ("late", "batch", "per-task", "random")
LATE, BATCH, PER_TASK, RANDOM = range(4)
#: Columns of `Probes.counts`. Messages are counted by the job that they are about.
COUNTS = ("messages", "probes", "empty_replies", "stolen_probes", "refused_probes")
MESSAGES, PROBES, EMPTY, STOLEN, REFUSED = range(5)
#: An event's value may hold two numbers.
SHIFT = 32


class Spells(Table):
    """Stretches in which a machine had long work, by the number of long probes sent so far."""

    begin: Ints
    end: Ints
    before: Ints  # the machine's spell before this


class LongTasks(Table):
    row: Ints  # of `Work.containers`
    job: Ints
    start: Floats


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
    choose: Hook  # (machine) returns the entry that is ahead of the one to serve, or NONE
    idle: Hook  # (machine) a slot has come free, and its queue is empty
    serving: int  # the entry whose task is starting

    # For each job:
    out: Ints  # its probes, queued or on their way
    counts: IntGrid

    # For each machine:
    length: Ints  # of its queue
    awaiting: IntGrid  # room that is held until an empty reply comes
    freed: Flags  # since it was last served
    long_tasks: Ints  # running, queued or on their way
    long_running: Ints
    long_queued: Floats  # the estimates of those that are not running
    spell: Ints  # its latest
    map: Ints  # `sent` when its last long probe landed

    sent: int  # changes in which machines have long work
    spells: Spells
    running: LongTasks  # and some that have ended


@inline
def is_long(probes: Probes, job: int) -> bool:
    return probes.run.jobs.estimate[job] > probes.cutoff


@inline
def add_probe(probes: Probes, job: int, machine: int) -> None:
    new_entry(probes.queues, job, machine)
    probes.out[job] += 1
    probes.counts[job, PROBES] += 1
    probes.counts[job, MESSAGES] += 1
    if is_long(probes, job):
        probes.long_queued[machine] += probes.run.jobs.estimate[job]
        count_long(probes, machine, 1)


@kernel
def count_long(probes: Probes, machine: int, change: int) -> None:
    probes.long_tasks[machine] += change
    probes.sent += 1
    spells = probes.spells
    if probes.long_tasks[machine] == 0:
        spells.end[probes.spell[machine]] = probes.sent
    elif probes.long_tasks[machine] == change:
        spell = append(spells, 1)
        spells.begin[spell], spells.end[spell] = probes.sent, 1 << 62
        spells.before[spell], probes.spell[machine] = probes.spell[machine], spell


@inline
def had_long_work(probes: Probes, machine: int, sent: int) -> bool:
    spell = probes.spell[machine]
    while spell != NONE and probes.spells.begin[spell] > sent:
        spell = probes.spells.before[spell]
    return spell != NONE and probes.spells.end[spell] > sent


@inline
def dispatch(probes: Probes, job: int, first: int, delays: int) -> None:
    """Have the entries from `first` on reach their machines after so many delays."""
    run, count = probes.run, probes.queues.entries.count - first
    if count > 0:
        time = run.now + delays * probes.delay
        schedule(run, time, REDEEM, run.jobs.scheduler[job], job, count << SHIFT | first)


@inline
def spend(probes: Probes, job: int, machine: int) -> None:
    """A probe is gone, whether it yielded a task or not."""
    run = probes.run
    probes.out[job] -= 1
    if is_long(probes, job):
        count_long(probes, machine, -1)
        probes.long_queued[machine] -= run.jobs.estimate[job]
        if probes.long_tasks[machine] == probes.long_running[machine]:
            probes.long_queued[machine] = 0.0  # so that no rounding is left to break a tie
    if probes.out[job] < run.progress.promised[job]:
        _probe_again(probes, job)


@kernel
def _probe_again(probes: Probes, job: int) -> None:
    """Probes have been lost with a machine, and the rest may not yield every task."""
    run = probes.run
    if probes.out[job] == 0 or not probes.sticky or is_long(probes, job):
        promise(run, job, probes.out[job] - run.progress.promised[job])
        requeue(run, job, FIRST_DELAY)
