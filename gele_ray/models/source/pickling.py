"""Pickles a user's object with all of the user's code in it, so that a worker needs no file."""

import functools
import io
import pkgutil
import sys
import threading
from collections.abc import Collection, Mapping
from types import ModuleType
from typing import Any

import cloudpickle

from gele_ray.models.source.definitions import is_users, library_name

_LOCKS = {type(threading.Lock()): threading.Lock, type(threading.RLock()): threading.RLock}
_DEFAULT_CACHE_SIZE = 128


def reduced(value: Any) -> tuple[Any, ...] | str:
    """Takes an object apart as pickle does: a callable, its arguments, and any state and items."""
    reducer = cloudpickle.Pickler.dispatch_table.get(type(value))
    return _remade(value) or (reducer(value) if reducer else value.__reduce_ex__(4))


def _remade(value: Any) -> tuple[Any, ...] | None:
    """How to make anew the locks and caches that cloudpickle cannot copy."""
    if type(value) in _LOCKS:
        return _LOCKS[type(value)], ()
    if isinstance(value, functools.cached_property):
        return type(value), (value.func,), {"attrname": value.attrname}
    if isinstance(value, functools._lru_cache_wrapper):
        size = value.cache_info().maxsize
        is_small = size is not None and size <= _DEFAULT_CACHE_SIZE
        return functools.lru_cache if is_small else functools.cache, (value.__wrapped__,)
    return None


def pickled(
    value: Any, definitions: Collection[Any], used: Mapping[ModuleType, Collection[str]]
) -> bytes:
    """`definitions` are the user's classes and functions in it. Of each of the user's modules,
    only the `used` attributes are taken."""
    names = {definition.__module__ for definition in definitions} & sys.modules.keys()
    names -= cloudpickle.list_registry_pickle_by_value()
    modules = [sys.modules[name] for name in names if is_users(name)]
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _Pickler(content := io.BytesIO(), used).dump(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return content.getvalue()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def __init__(self, file: io.BytesIO, used: Mapping[ModuleType, Collection[str]]) -> None:
        super().__init__(file)
        self.used = used

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, ModuleType) and value in self.used:
            attributes = {name: vars(value)[name] for name in self.used[value]}
            return ModuleType, (value.__name__,), attributes
        if not isinstance(value, type) and value is not pkgutil.resolve_name:
            # A copy of `random.shuffle` would have a generator of its own, which no seed reaches.
            if name := library_name(value):
                return pkgutil.resolve_name, (name,)
            return _remade(value) or super().reducer_override(value)
        parts = super().reducer_override(value)
        if parts is NotImplemented or len(parts) == 2:
            return parts
        # Without its tracking id, loading makes a new class and leaves the user's own untouched.
        make, (*arguments, _, extra), *state = parts
        return make, (*arguments, None, extra), *state
