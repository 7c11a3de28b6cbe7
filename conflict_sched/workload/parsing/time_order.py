"""Putting more events in order of time than memory holds, by way of a scratch file."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import pairwise

import numpy as np
import pandas as pd

EVENTS_PER_SLICE = 2_000_000
_SAMPLES_PER_SLICE = 2_000


def in_time_order(tables: Iterable[pd.DataFrame]) -> Iterator[pd.DataFrame]:
    """Slices in order of `time`, then `kind`. The tables must have the same numeric columns."""
    step = max(1, EVENTS_PER_SLICE // _SAMPLES_PER_SLICE)
    with tempfile.TemporaryFile() as scratch:
        ends, samples = [0], []
        for table in tables:
            if len(table):
                run = table.sort_values("time").to_records(index=False)
                scratch.write(run.tobytes())
                ends.append(ends[-1] + len(run))
                samples.append(run["time"][::step].copy())
        if not samples:
            return
        scratch.flush()
        events = np.memmap(scratch, run.dtype, "r")
        # Slices part at a time, so that simultaneous events stay together.
        edges = np.unique(np.sort(np.concatenate(samples))[:: EVENTS_PER_SLICE // step])
        cuts = [
            [*(low + np.searchsorted(events["time"][low:high], edges)), high]
            for low, high in pairwise(ends)
        ]
        for index in range(len(edges)):
            some = np.concatenate([events[cut[index] : cut[index + 1]] for cut in cuts])
            yield pd.DataFrame(some[np.lexsort((some["kind"], some["time"]))])
