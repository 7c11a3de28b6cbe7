"""A policy under `jit` decides as it does in Python, and fails as clearly."""

from functools import partial

import numba
import numpy as np
import pandas as pd
import pytest

import conflict_sched
from conflict_sched import InputError, Later, RunError, jit
from conflict_sched.compiled.kernels import INTERPRETED
from conflict_sched.schedulers.users.jitted import compiling, hook
from conflict_sched.workload import from_pandas
from tests.in_process import SMALL, assert_engines_agree, assert_same, crowded
from tests.simulation.cells import workload
from tests.simulation.drawn import books, draw_scenario
from tests.simulation.test_copying import check_copies

pytestmark = pytest.mark.skipif(INTERPRETED, reason="nothing is compiled")


def run(policy, kind="sizing", **parameters):
    keys = {f"schedulers.{kind}": policy, "schedulers.parameters": parameters}
    return conflict_sched.run(SMALL | keys, workload=crowded(20))


def share(job, view, part=0.25, *, least=1, draws=True, calls=np.zeros(1)):  # noqa: B008
    calls[0] += 1
    drawn = 3 * view.random.random() if draws else 0.0
    return max(part * view.slots.sum() / (1 + len(view.rivals)), least) + drawn + calls[0] % 3


def roomiest(slots):
    return slots.argmax()


def spreading(job, containers, view):
    slots, chosen = view.slots, []
    while len(chosen) < containers and slots[roomiest(slots)] > 0:
        chosen.append(roomiest(slots))
        slots[chosen[-1]] -= 1
    return chosen


@pytest.fixture
def without_python(monkeypatch):
    """Compiled code that failed would ask Python, and agree with it for that reason alone."""
    monkeypatch.setattr(hook, "call", lambda *_: pytest.fail("it ran as Python"))


@pytest.mark.parametrize("seed", range(4))
def test_a_drawn_scenario_gives_the_same_tables(seed, without_python):
    case = draw_scenario(f"jit {seed}", ["shared", "offers", "shared", "apollo"][seed % 4])
    keys = {k: v for k, v in case.settings.items() if not (".each." in k or books(v))}
    if "gpu" in case.machines[0]:  # other resources would be compiled anew
        case.jobs = [{k: v for k, v in job.items() if "gpu" not in k} for job in case.jobs]
        case.machines = [{k: v for k, v in m.items() if "gpu" not in k} for m in case.machines]
    jobs = workload(case.jobs, case.machines, case.events)
    plain, compiled = (
        conflict_sched.run(
            keys, {"schedulers": {"sizing": way(share), "placement": way(spreading)}}, workload=jobs
        )
        for way in (lambda function: function, jit)
    )
    assert_same(compiled, plain)


def test_it_runs_on_the_actors_engine_and_in_a_copy_of_a_run():
    keys = SMALL | {"schedulers.sizing": jit(share), "schedulers.placement": jit(spreading)}
    check_copies(keys, crowded(30), 0.5)
    # On Ray each scheduler has its own array, as it does here by a parameter of a partial.
    keys["schedulers.sizing"] = partial(jit(share), calls=np.zeros(1))
    assert not assert_engines_agree(keys, workload=crowded(30)).audit()


def test_new_values_of_parameters_need_no_new_code():
    run(jit(share))
    known = len(compiling._compiled)
    for parameters in ({"part": 0.05}, {"least": 9, "draws": False}):
        assert_same(run(jit(share), **parameters), run(share, **parameters))
    assert len(compiling._compiled) == known


