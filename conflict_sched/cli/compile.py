"""`conflict-sched compile`: spares the first run its wait."""

from conflict_sched.cli.output import say


def compile_kernels() -> None:
    """Compile the simulator and the usual policies now, and not at their first use."""
    from conflict_sched.engine.warm_up import warm_up

    warm_up()
    say("The simulator and the usual policies are compiled.")
