"""The columns of a user's table that the model does not read."""

import pandas as pd
import pytest

import conflict_sched
from conflict_sched.workload import from_pandas, load, save

TABLE = """job_id,submit_time,tasks,duration,cpu,memory,Priority,Rank,Team,Room,Status,Cost,Serial
b,5,1,10,1,1,3,-2,red,007,failed,0.5,9007199254740993
a,0,2,10,1,1,7,,blue,12,done,,1
"""
PLAIN = ["cpu", "memory"]


@pytest.mark.parametrize("text", [TABLE, TABLE.replace(",", ";").replace(".", ",")])
def test_other_columns_reach_policies_and_results(write, tmp_path, text):
    save(load(write(text), resources=PLAIN), tmp_path / "own.parquet")
    seen = {}

    def size(job, view):
        seen[job["job_id"]] = job["team"]
        return 1

    keys = {"schedulers.sizing": size, "cluster.cpu": 4, "cluster.memory": 4}
    result = conflict_sched.run(None, keys, workload=load(tmp_path / "own.parquet"))
    assert seen == {"a": "blue", "b": "red"}
    names = ["room", "serial", "given_status", "status"]
    assert result.jobs[names].to_numpy().tolist() == [
        ["12", 1, "done", "finished"],
        ["007", 2**53 + 1, "failed", "finished"],
    ]
    assert result.jobs["cost"].fillna(-1).tolist() == [-1, 0.5]
    assert result.audit() == []


def test_any_type_of_column_can_be_stored(examples, tmp_path):
    jobs = pd.read_csv(examples / "jobs.csv")[:2].assign(
        day=pd.Timestamp("2024-01-01", tz="UTC"), tags=[["a"], []], urgent=[True, False], gap=None
    )
    workload = from_pandas(jobs)
    save(workload, tmp_path / "own.parquet")
    assert load(tmp_path / "own.parquet").digest() == workload.digest()
    assert workload.jobs["urgent"].tolist() == [True, False]
