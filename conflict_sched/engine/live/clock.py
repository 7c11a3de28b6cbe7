"""The scenario's time, read from the wall clock."""

import math
import time


class Clock:
    def __init__(self, start: float, speed: float) -> None:
        self._speed, self._last = speed, start
        self._began = time.perf_counter()
        self.jump(start)

    def jump(self, to: float) -> None:
        self._base, self._since = max(to, self._last), time.perf_counter()

    def read(self) -> float:
        """No two readings are equal, so times alone put a log in order."""
        now = self._base + (time.perf_counter() - self._since) * self._speed
        self._last = max(now, math.nextafter(self._last, math.inf))
        return self._last

    def wall_seconds_until(self, moment: float) -> float:
        return max(moment - self.read(), 0.0) / self._speed

    def wall_seconds(self) -> float:
        return time.perf_counter() - self._began
