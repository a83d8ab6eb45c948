"""Remember a function's results, where so many are looked up that `lru_cache` would cost too much."""

from collections.abc import Callable
from typing import TypeVar

Key = TypeVar("Key")
Value = TypeVar("Value")


class Memo(dict[Key, Value]):
    """Computes a missing value on look-up. Once it holds `most` values, it starts afresh."""

    def __init__(self, compute: Callable[[Key], Value], most: int) -> None:
        self._compute, self._most = compute, most

    def __missing__(self, key: Key) -> Value:
        if len(self) >= self._most:
            self.clear()
        self[key] = value = self._compute(key)
        return value
