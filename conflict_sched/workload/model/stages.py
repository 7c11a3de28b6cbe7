"""The columns `parents` and `workflow`: how they may be written, and the graph that they give."""

import re
from collections.abc import Iterable
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from pandas.api.types import is_list_like

from conflict_sched.errors import InputError
from conflict_sched.workload.limits import MAX_EDGES
from conflict_sched.workload.parsing import values
from conflict_sched.workload.parsing.tables import SourceTable, listed

if TYPE_CHECKING:
    from conflict_sched.workload.model.graph import Graph

Rows = NDArray[np.int64]

COLUMNS = ("parents", "workflow")
_SYNONYMS = {
    **dict.fromkeys(("depends_on", "dependencies", "predecessors", "parent_ids"), "parents"),
    "workflow_id": "workflow",
}
# These may hold edges, but also a time, the job that launched this one, or edges the other way.
_RELATION = (
    r"parents?|child(ren)?|depend\w*|deps?|after(ok|any)?|needs|requires|prereq\w*|pre(d|v)s?"
    r"|previous|preced(es|ence|ing|ents?)|predecessors?|succs?|successors?|ancestors?|descendants?"
    r"|upstreams?|downstreams?|follows|following|followed|blocks|blocked_?(by|on)|blockers?"
    r"|waits?_?(for|on)|waiting_?(for|on)|awaits|triggered_?by|edges"
)
_FILLER = r"job|task|stage|step|node|id|name|list|num|number|index|run|start|of|on|by|ok|any"
_DOUBTFUL = re.compile(rf"(({_FILLER})s?_?)*({_RELATION})(_?({_FILLER})s?)*(_?\(?s\)?)?")
# These more often mean something else, so they are doubted only if they hold the ids of jobs.
_VAGUE = re.compile(r"inputs?|outputs?|sources?|from|before|next")
_IDS_SHOWN = 8


def suggests_edges(name: str) -> bool:
    is_like = _DOUBTFUL.fullmatch(name) or get_close_matches(name, ["parents"], cutoff=0.85)
    return name != "parents" and bool(is_like)


def with_usual_names(table: SourceTable) -> SourceTable:
    """Read a synonym such as `depends_on`, and refuse any other column that may hold edges."""
    for name, usual in _SYNONYMS.items():
        if name in table.frame and usual not in table.frame:
            table = replace(table, frame=table.frame.rename(columns={name: usual}))
    if "workflow_id" in table.frame:
        raise InputError(
            f"{table.source} has both workflow and workflow_id. Keep the one that is different "
            "for each run of a workflow, and give the other a name such as pipeline."
        )
    refuse_other_edges(table)
    for name in filter(_VAGUE.fullmatch, map(str, table.frame)):
        if "job_id" in table.frame and _holds_ids(table.frame[name], table.frame["job_id"]):
            _refuse_column(table, name)
    return table


def _holds_ids(column: pd.Series, ids: pd.Series) -> bool:
    cells = values.names(column)
    first = cells[cells != ""].str.replace(r"(?s)\s*[;,|].*", "", regex=True)
    return not first.empty and bool(first.isin(values.text(ids)).all())


def refuse_other_edges(table: SourceTable) -> None:
    for name in filter(suggests_edges, map(str, table.frame)):
        _refuse_column(table, name)


def _refuse_column(table: SourceTable, name: str) -> None:
    raise InputError(
        f"{table.source} has a column {name!r}. List the jobs that must finish before each "
        "job in one column named parents, with ; between their ids. If this column means "
        f"something else, rename it, as to given_{name}."
    )


