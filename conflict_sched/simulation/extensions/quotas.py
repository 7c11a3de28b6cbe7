"""Quotas by owner, for the scenarios and workloads that have them."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from conflict_sched.commit.quota import accounts as quota
from conflict_sched.commit.quota.limits import ABSOLUTE, SHARES, owner_limits
from conflict_sched.compiled.kernels import hook
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.extensions.quota_check import (
    Gate,
    on_closed,
    on_committed,
    on_enqueued,
    settle,
    verdict,
)
from conflict_sched.simulation.state import NONE, Rules, Run

if TYPE_CHECKING:
    from conflict_sched.result.record import Tables
    from conflict_sched.simulation.setup import Draft, Setup


def extend(draft: "Draft") -> Extension | None:
    settings = draft.scenario.quota
    has_default = any(limit is not None for _, limit in settings.default)
    if settings.enforce and (settings.owners or has_default or "quotas" in draft.workload.extras):
        return _Quotas(draft)
    return None


class _Quotas(Extension):
    def __init__(self, draft: "Draft") -> None:
        self._limits = owner_limits(draft.scenario, draft.workload)

    def install(self, run: Run, setup: "Setup", index: int) -> Rules:
        settings, count = setup.scenario.quota, len(setup.shape)
        limit = self._limits[ABSOLUTE].fillna(np.inf).to_numpy()
        share = self._limits[SHARES].fillna(1.0).to_numpy()
        owner = self._limits.index.get_indexer(setup.workload.jobs["owner"])
        self._gate = gate = Gate(
            run=run,
            book=quota.empty_book(limit, share, owner),
            request=setup.workload.jobs.reindex(columns=["cpu", "memory"], fill_value=0.0),
            work_conserving=settings.work_conserving,
            period=settings.period,
            period_end=0.0 if settings.period else np.inf,
            let_through=NONE,
            failed=np.full(count, NONE),
            **{name: np.zeros(count) for name in ("holds", "job", "time", "start", "waived")},
        )
        return Rules(
            verdict=hook(verdict, gate),
            committed=hook(on_committed, gate),
            enqueued=hook(on_enqueued, gate),
            closed=hook(on_closed, gate),
        )

    def report(self, run: Run, setup: "Setup", tables: "Tables", summary: dict[str, Any]) -> None:
        gate = self._gate
        settle(gate)
        jobs = tables["jobs"] = tables["jobs"].assign(quota_holds=gate.holds)
        granted, measured = gate.job[: gate.grants], jobs["measured"].to_numpy()
        waived = gate.waived[: gate.grants]
        tables["quotas"] = self._limits.reset_index()
        tables["grants"] = pd.DataFrame(
            {
                "job_id": jobs["job_id"].array.take(granted),
                "owner": jobs["owner"].array.take(granted),
                "time": gate.time[: gate.grants],
                "period_start": gate.start[: gate.grants],
                "cpu_hours": gate.book.charge[granted, quota.CPU],
                "memory_hours": gate.book.charge[granted, quota.MEMORY],
                "waived": waived,
            }
        )
        summary["quota_holds"] = int(gate.holds[measured].sum())
        summary["quota_waivers"] = int(waived[measured[granted]].sum())
