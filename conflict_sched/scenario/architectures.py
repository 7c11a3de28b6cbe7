"""What each architecture declares of itself. Other code asks for these traits, not for names."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Traits:
    #: In `simulation.rooms`, if it has its own kind of room or of snapshot.
    module: str | None = None
    #: Whether a rival can take the room that a claim asks for.
    conflicts: bool = False
    one_scheduler: bool = False
    #: Whether each scheduler has machines of its own.
    partitions: bool = False
    #: Whether machines are chosen on the live cell as a decision ends, and not as it begins.
    places_late: bool = False
    #: Whether a scheduler decides only on an offer, where each plan is committed as it is made.
    on_offer: bool = False
    #: Whether schedulers are shown less than is free.
    hides_room: bool = False
    #: Whether a claim that does not fit waits on its machine.
    queues_claims: bool = False
    #: Whether each task finds a machine by probing, so that there is no sizing and no placement.
    probes: bool = False

    @property
    def overlaps(self) -> bool:
        """Whether nothing in the cell depends on an answer until its decision time is up."""
        # Probes make many simultaneous events, whose order would vary with when answers come.
        return not (self.places_late or self.hides_room or self.probes)


ARCHITECTURES = {
    "shared": Traits(conflicts=True),
    "monolithic": Traits(one_scheduler=True, places_late=True),
    "partitioned": Traits(partitions=True),
    "offers": Traits("offer", on_offer=True, hides_room=True),
    "apollo": Traits("apollo.extension", hides_room=True, queues_claims=True),
    **dict.fromkeys(
        ("sparrow", "hawk", "eagle"), Traits("probes.extension", queues_claims=True, probes=True)
    ),
}
