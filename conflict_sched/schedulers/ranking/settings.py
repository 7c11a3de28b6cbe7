"""This family's tables of a scenario."""

from conflict_sched.settings import Settings


class RankingSettings(Settings):
    """The [ranking] table."""
