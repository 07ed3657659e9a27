"""Writes a syntax tree as source that is the same on every Python, and runs on all of them.

`ast.unparse` does so but for f-strings: from Python 3.12 on it reuses their quotes inside the
braces, which 3.11 cannot parse. Here they are spelt as 3.11 spells them.
"""

import ast
import copy

_QUOTES = ("'", '"', '"""', "'''")


def portable_source(node: ast.AST) -> str:
    return ast.unparse(_SpellStrings(in_braces=False).visit(copy.deepcopy(node)))


class _SpellStrings(ast.NodeTransformer):
    """Replaces a string by a name that holds its spelling, which `unparse` writes as it is."""

    def __init__(self, in_braces: bool) -> None:
        self.in_braces = in_braces

    def visit_JoinedStr(self, node: ast.JoinedStr) -> ast.AST:
        quoted = _quoted(_inside(node, self.in_braces))
        return ast.Name(f"f{quoted}") if quoted else node

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        if self.in_braces and isinstance(node.value, str):
            quoted = _quoted(_escaped(node.value, in_braces=True))
            return ast.Name(quoted) if quoted else node
        return node


def _inside(node: ast.expr, in_braces: bool) -> str:
    """What stands between an f-string's quotes."""
    if isinstance(node, ast.JoinedStr):
        return "".join(_inside(part, in_braces) for part in node.values)
    if isinstance(node, ast.Constant):
        return _escaped(str(node.value), in_braces).replace("{", "{{").replace("}", "}}")
    assert isinstance(node, ast.FormattedValue)
    value = ast.unparse(_SpellStrings(in_braces=True).visit(copy.deepcopy(node.value)))
    if isinstance(node.value, ast.IfExp | ast.Lambda):
        value = f"({value})"
    conversion = "" if node.conversion == -1 else f"!{chr(node.conversion)}"
    spec = f":{_inside(node.format_spec, in_braces)}" if node.format_spec else ""
    space = " " if value.startswith("{") else ""
    return f"{{{space}{value}{conversion}{spec}}}"


def _escaped(text: str, in_braces: bool) -> str:
    """Within braces 3.11 allows no backslash, so line breaks and tabs stay as they are there."""
    kept = "\n\t" if in_braces else ""
    return "".join(
        c if c in kept or (c.isprintable() and c != "\\") else c.encode("unicode_escape").decode()
        for c in text
    )


def _quoted(body: str) -> str | None:
    """None where it holds every kind of quote."""
    usable = [quote for quote in _QUOTES if quote not in body and not body.endswith(quote[0])]
    fitting = [quote for quote in usable if len(quote) == 3 or "\n" not in body]
    return f"{fitting[0]}{body}{fitting[0]}" if fitting else None
