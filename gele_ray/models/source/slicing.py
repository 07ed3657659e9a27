"""Cuts out of a user's files, as it is written there, the source that one object needs.

It follows the names that a definition uses, into neighbouring files too. Plain values are written
out as literals. So the rest of a study file, such as its seeds and other rows, is not part of it.
Run ids hash this text, so it must never change. The caller checks that it gives the same object.
"""

import ast
import builtins
import inspect
import math
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import import_module
from types import ModuleType
from typing import Any

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.models.source import definitions
from gele_ray.models.source.definitions import Definition, is_users, library_name, public_home
from gele_ray.models.source.spelling import portable_source

ENTRY_FILE = "__init__.py"
# Annotations are never evaluated, so a name that only they use need not be there.
_LAZY = "from __future__ import annotations"

_HARMLESS = {
    *("abs", "bool", "dict", "enumerate", "float", "frozenset", "int", "len", "list", "map", "max"),
    *("min", "range", "round", "set", "sorted", "str", "sum", "tuple", "zip", "chr", "ord"),
    *("format", "items", "join", "keys", "lower", "maketrans", "split", "strip", "upper", "values"),
    *("auto", "dataclass", "field", "lru_cache", "partial", "property", "wraps"),
    *("compile", "escape", "getLogger", "device", "inference_mode", "no_grad", "sqrt"),
}
_OUTSIDE = {"argv", "environ", "open"}


class NoLiteralError(Exception):
    pass


@dataclass
class Part:
    """What is kept of one of the user's modules."""

    name: str
    lines: list[str] = field(default_factory=list)
    bound: set[str] = field(default_factory=set)

    def add(self, source: str) -> None:
        if source not in self.lines:
            self.lines.append(source)

    def text(self) -> str:
        return "\n\n".join([_LAZY, *self.lines]) + "\n"


def entry_for_class(name: str) -> str:
    """Returns the entry file of any class of the user's that has this name."""
    imported = f"from .part1 import {name} as _part1_{name}"
    return Part("", [imported, f"def entry():\n    return _part1_{name}"]).text()


class Slicer:
    def __init__(self) -> None:
        self.parts: dict[int, Part] = {}

    def files(self, value: Any) -> dict[str, str]:
        """Returns the files by name, without comments, docstrings or layout."""
        try:
            entry = self._entry(value)
        except NoLiteralError as error:
            raise InputError(f"it holds a {type(error.args[0]).__name__}") from None
        return {ENTRY_FILE: entry, **{f"{p.name}.py": p.text() for p in self.parts.values()}}

    def _entry(self, value: Any) -> str:
        entry = Part("")
        entry.add(f"def entry():\n    return {self.spell(value, entry)}")
        return entry.text()

    def part(self, owner: Any) -> Part:
        """Returns the file for a module's globals. Files are numbered, to keep names out of ids."""
        return self.parts.setdefault(id(owner), Part(f"part{len(self.parts) + 1}"))

    def spell(self, value: Any, part: Part) -> str:
        """An expression for the value, with the imports that it needs added to `part`."""
        kind = type(value)
        if isinstance(value, np.generic):
            return self.spell(value.item(), part)
        if kind is float and not math.isfinite(value):
            return f"float('{value}')"
        if value is None or kind in (bool, int, float, str, bytes, range):
            return repr(value)
        if kind in (list, tuple, set, frozenset):
            items = [self.spell(item, part) for item in value]
            listed = f"[{', '.join(items if kind in (list, tuple) else sorted(items))}]"
            return listed if kind is list else f"{kind.__name__}({listed})"
        if kind is dict:
            pairs = (f"{self.spell(k, part)}: {self.spell(v, part)}" for k, v in value.items())
            return f"{{{', '.join(pairs)}}}"
        if kind is np.ndarray:
            arguments = f"{self.spell(value.tolist(), part)}, {str(value.dtype)!r}"
            return f"{self.spell(np.array, part)}({arguments})"
        if hasattr(kind, "get_params"):
            return self._estimator(value, part)
        if getattr(value, "__objclass__", None) is str:  # such as str.lower
            return f"str.{value.__name__}"
        if callable(value) and getattr(value, "__name__", "").isidentifier():
            return self._imported(value, part)
        raise NoLiteralError(value)

    def _estimator(self, estimator: Any, part: Part) -> str:
        """Only arguments that differ from the defaults: a new scikit-learn may add more."""
        defaults, arguments = inspect.signature(type(estimator)).parameters, []
        for name, value in sorted(estimator.get_params(deep=False).items()):
            if name not in defaults or repr(value) != repr(defaults[name].default):
                arguments.append(f"{name}={self.spell(value, part)}")
        return f"{self.spell(type(estimator), part)}({', '.join(arguments)})"

    def _imported(self, value: Any, part: Part) -> str:
        name = value.__name__
        if is_users(getattr(value, "__module__", None)):
            owner = self._define(value)
            if owner is part:
                return str(name)
            home = f".{owner.name}"
        elif (found := public_home(value)) is None:
            raise NoLiteralError(value)
        else:
            home = found
        alias = f"{home.replace('.', '_')}_{name}"
        part.add(f"from {home} import {name} as {alias}")
        return alias

    def _define(self, value: Any) -> Part:
        found = Definition.of(value)
        part = self.part(found.namespace)
        if value.__name__ not in part.bound:
            part.bound.add(value.__name__)
            self._keep(found.node, part, {**found.namespace, **found.enclosed}, found.file)
        return part

    def _keep(self, node: ast.stmt, part: Part, scope: dict[str, Any], file: ast.Module) -> None:
        """Adds a statement, after all that it uses."""
        if _may_read_outside(node, scope):
            raise InputError(
                f"line {node.lineno} or one below it makes a call that may read a file"
            )
        source = portable_source(definitions.without_docstrings(node))
        for name in definitions.outside_names(f"{_LAZY}\n{source}"):
            if isinstance(scope.get(name), ModuleType):
                self._module(name, scope[name], definitions.dotted_names(node), part)
            elif name in scope:
                self._bind(name, part, scope, file)
            elif not hasattr(builtins, name):
                raise InputError(f"`{name}` is not defined")
        part.add(source)

    def _bind(self, name: str, part: Part, scope: dict[str, Any], file: ast.Module) -> None:
        if name in part.bound:
            return
        try:
            if (spelt := self.spell(scope[name], part)) != name:
                part.add(f"{name} = {spelt}")
            part.bound.add(name)
        except NoLiteralError:  # such as a compiled pattern: keep the statements that made it
            part.bound.add(name)
            self._repeat_statements(name, part, scope, file)

    def _repeat_statements(
        self, name: str, part: Part, scope: dict[str, Any], file: ast.Module
    ) -> None:
        for statement in definitions.statements_setting(name, file):
            if isinstance(statement, ast.ImportFrom):
                self._import_from(name, statement, part, scope)
            else:
                self._keep(statement, part, scope, file)

    def _import_from(
        self, name: str, node: ast.ImportFrom, part: Part, scope: dict[str, Any]
    ) -> None:
        original = next(alias.name for alias in node.names if (alias.asname or alias.name) == name)
        home = import_module("." * node.level + (node.module or ""), scope.get("__package__"))
        where = (
            f".{self._attribute(home, original, []).name}"
            if is_users(home.__name__)
            else home.__name__
        )
        part.add(f"from {where} import {original} as {name}")

    def _module(self, name: str, module: ModuleType, uses: list[list[str]], part: Part) -> None:
        """`uses` are the dotted names in the source, such as ["nn", "functional", "relu"]."""
        attributes = [use[1:] for use in uses if use[0] == name and use[1:]]
        if is_users(module.__name__):
            for use in attributes:
                self._attribute(module, use[0], attributes)
            part.add(f"from . import {self.part(vars(module)).name} as {name}")
            return
        part.add(f"import {module.__name__} as {name}")
        for path in (".".join([name, *use]) for use in attributes if name == module.__name__):
            if path in sys.modules:  # `import a.b` binds only `a`
                part.add(f"import {path}")

    def _attribute(self, module: ModuleType, name: str, uses: list[list[str]]) -> Part:
        part, scope = self.part(vars(module)), vars(module)
        if isinstance(scope.get(name), ModuleType):
            self._module(name, scope[name], uses, part)
        elif name in scope:
            self._bind(name, part, scope, definitions.parsed(module.__file__ or ""))
        return part


