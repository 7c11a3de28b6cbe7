"""Eagle's choice among a machine's probes, against a plain scan of the whole queue."""

import math
import random
from collections import Counter
from fractions import Fraction

import pandas as pd
import pytest

from conflict_sched.compiled.kernels import python_hook
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.rooms.probes import extension, least_work
from conflict_sched.simulation.rooms.probes.machines import drop
from tests.simulation.cells import draw_events, job, simulate


class PlainScan:
    """The rule as its authors state it, in exact arithmetic."""

    def __init__(self, probes):
        self.probes, self.run = probes, probes.run
        self.estimates = [Fraction(str(one)) for one in self.run.jobs.estimate]
        self.overtaken, self.taken = Counter(), []
        probes.choose, probes.served = python_hook(self.choose), python_hook(self.served)

    def queue(self, machine):
        probe = self.probes.queues.head[machine]
        while probe != NONE:
            following = self.probes.queues.links.behind[probe]
            yield int(probe), int(self.run.claims.job[probe])
            probe = following

    def choose(self, machine):
        run, delay = self.run, self.probes.delay
        self.taken = [(time, owner) for time, owner in self.taken if time + 2 * delay > run.now]
        unheard = Counter(owner for _, owner in self.taken)
        ahead, chosen, least, allowance = NONE, NONE, math.inf, math.inf
        for probe, owner in self.queue(machine):
            estimate, unclaimed = self.estimates[owner], int(run.progress.unplaced[owner])
            is_long = run.jobs.estimate[owner] > self.probes.cutoff
            if unclaimed == 0:
                drop(self.probes, probe, ahead)
                continue
            if is_long and ahead == NONE:
                break
            work = (unclaimed + unheard[owner]) * estimate
            if work < least and estimate <= allowance:
                chosen, least = ahead, work
            if not is_long:
                allowance = min(allowance, 5 * estimate - self.overtaken[probe])
            ahead = probe
        return chosen

    def served(self, served):
        owner = int(self.run.claims.job[served])
        self.taken.append((self.run.now, owner))
        for probe, _ in self.queue(self.run.claims.machine[served]):
            if probe == served:
                return 0
            self.overtaken[probe] += self.estimates[owner]
        raise AssertionError("The probe is not in its machine's queue.")


def backlog(seed):
    draw = random.Random(seed)
    pick = draw.choice
    estimates = pick(
        [[0.1], [0.1, 0.2, 0.3], [0, 0.5, 1, 4, 9, 30], [n / 8 for n in range(1, 99)], [0.01, 5, 6]]
    )
    span, cpus = pick([0, 5, 40]), pick([[1], [1, 1, 2]])
    jobs = [
        job(time, [estimate] * pick([1, 1, 2, 3, 7]), pick(cpus), estimate=estimate)
        for time in sorted(draw.randint(0, 4 * span) / 4 for _ in range(draw.randint(60, 140)))
        for estimate in [pick(estimates)]
    ]
    machines = [pick([2, 3]) for _ in range(draw.randint(1, 4))]
    keys = {
        "commit.architecture": "eagle",
        "schedulers.job_time": 0.0,
        "probes.delay": pick([0.0, 0.0005, 0.5]),
        "probes.minimum": pick([1, 3, 20]),
        "probes.cutoff": pick([5.5, 8.0, 100.0]),
        "probes.reserved": draw.randrange(len(machines)),
    }
    return jobs, machines, keys, draw_events(draw, len(machines), True) if seed % 2 else None


@pytest.mark.parametrize("seed", range(24))
def test_every_task_starts_when_and_where_a_plain_scan_starts_it(monkeypatch, seed):
    case, found = backlog(seed), []
    for size in (1, 3, least_work.LEAF_SIZE):  # small leaves make deep trees of short queues
        monkeypatch.setattr(least_work, "LEAF_SIZE", size)
        found.append(simulate(*case).containers)
    monkeypatch.setattr(extension, "install_least_work", PlainScan)
    expected = simulate(*case).containers
    for containers in found:
        pd.testing.assert_frame_equal(containers, expected, check_exact=True)


@pytest.mark.parametrize("estimate", [1.0, 0.1, 0.7, 3.3])
def test_a_probe_is_overtaken_by_five_tasks_of_its_own_estimate_and_no_more(estimate):
    first = job(0, [1.0], estimate=estimate)
    wide = job(0.25, [1.0] * 2, estimate=estimate)
    narrow = [job(0.5, [1.0], estimate=estimate)] * 7
    keys = {"commit.architecture": "eagle", "schedulers.job_time": 0.0, "probes.delay": 0.0}
    containers = simulate([first, wide, *narrow], [1], keys).containers
    assert containers.sort_values("start_time")["job_id"].tolist() == [0, 2, 3, 4, 5, 6, 1, 1, 7, 8]