def read_columns(table: SourceTable, columns: dict[str, Any]) -> dict[str, Any]:
    """Those of the two that the table has, checked and in their plain form."""
    read: dict[str, Any] = {}
    if "workflow" in table.frame:
        read["workflow"] = values.as_integers(values.names(table.frame["workflow"])).array
    if "parents" in table.frame:
        read["parents"] = table.frame["parents"].array
    if not read:
        return read
    known = {name: columns[name] for name in ("job_id", "part_of") if name in columns}
    frame = pd.DataFrame(known | read).set_axis(table.frame.index)
    graph = graph_of(frame, table.source)
    if "parents" in read:
        read["parents"] = written_parents(frame["job_id"], graph)
    return read


def written_parents(ids: pd.Series, graph: "Graph | None") -> Any:
    """The column `parents`, with ; between ids."""
    if graph is None:
        return pd.array([""] * len(ids), "str")
    lists = pa.LargeListArray.from_arrays(graph.first_parent, _arrow(ids).take(graph.parents))
    return pd.array(pc.binary_join(lists, pa.scalar(";", pa.large_string())), "str")


def graph_of(jobs: pd.DataFrame, source: str = "The workload") -> "Graph | None":
    """The checked graph of a table of jobs. None if it has no edge and names no workflow."""
    if not any(name in jobs for name in COLUMNS):
        return None
    table = SourceTable(jobs, source)
    parent, child = _edges(table) if "parents" in jobs else np.empty((2, 0), np.int64)
    readers = {"workflow": values.names, "part_of": values.text}
    names = {n: read(jobs[n]).reset_index(drop=True) for n, read in readers.items() if n in jobs}
    is_named = names["workflow"].ne("").to_numpy() if "workflow" in names else np.zeros(0, bool)
    if not len(parent) and not is_named.any():
        return None
    # Only here, so that a table without stages is read without Numba.
    from conflict_sched.workload.model.graph import Graph

    ties = {name: _first_alike(column) for name, column in names.items()}
    graph = Graph.of(len(jobs), parent, child, *ties.values())
    if len(graph.order) < len(jobs):
        _refuse_cycle(table, graph)
    if "part_of" in ties:
        _check_parts(table, graph, ties["part_of"])
    if is_named.any():
        _check_names(table, graph, is_named, ties["workflow"])
    return graph


def _first_alike(names: pd.Series) -> Rows:
    """For each row, the first that has its name. A blank is like no other."""
    first = np.flatnonzero(~names.duplicated())[pd.factorize(names)[0]]
    return np.where(names == "", np.arange(len(names)), first)


def _arrow(column: pd.Series) -> pa.Array:
    return pa.table({"": column})[0].cast(pa.large_string()).combine_chunks()


def _edges(table: SourceTable) -> tuple[Rows, Rows]:
    ids, cells = _arrow(table.frame["job_id"]), _as_text(table)
    if (mentions := cells.str.count(";").sum() + cells.ne("").sum()) > MAX_EDGES:
        raise InputError(f"{table.source} has {mentions:,} edges. The limit is {MAX_EDGES:,}.")
    lists = pc.split_pattern(_arrow(cells), ";")
    named = pc.utf8_trim_whitespace(lists.flatten())
    is_given = pc.not_equal(named, "")
    child = pc.list_parent_indices(lists).filter(is_given).to_numpy()
    named = named.filter(is_given)

    def find(names: pa.Array) -> Rows:
        return pc.index_in(names, ids).fill_null(-1).to_numpy().astype(np.int64)

    parent = find(named)
    if len(absent := np.flatnonzero(parent < 0)):
        # pandas and spreadsheets write 7 as 7.0 in a column that has blanks.
        others = pc.replace_substring_regex(named.take(absent), r"^(\d+)\.0$", r"\1")
        parent[absent] = find(others)
        says_none = pc.is_in(pc.utf8_lower(others), pa.array(values.NOTHING, pa.large_string()))
        missing = absent[(parent[absent] < 0) & ~says_none.to_numpy(zero_copy_only=False)]
        if len(missing):
            name = listed([named[missing[0]].as_py()])
            advice = " Put ; between ids." if re.search(r"[,|:\s]", name) else ""
            job = listed([ids[child[missing[0]]].as_py()])
            problem = f"Job {job} follows {name}, but no job has that id.{advice}"
            table.refuse(np.bincount(child[missing]), "parents", problem)
    return parent[parent >= 0], child[parent >= 0]


