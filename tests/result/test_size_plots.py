"""The lines of the plot of slowdown by size."""

import pandas as pd
import pytest
from matplotlib.figure import Figure

from conflict_sched.result.plots.sizes import slowdown_by_size


def test_each_size_has_its_median_mean_and_99th_percentile():
    slowdowns = pd.Series([*range(1, 102), 2, 2, 8])
    jobs = pd.DataFrame({"tasks": [1] * 101 + [5000] * 3, "response_time": 100.0 * slowdowns})
    axes = Figure().subplots()
    slowdown_by_size(axes, jobs.assign(longest_task=100.0, duration=100.0))
    drawn = [value for line in axes.lines for value in line.get_ydata()]
    assert drawn == pytest.approx([51, 2, 51, 4, 100, 7.88])
