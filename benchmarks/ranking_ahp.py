"""Time `ahp` against the plain pairwise matrix, on the machines of Google's 2011 cell.

    python benchmarks/ranking_ahp.py FOLDER_OF_THE_TRACE

Each machine is filled to between 20% and 100% in each resource, so nearly all values differ, which
is the slowest case for `ahp`. The baseline works through the matrix a few columns at a time, which
is quicker than holding it whole. The script fails below 50 times, or if any score differs.
"""

import argparse
import sys
import time
import tracemalloc

import numpy as np

from conflict_sched import workload
from conflict_sched.scenario.weights import PRESETS
from conflict_sched.schedulers.placement.scoring.ahp import ahp

WEIGHTS = PRESETS["flat"]


def pairwise(values, weights, width=8):
    scores = np.zeros(len(values))
    for column, weight in zip(values.T, weights, strict=True):
        scale = 8 * column / np.ptp(column)
        for first in range(0, len(scale), width):
            ahead = scale - scale[first : first + width, None]
            entry = 1 + abs(ahead)
            block = np.where(ahead >= 0, entry, 1 / entry)
            scores += weight / len(scale) / block.sum(axis=1) @ block
    return scores


def hosts(folder):
    trace = workload.load(folder, format="google-2011", parts="0")
    capacity = trace.machines[["cpu", "memory"]].assign(bandwidth=1000.0).to_numpy()
    random = np.random.default_rng(0)
    used = random.uniform(0.2, 1, capacity.shape)
    return np.c_[capacity * (1 - used), random.poisson(20 * used[:, 0])]


def timed(method, values, repeats):
    start = time.process_time()
    for _ in range(repeats):
        scores = method(values, WEIGHTS)
    return scores, (time.process_time() - start) / repeats


def peak_bytes(values):
    tracemalloc.start()
    ahp(values, WEIGHTS)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    values = hosts(parser.parse_args().folder)
    plain, slow = timed(pairwise, values, 2)
    scores, quick = timed(ahp, values, 40)
    error = abs(scores / plain - 1).max()
    print(f"{len(values):,} machines: pairwise {slow:.2f} s, ahp {quick * 1e3:.1f} ms of CPU")
    print(f"{slow / quick:.0f} times as fast, largest relative difference {error:.1e}")
    for size in (len(values) // 4, len(values) // 2, len(values)):
        print(f"{size:,} machines: peak {peak_bytes(values[:size]) / size:.0f} bytes a machine")
    return slow / quick < 50 or error > 1e-10


if __name__ == "__main__":
    sys.exit(int(main()))