def _as_text(table: SourceTable) -> pd.Series:
    column = table.frame["parents"]
    if isinstance(column.dtype, pd.ArrowDtype):
        column = pd.Series(column.tolist(), column.index, object)
    if column.dtype == object:
        column = column.map(_joined)
    cells = values.text(column)
    # A column of lists that was saved as CSV has cells such as ['a', 'b'], or [1 2] from NumPy.
    is_list = cells.str.fullmatch(r"(?s)\[.*\]")
    if is_list.any():
        is_list &= ~cells.isin(values.text(table.frame["job_id"]))
        items = cells.str.slice(1, -1).str.replace(r"""['"]\s+['"]|,""", ";", regex=True)
        items = items.mask(
            items.str.fullmatch(r"[\d\s]*"), items.str.replace(r"\s", ";", regex=True)
        )
        cells = cells.mask(is_list, items.str.replace("""['"]""", "", regex=True))
    return cells


def _joined(cell: Any) -> Any:
    return ";".join(map(str, cell)) if is_list_like(cell) else cell


def _ids(table: SourceTable, rows: Iterable[int]) -> list[str]:
    return [listed([str(table.frame["job_id"].iloc[row])]) for row in rows]


def _refuse_row(table: SourceTable, row: int, column: str, problem: str) -> None:
    table.refuse(np.arange(row + 1) == row, column, problem)


def _refuse_cycle(table: SourceTable, graph: "Graph") -> None:
    """Each job that could not be ordered has such a parent, so going back must close a cycle."""
    is_stuck = np.ones(len(table.frame), bool)
    is_stuck[graph.order] = False
    parent, child = graph.edges()
    back = np.zeros(len(is_stuck), np.int64)
    back[child[is_stuck[parent]]] = parent[is_stuck[parent]]
    job, steps = int(is_stuck.argmax()), dict[int, int]()
    while job not in steps:
        steps[job] = len(steps)
        job = int(back[job])
    cycle = list(steps)[steps[job] :]
    ids = _ids(table, cycle[:_IDS_SHOWN])
    more = [f"{len(cycle) - _IDS_SHOWN:,} more"] if len(cycle) > _IDS_SHOWN else []
    chain = ", which follows ".join([*ids[1:], *more, ids[0]])
    problem = f"There is a cycle: job {ids[0]} follows {chain}."
    _refuse_row(table, job, "parents", problem if cycle[1:] else f"Job {ids[0]} is its own parent.")


def _check_parts(table: SourceTable, graph: "Graph", first: Rows) -> None:
    """Parts start together, so they must be ready together."""
    for job in np.flatnonzero(first != np.arange(len(first))).tolist():
        if not np.array_equal(graph.parents_of(job), graph.parents_of(first[job])):
            one, other = _ids(table, (first[job], job))
            problem = f"Jobs {one} and {other} are parts of one, and need the same parents."
            _refuse_row(table, job, "parents", problem)


def _check_names(table: SourceTable, graph: "Graph", is_named: NDArray, first: Rows) -> None:
    last = graph.largest(np.where(is_named, first, -1)).astype(np.int64)[graph.workflow]
    if not (is_named & (first != last)).any():
        return
    parent, child = graph.edges()
    crosses = is_named[parent] & is_named[child] & (first[parent] != first[child])
    job = int((is_named & (first != last)).argmax())
    pair = (parent[crosses][0], child[crosses][0]) if crosses.any() else (job, last[job])
    one, other = _ids(table, pair)
    problem = (
        f"Jobs {one} and {other} are joined by parents or part_of, but name different workflows. "
        "Give them one name."
    )
    _refuse_row(table, int(pair[1]), "workflow", problem)
