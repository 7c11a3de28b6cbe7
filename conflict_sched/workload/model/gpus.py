"""The requests for GPUs that devices can express: a share of one, or several whole ones."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from conflict_sched.workload.parsing import quantities
from conflict_sched.workload.parsing.tables import SourceTable

RULE = (
    "A container takes a share of one GPU, or a whole number of them. To count a machine's GPUs "
    "as one pool, give the resource another name."
)


def are_inexpressible(gpus: ArrayLike) -> NDArray[np.bool_]:
    return (np.asarray(gpus) > 1) & (np.asarray(gpus) > np.floor(gpus))


def check_gpus(table: SourceTable) -> None:
    gpus = quantities.numbers(table, ["gpu"], ["gpu"])["gpu"]
    table.refuse(are_inexpressible(gpus), "gpu", RULE)
