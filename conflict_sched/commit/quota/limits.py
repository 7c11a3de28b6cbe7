"""Each owner's limits, from the scenario and from the workload's own messages."""

import numpy as np
import pandas as pd

from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario.loading import Scenario
from conflict_sched.workload.model.workload import Workload

#: In the order of `quota.MEASURES`. Only an owner that is barred has a limit on jobs.
ABSOLUTE = ["jobs", "cpu_hours", "memory_hours"]
SHARES = ["job_share", "cpu_share", "memory_share"]


def owner_limits(scenario: Scenario, workload: Workload) -> pd.DataFrame:
    """A row for each owner that has jobs, with NaN where no limit applies."""
    settings = scenario.quota
    if "owner" not in workload.jobs:
        raise InputError(
            f"Quotas need owners, but the jobs of {workload.name} have none. "
            "Add a column named owner, or remove the [quota] table."
        )
    names = pd.Index(workload.jobs["owner"].unique(), name="owner").sort_values()
    # A window or a sample may rightly leave an owner out. Otherwise the name is a mistake.
    cut = scenario.workload
    if not (cut.start or cut.end is not None or cut.sample < 1):
        for name in settings.owners.keys() - set(names):
            hint = suggestion(name, names)[:300]
            raise InputError(f"quota.owners.{name}: no job has this owner. {hint}")
    rows = dict.fromkeys(names, settings.default.model_dump())
    for row in workload.extras.get("quotas", pd.DataFrame()).to_dict("records"):
        rows[row["owner"]] = {**row, "jobs": 0 if row["barred"] else None}
    rows |= {name: limits.model_dump() for name, limits in settings.owners.items()}
    table = pd.DataFrame(
        list(rows.values()), list(rows), [*ABSOLUTE, *SHARES, "weight"], np.float64
    )
    table["job_share"] = table["job_share"].fillna(table["weight"] / table["weight"].sum())
    return table.reindex(names)[[*ABSOLUTE, *SHARES]]
