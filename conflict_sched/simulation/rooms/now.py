"""Room that is taken at commit, or not at all. It is the default."""

from conflict_sched.commit.layer import CommitLayer, take_room


def take_now(layer: CommitLayer, number: int) -> int:
    receipt = layer.receipt
    receipt.accepted = receipt.started = take_room(layer, layer.transactions[number])
    return 0
