"""Rebuild the profile behind `workload.workflows`, from a `batch_task` of Alibaba's 2018 trace.

python traces/fit_alibaba.py FILE
"""

import sys

from conflict_sched.workload.formats.alibaba2018 import MACHINE
from conflict_sched.workload.loading import load
from conflict_sched.workload.synthetic.profile import OF_WORKFLOWS, MachineKind, fit, write_profile

# The selected jobs are a sliver of what the cell ran. They keep half of these machines busy.
MACHINES = 16

profile = fit(load(sys.argv[1], format="alibaba-2018"))
kinds = [MachineKind(count=MACHINES, capacity=MACHINE)]
changes = {"source": "alibaba-2018", "machines": MACHINES, "machine_kinds": kinds}
write_profile(profile.model_copy(update=changes), OF_WORKFLOWS)
