"""Quotas by owner, for the scenarios and workloads that have them."""

from typing import Any

import numpy as np
import pandas as pd

from conflict_sched.commit.layer import Check
from conflict_sched.commit.quota import accounts as quota
from conflict_sched.commit.quota import check as rule
from conflict_sched.commit.quota.limits import ABSOLUTE, SHARES, owner_limits
from conflict_sched.compiled.kernels import hook
from conflict_sched.result.record import Tables
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.simulation.core.notices import CLOSED, ENQUEUED, observe
from conflict_sched.simulation.core.state import Run
from conflict_sched.simulation.extension import Extension
from conflict_sched.simulation.setup import Draft, Setup


def extend(draft: Draft) -> Extension | None:
    settings = draft.scenario.quota
    has_default = any(limit is not None for _, limit in settings.default)
    if settings.enforce and (settings.owners or has_default or "quotas" in draft.workload.extras):
        return _Quotas(draft)
    return None


class _Quotas(Extension):
    def __init__(self, draft: Draft) -> None:
        self._limits = owner_limits(draft.scenario, draft.workload)

    def install(self, run: Run, setup: Setup) -> None:
        settings, count = setup.scenario.quota, len(setup.shape)
        limit = self._limits[ABSOLUTE].fillna(np.inf).to_numpy()
        share = self._limits[SHARES].fillna(1.0).to_numpy()
        jobs = setup.workload.jobs
        owner = self._limits.index.get_indexer(jobs["owner"])
        self._check = check = rule.QuotaCheck(
            layer=run.layer,
            public=run.public,
            book=quota.empty_book(limit, share, owner),
            request=jobs.reindex(columns=["cpu", "memory"], fill_value=0.0),
            work_conserving=settings.work_conserving,
            period=settings.period,
            period_end=0.0 if settings.period else np.inf,
            tasks=run.jobs.tasks,
            startup=setup.scenario.jobs.startup,
            smallest=run.smallest,
            # What the owner declares, whatever its scheduler makes of it.
            estimate=setup.published.get("estimate", jobs.get("estimate", jobs["duration"])),
            failed=np.full(count, NONE),
            **{name: np.zeros(count) for name in ("holds", "job", "time", "start", "waived")},
        )
        run.layer.checks = [
            *run.layer.checks,
            Check(test=hook(rule.test, check), apply=hook(rule.charge, check)),
        ]
        observe(run, (ENQUEUED, CLOSED), hook(_hear, check))

    def report(self, run: Run, setup: Setup, tables: Tables, summary: dict[str, Any]) -> None:
        check = self._check
        jobs = tables["jobs"] = tables["jobs"].assign(quota_holds=check.holds)
        granted, measured = check.job[: check.grants], jobs["measured"].to_numpy()
        waived = check.waived[: check.grants]
        tables["quotas"] = self._limits.reset_index()
        tables["grants"] = pd.DataFrame(
            {
                "job_id": jobs["job_id"].array.take(granted),
                "owner": jobs["owner"].array.take(granted),
                "time": check.time[: check.grants],
                "period_start": check.start[: check.grants],
                "cpu_hours": check.book.charge[granted, quota.CPU],
                "memory_hours": check.book.charge[granted, quota.MEMORY],
                "waived": waived,
            }
        )
        summary["quota_holds"] = int(check.holds[measured].sum())
        summary["quota_waivers"] = int(waived[measured[granted]].sum())


def _hear(check: rule.QuotaCheck, kind: int, job: int) -> int:
    return rule.on_queued(check, job) if kind == ENQUEUED else rule.on_closed(check, job)
