"""Labels that a table of machines has in a column, under the names by which jobs ask for them."""

from typing import Any

import pandas as pd
from pandas.api.types import is_float_dtype

from conflict_sched.cluster.rows import distinct, parse_labels
from conflict_sched.workload.model import rules
from conflict_sched.workload.model.labels import DATASET
from conflict_sched.workload.model.machines import AMOUNTS
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import plain_name


def _keys_in_rules(jobs: pd.DataFrame) -> set[str]:
    """The labels of machines that affinities and spreads read."""

    def parsed(name: str) -> list[Any]:
        return [one for text in distinct(jobs, name)[0] for one in rules.OF_JOBS[name](text)]

    terms = parsed("node_affinity") + [term for _, term in parsed("preferred_nodes")]
    domains = {rule.topology_key for rule in parsed("anti_affinity") + parsed("spread")}
    return domains | {requirement.key for term in terms for requirement in term}


def as_jobs_spell_them(machines: pd.DataFrame, jobs: pd.DataFrame) -> pd.DataFrame:
    """A header may be `Zone` where jobs write zone=east, and a column `rack` may hold numbers."""
    asked = {pair for text in distinct(jobs, "labels")[0] for pair in parse_labels(text).items()}
    keys = _keys_in_rules(jobs)
    if not asked and not keys:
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
    for key in sorted(keys - known):
        if (name := plain_name(key)) in spellings:
            own = pd.Series([one.get(spellings[name], "") for one in carried], dtype="str")
            column = own.take(text_of_machine).set_axis(machines.index)
        # A pod that asks whether a node has the label `gpu` does not mean its capacity.
        elif name in machines and name not in (*AMOUNTS, *jobs) and is_float_dtype(machines[name]):
            column = values.text(machines[name])
        else:
            continue
        labels = labels.mask(column != "", labels + f";{key}=" + column)
    return machines if labels is given else machines.assign(labels=labels.str.lstrip(";"))
