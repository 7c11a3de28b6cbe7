"""The part of a run's report that is about its workflows."""

import pandas as pd

from conflict_sched.experiments.batch.display import number
from conflict_sched.experiments.report import page as html
from conflict_sched.experiments.report.page import Html
from conflict_sched.result.critical_path import explain_workflow
from conflict_sched.result.record import Record
from conflict_sched.result.workflows import stage_graph


def slowest_workflows(result: Record, count: int) -> list[Html]:
    if (graph := stage_graph(result)) is None:
        return []
    table = result.workflows[result.workflows["measured"]]
    lost = (table["response_time"] - table["critical_path"]).dropna().nlargest(count)
    if not (slowest := [explain_workflow(result, graph, code) for code in lost.index]):
        return []
    rows = []
    for one in slowest:
        row = one.workflow
        spent = {"response": row["response_time"], "critical path": row["critical_path"]}
        seconds = {name: number(time) for name, time in {**spent, **one.times}.items()}
        rows.append({"workflow": row["workflow"], "stages": f"{row['stages']:,}"} | seconds)
    text = (
        "The workflows that took longest beyond their critical path, and where the seconds went "
        "in the stages that decided their end."
    )
    parts = [html.words(text), html.table(pd.DataFrame(rows).fillna(number(0.0)))]
    parts.append(html.figures({"The timeline of the first of them.": slowest[0].plot}))
    return [html.section("The slowest workflows", *parts)]
