"""The [live] table of a scenario."""

from conflict_sched.settings import Settings


class LiveSettings(Settings):
    """The wall-clock engine."""
