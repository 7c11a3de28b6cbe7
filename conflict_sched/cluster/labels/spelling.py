"""Labels that a table of machines has in a column, under the names by which jobs ask for them."""

import pandas as pd
from pandas.api.types import is_float_dtype

from conflict_sched.cluster.rows import DATASET, distinct, parse_labels
from conflict_sched.workload.parsing.tables import plain_name


def as_jobs_spell_them(machines: pd.DataFrame, jobs: pd.DataFrame) -> pd.DataFrame:
    """A header may be `Zone` where jobs write zone=east, and a column `rack` may hold numbers."""
    asked = {pair for text in distinct(jobs, "labels")[0] for pair in parse_labels(text).items()}
    if not asked:
        return machines
    texts, text_of_machine = distinct(machines, "labels")
    carried = [parse_labels(text) for text in texts]
    known = {key for labels in carried for key in labels}
    spellings = {plain_name(key): key for key in sorted(known)}
    labels = given = pd.Series(texts, dtype="str").take(text_of_machine).set_axis(machines.index)
    for key, value in sorted(asked):
        if key in known or key == DATASET:
            continue
        if (name := plain_name(key)) in spellings:
            has = pd.Series([own.get(spellings[name]) == value for own in carried])
            labels = labels.mask(has.to_numpy()[text_of_machine], labels + f";{key}={value}")
        elif name in machines and is_float_dtype(machines[name]):
            has = machines[name] == pd.to_numeric(value, errors="coerce")
            labels = labels.mask(has, labels + f";{key}={value}")
    return machines if labels is given else machines.assign(labels=labels.str.lstrip(";"))
