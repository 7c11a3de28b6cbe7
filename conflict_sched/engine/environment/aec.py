"""The PettingZoo environment, and the Gymnasium one for a single agent."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any

import gymnasium
import numpy as np
from pettingzoo import AECEnv

from conflict_sched.engine.environment.episode import Episode
from conflict_sched.engine.environment.observation import (
    FEATURES,
    Agent,
    Observation,
    containers_for,
)
from conflict_sched.engine.result import Result
from conflict_sched.errors import InputError, RunError
from conflict_sched.scenario.loading import Scenario
from conflict_sched.schedulers.users.hooks import failure
from conflict_sched.schedulers.users.view import Job, View
from conflict_sched.seeds import generator
from conflict_sched.simulation.copying import Copyable
from conflict_sched.simulation.core.job_state import NONE
from conflict_sched.workload.loading import load_workload
from conflict_sched.workload.model.workload import Workload

_SEEDS = 2**53


class SchedulingEnv(AECEnv, Copyable):
    """An agent takes a turn whenever its scheduler has a job's size to choose.

    Its rewards add up to minus the seconds that its jobs spend in the system, and their charges.
    If the jobs are stages, the seconds are those of its workflows.
    """

    metadata = {"name": "conflict_sched_v0", "render_modes": [], "is_parallelizable": False}  # noqa: RUF012
    #: The names of an observation's numbers.
    features = FEATURES

    def __init__(
        self,
        scenario: Scenario,
        workload: Workload,
        agents: list[str],
        sizes: Sequence[int] | None,
        least_tasks: int,
    ) -> None:
        self._scenario, self._workload, self._sizes = scenario, workload, sizes
        self._least_tasks = least_tasks
        self.possible_agents, self._seed = agents, scenario.seed
        count = int(workload.jobs["tasks"].max()) + 1 if sizes is None else len(sizes)
        spaces = gymnasium.spaces
        self.action_spaces = {name: spaces.Discrete(count) for name in agents}
        self.observation_spaces = {name: spaces.Box(0, 1, (len(FEATURES),)) for name in agents}
        self._importing: _Importing | None = None

    def observation_space(self, agent: str) -> Any:
        return self.observation_spaces[agent]

    def action_space(self, agent: str) -> Any:
        return self.action_spaces[agent]

    def reset(self, seed: int | None = None, options: Any = None) -> None:
        """Begin the run with this seed, or else with the scenario's and then with ones drawn."""
        self.close()
        seed = self._seed if seed is None else int(seed)
        table, workload = self._scenario.workload.for_run(seed), self._workload
        scenario = self._scenario.model_copy(update={"seed": seed, "workload": table})
        if table.seed != self._scenario.workload.seed:
            workload = load_workload(table, startup=scenario.jobs.startup)
        # Parallel copies get consecutive seeds, so counting on would repeat each other's episodes.
        self._seed = int(generator(seed, "next episode").integers(_SEEDS))
        importing = _Importing(scenario)
        self._episode = Episode(
            scenario, workload, dict.fromkeys(self.possible_agents, self._least_tasks)
        )
        self._importing = importing
        self.agents = list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0.0)
        self._cumulative_rewards = dict.fromkeys(self.agents, 0.0)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos: dict[str, dict[str, Any]] = {name: {} for name in self.agents}
        self._observations = {name: np.zeros(len(FEATURES), np.float32) for name in self.agents}
        self._owed = dict.fromkeys(self.agents, 0.0)
        self._next_turn()
        # Rewards must begin at 0, so the time before the first turn is paid after it. A run that
        # had no turn has already ended, and its agents keep what they have been paid.
        if self._scheduler != NONE:
            self._owed, self.rewards = self.rewards, self._owed
            self._cumulative_rewards = dict(self.rewards)

    def observe(self, agent: str) -> Observation:
        """What the agent saw at its latest turn."""
        return self._observations[agent]

    def step(self, action: Any) -> None:
        if self._importing is None:
            raise RunError("The environment is closed, or has not begun. Call reset first.")
        agent = self.agent_selection
        if self.terminations[agent]:
            self._was_dead_step(action)
            return
        try:
            self._episode.choose(self._scheduler, containers_for(action, self._sizes))
        except (TypeError, ValueError) as error:
            raise failure(f"The agent {agent}", self.job, error) from None
        self.rewards[agent] = self._cumulative_rewards[agent] = 0.0
        self._next_turn()

    def _next_turn(self) -> None:
        """Only the agent whose turn it is gets a reward, for all the time since its last."""
        episode = self._episode
        self._scheduler = scheduler = episode.go_on()
        if scheduler != NONE:
            self.agent_selection = agent = episode.names[scheduler]
            self._pay(agent, scheduler)
            self._observations[agent] = episode.features.astype(np.float32)
            return
        for agent in self.agents:
            self._pay(agent, episode.names.index(agent))
            self.terminations[agent] = True
        self.agent_selection = self.agents[0]

    def _pay(self, agent: str, scheduler: int) -> None:
        reward, self._owed[agent] = self._episode.reward(scheduler) + self._owed[agent], 0.0
        self.rewards[agent] = self._cumulative_rewards[agent] = reward

    @property
    def view(self) -> View:
        """All that an ordinary policy would see at this turn."""
        if self._scheduler == NONE:
            raise RunError("The run has ended, so there is no job to size.")
        return self._episode.view(self._scheduler)

    @property
    def job(self) -> Job:
        """The job to size at this turn."""
        context = self.view._context
        return Job(context, context.decision.job)

    def result(self) -> Result:
        """The tables of the run that has ended."""
        if self._episode.result is None:
            raise RunError("The run has not ended. Step it until every agent is terminated.")
        return self._episode.result

    def policy(self, act: Callable[[Observation], Any]) -> Agent:
        """An ordinary sizing policy, from a function that maps an observation to an action."""
        return Agent(act, self._sizes, self._least_tasks)

    def gymnasium(self) -> "SingleAgentEnv":
        """The same environment for libraries that train one agent."""
        if len(self.possible_agents) != 1:
            raise InputError('Gymnasium has one agent. Name it: environment(..., agents=["s0"]).')
        return SingleAgentEnv(self)

    def close(self) -> None:
        if self._importing is not None:
            self._episode.simulation.close()
            self._importing.close()
            self._importing = None


class _Importing(ExitStack):
    """Keeps the folders of users' policies on Python's path until it is closed or dropped."""

    def __init__(self, scenario: Scenario) -> None:
        super().__init__()
        self._scenario = scenario
        self.enter_context(scenario.importing())

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy adds the folders again, because it may outlast the original."""
        return _Importing, (self._scenario,)


class SingleAgentEnv(gymnasium.Env, Copyable):
    def __init__(self, aec: SchedulingEnv) -> None:
        self.aec, (agent,) = aec, aec.possible_agents
        self.action_space = aec.action_space(agent)
        self.observation_space = aec.observation_space(agent)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Observation, dict]:
        super().reset(seed=seed)
        # Until it is seeded Gymnasium's stream is random, so unseeded copies differ as well.
        self.aec.reset(int(self.np_random.integers(_SEEDS)) if seed is None else seed)
        observation, _, ended, _, _ = self.aec.last()
        if ended:
            raise InputError("The agent has no job to size.")
        return observation, {}

    def step(self, action: Any) -> tuple[Observation, float, bool, bool, dict]:
        self.aec.step(action)
        observation, reward, ended, truncated, _ = self.aec.last()
        return observation.copy(), reward, ended, truncated, {}

    def close(self) -> None:
        self.aec.close()
