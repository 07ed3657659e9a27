"""Writes source for the objects that their files' own lines would not give again.

Such are closures, lambdas, partials, and whatever was computed from a file or a loop variable.
Here each value is written out as the object holds it.
"""

import ast
import base64
import inspect
import re
import sys
from collections.abc import Iterator
from dataclasses import is_dataclass, replace
from enum import Enum
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from gele_ray.common.errors import InputError
from gele_ray.models.source import definitions
from gele_ray.models.source.contents import reduced
from gele_ray.models.source.definitions import Definition, is_installed, is_tensor, library_name
from gele_ray.models.source.slicing import NoLiteralError, Part, Slicer

_LITERALS = (type(None), bool, int, float, str, bytes, range, list, tuple, set, frozenset, dict)

# Part of the written source, which thus depends on nothing in this package.
_REBUILT = """
def _rebuilt(make, arguments, state=None, items=None, pairs=None):
    made = make(*arguments)
    if state is not None and hasattr(made, '__setstate__'):
        made.__setstate__(state)
    elif state is not None:
        for attributes in state if isinstance(state, tuple) else [state]:
            for name, value in (attributes or {}).items():
                object.__setattr__(made, name, value)
    for item in items or ():
        made.append(item)
    for key, value in pairs or ():
        made[key] = value
    return made
""".strip()


