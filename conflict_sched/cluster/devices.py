"""GPUs as devices. A container takes several whole ones, or a share of one.

Where that makes a difference, every grid of room has a column for each device after those of the
resources. The `gpu` resource stays as their sum, so a test of resources alone is still a bound.
A claim's devices are a mask, with a bit for each.

The background takes a machine's last devices first.
"""

import numpy as np

from conflict_sched.compiled.kernels import inline, kernel
from conflict_sched.compiled.state import IntGrid, Ints

GPU = "gpu"
MAX_DEVICES = 60  # of one machine
NO_DEVICES = 0
#: In a plan's mask: if these devices no longer suffice, others will do.
PREFERRED = 1 << 62


def with_devices(capacity: IntGrid, gpu: int, device: int) -> IntGrid:
    """Add the columns. Where a machine has 2.5 GPUs, its third device has only a half to give."""
    if device == 0:
        return capacity
    whole = capacity[:, gpu, None]
    before = device * np.arange(-(-whole.max() // device))
    return np.hstack([capacity, np.clip(whole - before, 0, device)])


@inline
def pieces(amount: int, device: int) -> tuple[int, int]:
    """How many devices a request for GPUs takes, and how much of each."""
    return (amount // device, device) if amount > device else (int(amount > 0), amount + 0)


@inline
def has_device(devices: int, number: int) -> bool:
    return devices >> number & 1 == 1


@kernel
def device_slots(free: Ints, amount: int, device: int) -> int:
    """How many requests for an amount, which is above 0, some devices hold."""
    needed, piece = pieces(amount, device)
    found = 0
    for left in free:
        if left >= piece:
            found += 1 if piece == device else left // piece
    return found if needed == 1 else found // needed


@kernel
def tightest(free: Ints, amount: int, device: int) -> int:
    """Of the devices that suffice, those with least free, and then the lowest numbers."""
    needed, piece = pieces(amount, device)
    devices = NO_DEVICES
    for _ in range(needed):
        best = -1
        for number in range(free.size):
            is_open = free[number] >= piece and not has_device(devices, number)
            if is_open and (best < 0 or free[number] < free[best]):
                best = number
        if best >= 0:
            devices |= 1 << best
    return devices


@kernel
def suffice(free: Ints, amount: int, device: int, devices: int) -> bool:
    """Whether a request could have just these devices."""
    needed, piece = pieces(amount, device)
    for number in range(free.size):
        if has_device(devices, number):
            if free[number] < piece:
                return False
            needed -= 1
    return needed == 0


@kernel
def add_to_devices(free: Ints, amount: int, device: int, devices: int, sign: int) -> None:
    for number in range(free.size):
        if has_device(devices, number):
            free[number] += sign * min(amount, device)
