"""A cache for methods, since a report asks for the same scores and analyses many times."""

from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import Any, Concatenate, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")


def cached_method(method: Callable[Concatenate[Any, P], T]) -> "cached_property[Callable[P, T]]":
    """Keeps a method's results for as long as its object lives. `cache` alone would keep both
    for ever."""
    return cached_property(lambda self: cast(Callable[P, T], cache(partial(method, self))))
