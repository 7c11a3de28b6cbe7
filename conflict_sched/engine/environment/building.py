"""From a scenario to a learning environment."""

from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import TYPE_CHECKING, Any

from conflict_sched.engine.running import inputs
from conflict_sched.errors import InputError, suggestion
from conflict_sched.scenario.loading import Source, load_scenario
from conflict_sched.simulation.setup import make_draft
from conflict_sched.workload.model.workload import Workload

if TYPE_CHECKING:
    from conflict_sched.engine.environment.aec import SchedulingEnv


def environment(
    scenario: Source = None,
    overrides: Mapping[str, Any] | None = None,
    *,
    agents: Iterable[str] | str | None = None,
    sizes: Iterable[int] | None = None,
    least_tasks: int = 1,
    workload: Workload | None = None,
) -> "SchedulingEnv":
    """A PettingZoo AEC environment, in which the schedulers named in `agents` learn their sizing.

    By default all do. The rest keep the scenario's policy. An action is a number of containers, or
    with `sizes` the place of one in that list. A job of fewer than `least_tasks` tasks gets one
    container, and takes no turn. The other arguments are those of `run`.

    The action space reaches the largest job of the scenario's seed. The first episode has that
    seed, or in the Gymnasium form a random one, so that parallel copies play distinct episodes. A
    job that ends unfinished counts in the rewards until it ends. A run that has begun can be
    copied, but not pickled.

    Examples:
        >>> env = conflict_sched.environment("demo", agents=["s0"], sizes=[16, 64, 256])
        >>> env.reset(seed=0)
        >>> env.step(1)
    """
    try:
        from conflict_sched.engine.environment.aec import SchedulingEnv
    except ModuleNotFoundError as error:
        raise InputError(f"{error}. Install the extra: conflict_sched[learning].") from None
    checked = load_scenario(scenario, {**(overrides or {}), "run.engine": "local"})
    checked, workload = inputs(checked, workload)
    draft = make_draft(checked, workload)
    names = draft.names
    learners = [agents] if isinstance(agents, str) else list(names if agents is None else agents)
    for name in learners:
        if name not in names:
            raise InputError(f"There is no scheduler {name!r}. {suggestion(str(name), names)}")
    if workload.jobs.empty or not learners or len(set(learners)) < len(learners):
        raise InputError("An environment needs jobs, and at least one agent, each named once.")
    listed = None if sizes is None else tuple(sizes)
    if listed is not None and not (
        listed and all(isinstance(k, Integral) and k > 0 for k in listed)
    ):
        raise InputError(f"sizes should be whole numbers from 1, not {listed!r}.")
    # The loop asks the agents, and `min` answers for the jobs that take no turn.
    # Under `monolithic` the one scheduler has no table of its own.
    one = checked.commit.traits.one_scheduler
    own: Any = (
        {"sizing": "min"} if one else {"each": {name: {"sizing": "min"} for name in learners}}
    )
    # Those tables must not change the default number of schedulers.
    own["count"] = draft.scenario.schedulers.count
    return SchedulingEnv(
        load_scenario(checked, {"schedulers": own}),
        workload,
        learners,
        listed,
        max(int(least_tasks), 1),
    )
