"""Lets a package name its public objects without importing their heavy dependencies."""

from collections.abc import Callable, Mapping
from importlib import import_module
from typing import Any


def exports(package: str, module_of: Mapping[str, str]) -> Callable[[str], Any]:
    """A module `__getattr__` that imports each name's submodule on first use."""

    def find(name: str) -> Any:
        if name not in module_of:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(import_module(f"{package}.{module_of[name]}"), name)

    return find
