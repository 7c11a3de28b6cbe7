"""This family's tables of a scenario."""

from conflict_sched.settings import Settings


class PodSettings(Settings):
    """The [pods] table."""
