"""A sizing policy of your own: `--set schedulers.sizing=examples.own_policy:Polite`."""


class Polite:
    """Take a fair share of the free slots."""

    def size(self, job, view):
        return view.slots.sum() / (1 + len(view.rivals))