def everything(job, view, seen=np.zeros((99, 28)), calls=np.zeros(1, np.int64)):  # noqa: B008
    row, waiting = seen[calls[0]], 0
    calls[0] += 1
    row[0], row[1], row[2], row[3] = job.tasks, job.estimate, job.submit_time, job.priority
    row[4], row[5], row[6], row[7] = job.gang, job.workflow, job.path_left, job.work_left
    row[8] = -1.0 if job.deadline is None else job.deadline
    row[9], row[10], row[11] = job.cpu_range[0], job.shape["memory"], job.decision_time(3)
    row[12], row[13], row[14], row[15] = job["weight"], view.now, view.attempts, view.held
    row[16], row[17], row[18] = view.tasks_left, view.workflow_slack, view.utilisation
    row[19], row[20], row[21] = view.free[3, 1], view.capacity["cpu"], view.used["memory"]
    row[22], row[23] = view.queues[view.scheduler], max(view.committed.values())
    for rival in view.rivals.values():
        waiting += rival.tasks
    row[24], row[25], row[26] = waiting, view.next_with_room(2), len(view.resources)
    row[27] = view.slots[5] + len(view.rivals)
    return job.tasks


def test_job_and_view_hold_what_they_do_in_python(without_python):
    jobs = crowded(24).jobs.assign(
        weight=np.arange(24) * 3, cpu_min=0.25, priority=np.arange(24) % 3
    )
    jobs["deadline"] = np.where(jobs.index % 2, 500.0, np.nan)
    jobs["parents"] = ["" if job % 4 == 0 else str(job - job % 4) for job in range(24)]
    keys = SMALL | {"jobs.elastic": True, "cluster.machines": 8}
    found = []
    for policy in (everything, jit(everything)):
        given = partial(policy, seen=np.zeros((999, 28)), calls=np.zeros(1, np.int64))
        result = conflict_sched.run(
            keys,
            {"schedulers.sizing": given},
            workload=from_pandas(jobs, priority="priority", resources=["cpu", "memory"]),
        )
        found.append(
            np.vstack([own["sizing"].keywords["seen"] for own in result.policies.values()])
        )
    pd.testing.assert_frame_equal(*map(pd.DataFrame, found), check_exact=True)
    assert np.flatnonzero(~found[0].any(axis=0)).tolist() == [4]  # a gang is not sized


def faulty_size(job, view, fault=0):
    if fault == 1:
        return view.slots[10**9]
    if fault == 2:
        return view.free[0, -(10**9)]
    if fault == 3:
        return job.tasks / view.held
    if fault == 4:
        return np.nan
    if fault != 5:
        return 1e300


def faulty_place(job, containers, view, machine=0, more=0):
    return np.full(containers + more, machine)


@pytest.mark.parametrize(
    ("policy", "parameters"),
    [
        *((faulty_size, {"fault": fault}) for fault in range(1, 6)),
        *((faulty_place, {"machine": machine}) for machine in (0, -1, 20, 2**40)),
        (faulty_place, {"more": 10**6}),
    ],
)
def test_a_bad_index_or_answer_gives_the_error_that_python_does(policy, parameters):
    messages = []
    for one in (policy, jit(policy)):
        with pytest.raises(RunError, match=f"{policy.__name__} failed on job") as caught:
            run(one, "sizing" if policy is faulty_size else "placement", **parameters)
        messages.append(str(caught.value))
    assert messages[0] == messages[1]


def masking(job, view, way=0, length=20):
    slots, flags = view.slots.copy(), np.arange(length) % 2 == 0
    if way == 0:
        return slots[flags].sum()
    if way == 1:
        return view.free[flags, 0].sum()
    if way == 2:
        slots[flags] = 0
    elif way == 3:
        slots += np.arange(length)
    else:
        return np.add(slots, 1, np.zeros(length, np.int64)).sum()
    return slots.sum()


@pytest.mark.parametrize("way", range(5))
def test_a_mask_or_an_output_must_have_the_right_length(way, request):
    with pytest.raises(RunError, match=r"boolean index did not match|could not be broadcast"):
        run(jit(masking), way=way, length=19)
    request.getfixturevalue("without_python")
    assert_same(run(jit(masking), way=way), run(masking, way=way))


def test_a_huge_size_is_held_to_the_tasks():
    assert run(jit(faulty_size)).containers.equals(run("max").containers)


