"""Where a class or function comes from: its library, or its source and the names that it uses."""

import ast
import copy
import dis
import inspect
import linecache
import symtable
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from gele_ray.common import paths
from gele_ray.common.errors import InputError

_DEFINITIONS = (ast.ClassDef, ast.FunctionDef)
_INSTALLED = (Path(sysconfig.get_path("stdlib")), paths.PACKAGE)

Instruction = tuple[str, Any]

# These vary with how much of a file is compiled at once, and a notebook takes one statement.
_INCIDENTAL = {"EXTENDED_ARG", "NOP", "PUSH_NULL"}


def is_users(module_name: str | None) -> bool:
    """As against an installed library, which every node is expected to have."""
    if module_name in ("__main__", "__study__"):
        return True
    module = sys.modules.get(module_name or "")
    file = getattr(module, "__file__", None) or next(iter(getattr(module, "__path__", [])), None)
    return bool(file) and not is_installed(str(file))


@lru_cache(maxsize=1024)
def is_installed(file: str) -> bool:
    if file.startswith("<frozen ") or {"site-packages", "dist-packages"} & set(Path(file).parts):
        return True
    return any(Path(file).is_relative_to(root) for root in _INSTALLED)


def is_tensor(value: Any) -> bool:
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def library_name(value: Any) -> str | None:
    """Returns "module:name" if an installed library has this very object, with the shortest
    module that has it."""
    owner = value if inspect.isroutine(value) or isinstance(value, type) else type(value)
    module = getattr(owner, "__module__", None) or type(getattr(value, "__self__", 0)).__module__
    parts = str(module).lstrip("_").split(".")
    homes = [*(".".join(parts[:length]) for length in range(1, len(parts) + 1)), str(module)]
    for home in [*homes, "types"]:  # `types` has the builtin classes that `builtins` lacks
        if home not in sys.modules or is_users(home):
            continue
        found: Any = sys.modules[home]
        name = getattr(owner, "__qualname__", "") if owner is value else ""
        for step in name.split("."):
            found = getattr(found, "__dict__", {}).get(step)
        if found is value and value is not None:
            return f"{home}:{name}"
        name = _names_by_id(home, len(vars(sys.modules[home]))).get(id(value), "")
        if name and vars(sys.modules[home]).get(name) is value:
            return f"{home}:{name}"
    return None


@lru_cache(maxsize=256)
def _names_by_id(module: str, size: int) -> dict[int, str]:
    """`size` renews the entry of a module that has gained names. The prompt's `_` is left out."""
    return {id(value): name for name, value in vars(sys.modules[module]).items() if name != "_"}


def public_home(value: Any) -> str | None:
    """The shortest module path that has this object; the private ones move between versions."""
    parts = (getattr(value, "__module__", None) or "numpy").split(".")
    name = getattr(value, "__name__", "")
    homes = (".".join(parts[:length]) for length in range(1, len(parts) + 1))
    return next((h for h in homes if vars(sys.modules.get(h, sys)).get(name) is value), None)


@dataclass(frozen=True)
class Definition:
    node: ast.stmt
    file: ast.Module  # a notebook's cell counts as a file
    namespace: dict[str, Any]  # its module's globals
    enclosed: dict[str, Any]  # what it takes from a function around it

    @classmethod
    def of(cls, value: Any) -> "Definition":
        members = list(vars(value).values()) if isinstance(value, type) else [value]
        unwrapped = (inspect.unwrap(getattr(member, "fget", member)) for member in members)
        functions = [
            member
            for member in unwrapped
            if inspect.isfunction(member)
            and member.__qualname__.startswith(value.__qualname__)
            and linecache.getlines(member.__code__.co_filename)
        ]
        namespace = functions[0].__globals__ if functions else vars(sys.modules[value.__module__])
        name = functions[0].__code__.co_filename if functions else namespace.get("__file__", "")
        file = parsed(name)
        nodes = [
            n for n in ast.walk(file) if isinstance(n, _DEFINITIONS) and n.name == value.__name__
        ]
        if not nodes:
            raise InputError(f"the source of {value.__name__} cannot be found")
        line = functions[0].__code__.co_firstlineno if functions else 0
        around = [node for node in nodes if line <= (node.end_lineno or 0)] if line else []
        enclosed: dict[str, Any] = {}
        for function in functions:
            enclosed |= enclosed_values(function)
        node = min(around, key=lambda candidate: candidate.end_lineno or 0, default=nodes[-1])
        return cls(node, file, namespace, enclosed)


def parsed(file: str) -> ast.Module:
    linecache.checkcache(file)
    return ast.parse("".join(linecache.getlines(file)))


def without_docstrings(node: ast.stmt) -> ast.stmt:
    for inner in ast.walk(node):
        if isinstance(inner, _DEFINITIONS) and ast.get_docstring(inner) is not None:
            inner.body = inner.body[1:] or [ast.Pass()]
    return node


def outside_names(source: str) -> list[str]:
    """The globals that it reads. A parameter that is spelt like one does not count."""
    names, tables = set(), [symtable.symtable(source, "<model>", "exec")]
    defined = {s.get_name() for s in tables[0].get_symbols() if s.is_assigned() or s.is_imported()}
    for table in tables:
        tables += table.get_children()
        names |= {s.get_name() for s in table.get_symbols() if s.is_global() and s.is_referenced()}
    return sorted(names - defined)


