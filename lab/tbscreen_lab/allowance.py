"""Limits on how often one caller may ask. Each worker counts by itself."""

import threading
from collections import Counter
from collections.abc import Hashable
from time import monotonic

MINUTE_S = 60


class Allowance:
    def __init__(self, per_minute: int) -> None:
        self._per_minute = per_minute
        self._lock = threading.Lock()
        self._since = monotonic()
        self._used: Counter[Hashable] = Counter()

    def admits(self, caller: Hashable) -> bool:
        with self._lock:
            if monotonic() - self._since >= MINUTE_S:
                self._since, self._used = monotonic(), Counter()
            self._used[caller] += 1
            return self._used[caller] <= self._per_minute
