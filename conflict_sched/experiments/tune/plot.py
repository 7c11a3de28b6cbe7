"""The figure of a search: where its trials lay, and how they scored."""

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from conflict_sched import plotting
from conflict_sched.experiments.batch import display
from conflict_sched.experiments.tune.space import Range, Space

_MOST_KEYS, _COLUMNS = 9, 3


def draw(space: Space, trials: pd.DataFrame, metric: str, title: str) -> Figure:
    keys = list(space.choices)[:_MOST_KEYS]
    columns = min(len(keys), _COLUMNS)
    fig, panels = plotting.figure(-(-len(keys) // columns), columns, sharey=True)
    for axes in panels[len(keys) :]:
        axes.set_visible(False)
    for key, axes in zip(keys, panels, strict=False):
        _panel(axes, trials, key, list(space.choices[key].values()))
        axes.set(xlabel=display.key_title(key), ylabel=display.metric_title(metric))
    scores = trials["first_score"]
    if 0 < 3 * scores.min() < scores.max():
        plotting.log_scale(panels[0], "y")
    plotting.legend(panels[0])
    fig.suptitle(f"{title}: {display.count(len(trials), 'trial')}, on the search's first seeds")
    return fig


def _panel(axes: Axes, trials: pd.DataFrame, key: str, choices: list) -> None:
    own = choices[0] if len(choices) == 1 else None
    places = trials[key]
    if isinstance(own, Range):
        places = places.str.removeprefix(own.prefix).astype(float) if own.prefix else places
    else:
        # The trials in one range stand together, under the name that they share.
        prefixes = [one.prefix for one in choices if isinstance(one, Range) and one.prefix]
        shared = (next((p[:-1] for p in prefixes if n.startswith(p)), n) for n in map(str, places))
        codes, names = pd.Series(shared).factorize()
        places = pd.Series(codes, trials.index)
        axes.set_xticks(range(len(names)), [plotting.shorten(name, 20) for name in names])
    went_on = trials["score"].notna()
    for rows, label, style in (
        (~went_on, "stopped early", {"color": "0.6", "marker": "."}),
        (went_on, "ran on all seeds", {"color": plotting.COLOURS[0], "marker": "o"}),
        (trials["rank"] == 1, "best", {"color": plotting.COLOURS[1], "marker": "*", "ms": 13}),
    ):
        if rows.any():
            axes.plot(places[rows], trials["first_score"][rows], linestyle="", label=label, **style)
    if isinstance(own, Range) and own.is_wide:
        plotting.log_scale(axes, "x")
