"""Shares large objects, such as encoders, within a process."""

from collections.abc import Callable, Hashable
from functools import lru_cache, wraps
from typing import TypeVar
from weakref import WeakValueDictionary

T = TypeVar("T")


def loaded_once(load: Callable[..., T]) -> Callable[..., T]:
    """Caches the latest result of `load`, and every earlier one that somebody still holds."""
    held = WeakValueDictionary[tuple[Hashable, ...], T]()

    @lru_cache(maxsize=1)
    @wraps(load)
    def shared(*arguments: Hashable) -> T:
        if (loaded := held.get(arguments)) is None:
            loaded = held[arguments] = load(*arguments)
        return loaded

    return shared
