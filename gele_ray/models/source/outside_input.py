"""Tells whether running a statement again is sure to give the same values.

It is not where the statement may read a file, the environment or the clock, and any call may do
that. So only the calls that are known to be harmless pass.
"""

import ast
from collections.abc import Iterator
from typing import Any

from gele_ray.models.source.definitions import library_name

_HARMLESS = {
    *("abs", "bool", "dict", "enumerate", "float", "frozenset", "int", "len", "list", "map", "max"),
    *("min", "range", "round", "set", "sorted", "str", "sum", "tuple", "zip", "chr", "ord"),
    *("format", "items", "join", "keys", "lower", "maketrans", "split", "strip", "upper", "values"),
    *("auto", "dataclass", "field", "lru_cache", "partial", "property", "wraps"),
    *("compile", "escape", "getLogger", "device", "inference_mode", "no_grad", "sqrt"),
}
_OUTSIDE = {"argv", "environ", "open"}


def may_read_outside(statement: ast.stmt, scope: dict[str, Any]) -> bool:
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