def test_the_users_own_numba_code_has_its_indexes_checked():
    far = numba.njit(lambda slots: slots[10**9])
    with pytest.raises(RunError, match="by a bad index"):
        run(jit(lambda job, view: far(view.slots)))


def test_a_variable_that_is_changed_between_runs_is_compiled_in_afresh():
    def size(job, view):
        return cap

    for cap in (2, 3):
        assert run(jit(size)).containers.equals(run(f"cap:{cap}").containers)


def test_a_librarys_append_is_no_change_of_a_variable():
    # As in a notebook, Python cannot see here that the name is a module's.
    numpy = np

    def size(job, view):
        return numpy.add(1, 2)

    assert run(jit(size)).containers.equals(run("cap:3").containers)


TABLE, COUNT = {1: 2}, np.zeros(1)


def counting(job, view):
    COUNT[0] += 1
    return COUNT[0]


def endless(job, view):
    return endless(job, view)


class Method:
    @jit
    def size(self, job, view):
        return 1


@pytest.mark.parametrize(
    ("policy", "reason"),
    [
        (
            jit(lambda job, view: view.trends),
            r"view has no trends. It has attempts, .*\n.*line \d+",
        ),
        (jit(lambda job, view: TABLE[1]), "TABLE is not a number"),
        (jit(lambda job, view: job["duration"]), "no column of numbers named 'duration'"),
        (jit(lambda job, view: (1, 2)), "returns a number, and not"),
        (jit(lambda job, view: Later(1)), "can only return a number"),
        (jit(lambda job, view: view.slots.flat[10**9]), "checks no index"),
        (jit(lambda job, view: view.slots.argsort()[0]), 'kind="stable"'),
        (jit(lambda job: 1), "cannot be called as a sizing"),
        (jit(counting), "variable COUNT, which changes"),
        (jit(endless), "calls itself"),
        (Method, "it is a method"),
    ],
)
def test_what_cannot_be_compiled_is_refused_with_the_reason(policy, reason):
    with pytest.raises(InputError, match=f"cannot be compiled: .*{reason}") as caught:
        run(policy)
    assert len(str(caught.value)) < 600


def test_only_a_function_that_sizes_or_places_is_taken():
    with pytest.raises(InputError, match="takes a plain function"):
        jit(Method)
    with pytest.raises(InputError, match="Only a sizing or a placement"):
        run(jit(lambda job, now: 1), "queue")


def test_code_on_disk_serves_another_process_until_a_helper_is_edited(tmp_path, monkeypatch):
    (tmp_path / "jit_helper.py").write_text("def cap(): return 2")
    lines = "import conflict_sched, jit_helper", "@conflict_sched.jit", "def size(job, view):"
    (tmp_path / "jit_policy.py").write_text("\n".join(lines) + " return jit_helper.cap()")
    monkeypatch.chdir(tmp_path)
    assert run("jit_policy:size").jobs["containers"].max() == 2
    with monkeypatch.context() as patch:
        patch.setattr(compiling, "_compiled", {})
        patch.setattr(numba.core.dispatcher.Dispatcher, "compile", None)
        assert run("jit_policy:size").jobs["containers"].max() == 2
    (tmp_path / "jit_helper.py").write_text("def cap(): return 3")
    assert run("jit_policy:size").jobs["containers"].max() == 3


def test_it_travels_to_rays_workers_and_actors(local_ray):
    vary = {"schedulers.parameters.part": [0.05, 0.5]}
    there, here = (
        conflict_sched.sweep(
            SMALL | {"schedulers.sizing": policy}, vary, workload=crowded(20), workers=workers
        ).results["mean_response_time"]
        for policy, workers in ((jit(share), 2), (share, 1))
    )
    assert there.tolist() == here.tolist() and there.nunique() > 1
    keys = SMALL | {"schedulers.count": 1, "schedulers.placement": jit(spreading)}
    there, here = (
        conflict_sched.run(keys, {"run.engine": engine}, workload=crowded(20)).containers
        for engine in ("actors", "local")
    )
    assert there.equals(here)
