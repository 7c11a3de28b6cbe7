"""Steps per CPU second of the learning environment, beside an AEC loop that does nothing.

python benchmarks/environment_steps.py [FOLDER_OF_THE_GOOGLE_TRACE]
"""

import sys
import time

from pettingzoo import AECEnv

import conflict_sched


class Empty(AECEnv):
    def reset(self, seed=None, options=None):
        self.agents, self.agent_selection, self.left = ["a"], "a", 20_000
        self._cumulative_rewards, self.infos = {"a": 0.0}, {"a": {}}
        self.terminations, self.truncations = {"a": False}, {"a": False}

    def observe(self, agent):
        return None

    def step(self, action):
        self.left -= 1
        self.agents = self.agents[: self.left]


def rates(env, episodes=10):
    """Without the resets, and with them."""
    steps, stepping, start = 0, 0.0, time.process_time()
    for seed in range(episodes):
        env.reset(seed)
        began = time.process_time()
        for _ in env.agent_iter():
            _, _, ended, _, _ = env.last()
            env.step(None if ended else 210)
            steps += 1
        stepping += time.process_time() - began
    return steps / stepping, steps / (time.process_time() - start)


if __name__ == "__main__":
    trace, (empty, _) = {"workload.path": [*sys.argv, None][1]}, rates(Empty())
    print(f"An empty loop: {empty:,.0f} steps per CPU second")
    for least in (1, 2):
        ours = conflict_sched.environment("google-contended", trace, least_tasks=least)
        rates(ours, 1)  # loads the kernels
        plain, whole = rates(ours)
        print(
            f"least_tasks={least}: {plain:,.0f} ({plain / empty:.1%}), and {whole:,.0f} with resets"
        )
