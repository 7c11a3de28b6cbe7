"""Rebuild the profile behind the default workload, from parts 0 to 13 of Google's 2011 trace.

conflict-sched trace fetch google-2011 --parts 0-13
python traces/fit_google.py [FOLDER]
"""

import sys

from conflict_sched.workload.loading import load_workload
from conflict_sched.workload.settings import WorkloadSettings
from conflict_sched.workload.synthetic.profile import EMBEDDED, fit, write_profile

# The replayed jobs are a tenth of what the cell ran: the rest began before the trace did. So that
# schedulers compete for room, they get a quarter of the machines, and 40% of those.
SHARE_OF_CELL = 0.25 * 0.4

folder = sys.argv[1] if len(sys.argv) > 1 else None
profile = fit(load_workload(WorkloadSettings(format="google-2011", path=folder, parts="0-13")))
machines = round(SHARE_OF_CELL * profile.machines)
write_profile(profile.model_copy(update={"machines": machines}), EMBEDDED)