class ValueSlicer(Slicer):
    def __init__(self) -> None:
        super().__init__()
        self.homes: dict[int, tuple[Part, str]] = {}  # of each definition, by id
        self.empty: dict[int, Any] = {}  # the empty containers so far, by id
        self.rebinds = self.separates = False
        self.held = 0

    def spell(self, value: Any, part: Part) -> str:
        kind = type(value)
        if kind in (list, set, dict) and not value:
            if id(value) in self.empty:  # each would get a copy, and miss what the other adds
                raise InputError(f"its parts share a {kind.__name__} that they fill as they run")
            self.empty[id(value)] = value
        if kind in _LITERALS or isinstance(value, np.generic):
            return super().spell(value, part)
        if kind is np.ndarray:
            return self._array(value, part)
        if is_tensor(value):
            return self._tensor(value, part)
        if kind is re.Pattern:
            return f"{self.spell(re.compile, part)}({value.pattern!r}, {value.flags})"
        if isinstance(value, ModuleType):
            raise NoLiteralError(value)
        if name := library_name(value):
            home, _, path = name.partition(":")
            part.add(f"import {home} as _{home.replace('.', '_')}")
            return f"_{home.replace('.', '_')}.{path}"
        if isinstance(value, type | FunctionType):
            return self._imported(value, part)
        if inspect.ismethod(value) and getattr(value.__self__, value.__name__, None) == value:
            return f"{self.spell(value.__self__, part)}.{value.__name__}"
        if (
            hasattr(kind, "get_params")
            and vars(value).keys() <= value.get_params(deep=False).keys()
        ):
            return self._estimator(value, part)
        parts = reduced(value)
        if isinstance(parts, str):
            return super()._imported(value, part)
        part.add(_REBUILT)
        listed = (list(item) if isinstance(item, Iterator) else item for item in parts)
        return f"_rebuilt({', '.join([self.spell(item, part) for item in listed])})"

    def _array(self, array: np.ndarray[Any, Any], part: Part) -> str:
        if array.dtype.hasobject or array.dtype.fields or not array.size:
            return super().spell(array, part)
        encoded = base64.b64encode(array.tobytes()).decode()
        content = f"{self.spell(base64.b64decode, part)}({encoded!r})"
        flat = f"{self.spell(np.frombuffer, part)}({content}, {array.dtype.str!r})"
        return f"{flat}.reshape({array.shape}).copy()"

    def _tensor(self, tensor: Any, part: Part) -> str:
        torch = sys.modules["torch"]
        values = self.spell(tensor.detach().cpu().numpy(), part)
        spelt = f"{self.spell(torch.from_numpy, part)}({values})"
        if isinstance(tensor, torch.nn.Parameter):
            spelt = f"{self.spell(torch.nn.Parameter, part)}({spelt})"
        return f"{spelt}.requires_grad_({tensor.requires_grad})"

    def _imported(self, value: Any, part: Part) -> str:
        if id(value) not in self.homes:
            self._define_as_held(value)
        owner, name = self.homes[id(value)]
        if owner is part:
            return name
        part.add(f"from .{owner.name} import {name} as _{owner.name}_{name}")
        return f"_{owner.name}_{name}"

    def _define_as_held(self, value: Any) -> None:
        found = _definition(value)
        node, scope = found.node, {**found.namespace, **found.enclosed}
        assert isinstance(node, ast.FunctionDef | ast.ClassDef)
        # Whatever its file does not hold under that name, such as a closure, gets its own file.
        is_global = found.namespace.get(node.name) is value
        if isinstance(node, ast.FunctionDef) and not is_global:
            while node.name in scope:
                node.name += "_"
        part = self.part(found.namespace if is_global else value)
        part.bound.add(node.name)
        self.homes[id(value)] = part, node.name
        self.separates |= not is_global
        self.rebinds |= any(isinstance(inner, ast.Global) for inner in ast.walk(node))
        if self.separates and self.rebinds:
            raise InputError("it has both a `global` statement and a closure or a lambda")
        if isinstance(node, ast.ClassDef):
            self._use_held_attributes(node, value, scope)
        else:
            self._use_held_defaults(node, value, scope)
        self._keep(node, part, scope, found.file)

    def _use_held_defaults(self, node: ast.FunctionDef, held: Any, scope: dict[str, Any]) -> None:
        function = held if _is_users_function(held) else inspect.unwrap(held)
        keywords = function.__kwdefaults__ or {}
        node.args.defaults = [self._named(value, scope) for value in function.__defaults__ or ()]
        node.args.kw_defaults = [
            self._named(keywords[argument.arg], scope) if argument.arg in keywords else None
            for argument in node.args.kwonlyargs
        ]

    def _use_held_attributes(self, node: ast.ClassDef, held: type, scope: dict[str, Any]) -> None:
        members = dict(vars(held))
        for statement in node.body:
            if isinstance(statement, ast.FunctionDef):
                method = inspect.unwrap(members.get(statement.name, held))
                if _is_users_function(method):
                    self._use_held_defaults(statement, method, scope)
        if issubclass(held, Enum | tuple) or is_dataclass(held):  # their assignments declare fields
            return
        data = {
            name: value
            for name, value in members.items()
            if not name.startswith(("__", "_abc_", "_sklearn_")) and not hasattr(value, "__get__")
        }
        methods = [statement for statement in node.body if not _assigns_only(statement, data)]
        assignments = [f"{name} = {self._named(value, scope).id}" for name, value in data.items()]
        node.body = [*ast.parse("\n".join(assignments)).body, *methods]

    def _named(self, value: Any, scope: dict[str, Any]) -> ast.Name:
        """Makes up a global for the value."""
        self.held += 1
        scope[name := f"_value_{self.held}"] = value
        return ast.Name(name)

    def _repeat_statements(
        self, name: str, part: Part, scope: dict[str, Any], file: ast.Module
    ) -> None:
        raise NoLiteralError(scope[name])


def _definition(value: Any) -> Definition:
    if not _is_users_function(value):
        return Definition.of(value)
    if (node := definitions.syntax_of(value)) is None:
        raise InputError(f"the source of {value.__qualname__} cannot be found")
    if value.__name__.isidentifier():
        node.name = value.__name__
    found = Definition(node, ast.Module([], []), value.__globals__, {})
    return replace(found, enclosed=definitions.enclosed_values(value))


def _is_users_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename)


def _assigns_only(statement: ast.stmt, names: dict[str, Any]) -> bool:
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return False
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    nodes = (node for target in targets for node in ast.walk(target))
    return all(node.id in names for node in nodes if isinstance(node, ast.Name))