def dotted_names(node: ast.stmt) -> list[list[str]]:
    spelt = {ast.unparse(inner) for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
    return [name.split(".") for name in sorted(spelt)]


def statements_setting(name: str, file: ast.Module) -> list[ast.stmt]:
    """Those at the top of the file that bind this name, assign into it, or call a method of it."""

    def root(node: ast.AST) -> str | None:
        while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
            node = node.func if isinstance(node, ast.Call) else node.value
        return node.id if isinstance(node, ast.Name) else None

    def sets(statement: ast.stmt) -> bool:
        if isinstance(statement, ast.Expr):
            return root(statement.value) == name
        return not isinstance(statement, _DEFINITIONS) and any(
            (isinstance(getattr(node, "ctx", None), ast.Store) and root(node) == name)
            or (isinstance(node, ast.alias) and (node.asname or node.name) == name)
            for node in ast.walk(statement)
        )

    return list(filter(sets, file.body))


def instructions(code: CodeType) -> list[Instruction]:
    """Lists the operations and their arguments, followed by those of any functions inside."""
    every = list(dis.get_instructions(code))
    kept: list[dis.Instruction] = []
    place_of = {}
    for step in every:
        place_of[step.offset] = len(kept)
        if step.opname not in _INCIDENTAL:
            kept.append(step)
    listed: list[Instruction] = [("ARGUMENTS", code.co_varnames)]
    inner: list[Instruction] = []
    for step in kept:
        argument = step.argval
        if step.opcode in dis.hasjrel:
            argument = place_of[argument]
        elif isinstance(argument, CodeType):
            inner += instructions(argument)
            argument = argument.co_name
        listed.append((step.opname.replace("LOAD_METHOD", "LOAD_ATTR"), argument))
    return listed + inner


def arguments_of(operation: str, code: CodeType) -> list[Any]:
    return [argument for name, argument in instructions(code) if name == operation]


def imported_packages(code: CodeType) -> Iterator[str]:
    """Yields the first name of each import within it; an empty one for a relative import."""
    listed = instructions(code)
    for place, (name, module) in enumerate(listed):
        if name == "IMPORT_NAME":
            is_relative = listed[place - 2][1]
            yield "" if is_relative else module.partition(".")[0]


def enclosed_values(function: FunctionType) -> dict[str, Any]:
    """Returns the variables that it takes from the functions around it."""
    values = {}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def syntax_of(function: FunctionType) -> ast.FunctionDef | None:
    """Returns its `def`, also for a lambda, without decorators and docstrings.

    None if it has no file, or if its file has been edited since it was imported.
    """
    code = function.__code__
    linecache.checkcache(code.co_filename)
    try:
        nodes, compiled = _parsed("".join(linecache.getlines(code.co_filename)))
    except SyntaxError:
        return None
    listed = instructions(code)
    if not any(instructions(other) == listed for other in compiled.get(code.co_firstlineno, [])):
        return None
    on_its_line = nodes.get((code.co_firstlineno, code.co_name), [])
    if len(on_its_line) > 1:
        on_its_line = [node for node in on_its_line if _holds(node, code)]
    if not on_its_line:
        return None
    node = copy.deepcopy(on_its_line[-1])  # the innermost
    if isinstance(node, ast.Lambda):
        definition = ast.parse("def function(): pass").body[0]
        assert isinstance(definition, ast.FunctionDef)
        definition.args, definition.body = node.args, [ast.Return(node.body)]
        return definition
    node.decorator_list = []
    without_docstrings(node)
    return node


def _holds(node: ast.FunctionDef | ast.Lambda, code: CodeType) -> bool:
    """Whether every operation of the code comes from within this lambda's body."""
    body = node.body if isinstance(node, ast.Lambda) else node
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    spans = [
        ((line or 0, column or 0), (end_line or 0, end_column))
        for line, end_line, column, end_column in code.co_positions()
        if end_column
    ]
    return bool(spans) and all(start <= first and last <= end for first, last in spans)


@lru_cache(maxsize=32)
def _parsed(
    text: str,
) -> tuple[dict[tuple[int, str], list[ast.FunctionDef | ast.Lambda]], dict[int, list[CodeType]]]:
    """Returns a file's functions by first line and name, and their compiled code by first line."""
    tree = ast.parse(text)
    nodes: dict[tuple[int, str], list[ast.FunctionDef | ast.Lambda]] = {}
    for node in ast.walk(tree):
        if isinstance(node, ast.Lambda):
            nodes.setdefault((node.lineno, "<lambda>"), []).append(node)
        elif isinstance(node, ast.FunctionDef):
            line = min([node.lineno, *(decorator.lineno for decorator in node.decorator_list)])
            nodes.setdefault((line, node.name), []).append(node)
    compiled: dict[int, list[CodeType]] = {}
    codes = [compile(tree, "<model>", "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        compiled.setdefault(code.co_firstlineno, []).append(code)
    return nodes, compiled