def _may_read_outside(statement: ast.stmt, scope: dict[str, Any]) -> bool:
    """Whether running it again may give other values.

    That is so where it may read a file, the environment or the clock, and any call may do that.
    So only the calls that are known to be harmless pass.
    """
    for node in _run_on_import(statement):
        if _last_name(node) in _OUTSIDE:
            return True
        if isinstance(node, ast.Call) and not _is_harmless(node, scope):
            return True
    return False


def _is_harmless(call: ast.Call, scope: dict[str, Any]) -> bool:
    """A library's class passes too if it is given nothing that could be the name of a file."""
    if _last_name(call.func) in _HARMLESS:
        return _is_library(call.func, scope) or _resolved(call.func, scope) is None
    arguments = [*call.args, *(keyword.value for keyword in call.keywords)]
    numbers = all(isinstance(a, ast.Constant) and not isinstance(a.value, str) for a in arguments)
    is_class = isinstance(_resolved(call.func, scope), type)
    return numbers and is_class and _is_library(call.func, scope)


def _is_library(node: ast.expr, scope: dict[str, Any]) -> bool:
    value = _resolved(node, scope)
    owner = getattr(value, "__self__", None)
    return bool(library_name(value)) or type(owner) in (str, dict)


def _resolved(node: ast.expr, scope: dict[str, Any]) -> Any:
    """The object that a dotted name stands for. None for a builtin or any other expression."""
    if isinstance(node, ast.Attribute):
        return getattr(_resolved(node.value, scope), node.attr, None)
    return scope.get(node.id) if isinstance(node, ast.Name) else None


def _last_name(node: ast.AST) -> str | None:
    return node.attr if isinstance(node, ast.Attribute) else getattr(node, "id", None)


def _run_on_import(node: ast.AST) -> Iterator[ast.AST]:
    """Yields all nodes but the bodies and annotations of functions."""
    yield node
    children: list[Any] = list(ast.iter_child_nodes(node))
    if isinstance(node, ast.FunctionDef):
        children = [*node.decorator_list, *node.args.defaults, *node.args.kw_defaults]
    for child in filter(None, children):
        yield from _run_on_import(child)
