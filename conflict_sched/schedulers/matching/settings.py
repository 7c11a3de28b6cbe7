"""This family's tables of a scenario."""

from conflict_sched.settings import Settings


class QuotaSettings(Settings):
    """The [quota] table."""


class MoldableSettings(Settings):
    """The [moldable] table."""
