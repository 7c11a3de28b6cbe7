"""What a log's jobs are to each other: runs of one id, parts of one job, and older survivors."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Jobs are taken to be from before the export if they arrived this many times more seldom.
_SELDOM = 10
#: A few jobs, or a few quiet minutes, show nothing.
_FEWEST_LATER, _LEAST_SECONDS = 3, 3600


def told_apart(jobs: pd.DataFrame, left_out: dict[str, int]) -> pd.DataFrame:
    """Ids come again after a reset or a requeue, and whole rows where exports overlap."""
    shared = jobs["job_id"].duplicated(keep=False)
    if not shared.any():
        return jobs
    same = [name for name in ("job_id", "submit_time", "recorded_start", "cluster") if name in jobs]
    again = jobs.loc[shared, same].duplicated(keep="last")
    left_out["job that is listed again"] = int(again.sum())
    twins = jobs.loc[again.index[~again], same].sort_values(same[1:], kind="stable")
    turn = twins.groupby("job_id").cumcount()
    names = (twins["job_id"] + "#" + (turn + 1).astype("str"))[turn > 0]
    jobs = jobs.drop(again.index[again])
    return jobs.assign(job_id=names.reindex(jobs.index).fillna(jobs["job_id"]))


def with_parts(jobs: pd.DataFrame) -> pd.DataFrame:
    """A heterogeneous job is listed as 7+0, 7+1 and so on. It arrives with its last part."""
    parts = jobs["job_id"][jobs["job_id"].str.contains("+", regex=False)]
    whole = parts.str.replace(r"\+\d+", "", regex=True)
    if not whole.duplicated().any():
        return jobs
    arrival = jobs["submit_time"].groupby(whole).transform("max").fillna(jobs["submit_time"])
    jobs = jobs.assign(submit_time=arrival, part_of=whole.reindex(jobs.index, fill_value=""))
    if "recorded_start" in jobs:
        jobs["recorded_start"] = np.maximum(jobs["recorded_start"], arrival)
    return jobs


def carried_over(jobs: pd.DataFrame) -> NDArray[np.bool_]:
    """sacct also lists the older jobs that were still there at its --starttime.

    The log does not say when that was, but no job in it had ended by then. So if far fewer jobs
    arrive before the first end than afterwards, the last of them is taken to be the export's first.
    """
    if "recorded_start" not in jobs or jobs.empty:
        return np.zeros(len(jobs), bool)
    arrival = jobs["submit_time"].to_numpy()
    first_end = (jobs["recorded_start"] + jobs["duration"]).min()
    begin = arrival[arrival <= first_end].max(initial=arrival.min())
    earlier, later = arrival < begin, np.count_nonzero(arrival > begin)
    gap_before = (begin - arrival.min()) / max(np.count_nonzero(earlier), 1)
    gap_after = (arrival.max() - begin) / max(later, 1)
    is_clear = later >= _FEWEST_LATER and begin - arrival.min() >= _LEAST_SECONDS
    return earlier & (is_clear and gap_before > _SELDOM * gap_after)
