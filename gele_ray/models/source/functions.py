"""What a function's compiled code says, and the source that it was compiled from."""

import ast
import copy
import dis
import linecache
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

from gele_ray.models.source.definitions import without_docstrings

Instruction = tuple[str, Any]

# These vary with how much of a file is compiled at once, and a notebook takes one statement.
_INCIDENTAL = {"EXTENDED_ARG", "NOP", "PUSH_NULL"}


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
