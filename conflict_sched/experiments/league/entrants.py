"""Tunes the policies that enter, for each scenario, as the rules that oppose them are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from conflict_sched.errors import InputError, whole_number
from conflict_sched.experiments.batch.runner import Runner
from conflict_sched.experiments.batch.trials import Trials
from conflict_sched.experiments.league.placements import Keys, is_shared
from conflict_sched.scenario.loading import load_scenario

if TYPE_CHECKING:
    from conflict_sched.experiments.tune.space import Space


@dataclass(frozen=True)
class Entrant:
    keys: Keys
    #: The values to search in each scenario, and the most trials, unless it plays as it is.
    space: "Space | None" = None
    trials: int = 0

    def example(self) -> Keys:
        """Keys that it might play with. A parameter that is to be tuned needs no default."""
        if self.space is None:
            return self.keys
        middle = self.space.point(lambda *_: 0, lambda _, own: own.along(0.5))
        return self.keys | self.space.overrides(middle)

    def tuned(
        self, runner: Runner, metric: str, seeds: Sequence[int], label: str
    ) -> tuple[Keys, dict[str, str]]:
        """The keys that it plays with here, and the table's column that shows them."""
        if self.space is None:
            return self.keys, {}
        from conflict_sched.experiments.tune.scores import Scores
        from conflict_sched.experiments.tune.search import search

        scores = Scores(Trials(runner), metric, "lowest", label, self.keys)
        best = scores.winner(search(self.space, scores, seeds, self.trials)).point
        values = self.space.labels(best).items()
        words = " ".join(f"{key.rpartition('.')[2]}={value}" for key, value in values)
        return self.keys | self.space.overrides(best), {"tuned": words}


def enter(
    given: Mapping[str, Keys], tune: Mapping[str, Any] | None, trials: int, are_placements: bool
) -> dict[str, Entrant]:
    """Each policy is tuned in those of the keys of `tune` that are its own."""
    if not tune:
        return {label: Entrant(keys) for label, keys in given.items()}
    # Optuna takes a while to import, and most leagues tune no entrant.
    from conflict_sched.experiments.tune.search import MAX_TRIALS
    from conflict_sched.experiments.tune.space import PARAMETER, Space, full_keys

    def is_own(key: str, keys: Keys) -> bool:
        if not key.startswith(PARAMETER):
            return "." in key and not is_shared(key) if are_placements else key == "schedulers.toll"
        policies = load_scenario(None, keys).own_policies()
        return any(policy.accepts(key.removeprefix(PARAMETER)) for policy in policies)

    vary, trials = full_keys(tune), whole_number("trials", trials, 1, MAX_TRIALS)
    for key in vary:
        if not any(is_own(key, keys) for keys in given.values()):
            raise InputError(
                f"The league cannot tune {key}: it is no parameter of {' or '.join(given)}, nor a "
                "key that a policy may set without changing the match."
            )
    entrants = {}
    for label, keys in given.items():
        own = {key: values for key, values in vary.items() if is_own(key, keys)}
        entrants[label] = Entrant(
            keys, Space.of(own, load_scenario(None, keys)) if own else None, trials
        )
    return entrants
