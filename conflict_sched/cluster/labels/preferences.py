"""What makes a machine more or less welcome to a job, though it may use it."""

import numpy as np
import pandas as pd

from conflict_sched.cluster.labels.filters import Filters
from conflict_sched.cluster.rows import rows_by
from conflict_sched.compiled.state import Int32Grid, Ints


def preferences(
    jobs: pd.DataFrame, machines: pd.DataFrame
) -> tuple[Int32Grid, Ints, Int32Grid, Ints]:
    """Two grids of rows by machines, each with every job's row. Row 0 of both is all zeros.

    The first counts the PreferNoSchedule taints that a job does not tolerate. The second sums the
    weights of its preferred terms that a machine matches.
    """
    filters, zeros = Filters(machines), np.zeros(len(machines), np.int32)
    return (
        *rows_by(jobs, "tolerations", filters.discouraged, zeros),
        *rows_by(jobs, "preferred_nodes", filters.preferred, zeros),
    )
