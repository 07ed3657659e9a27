"""Users' source as earlier releases wrote it.

Their exports import `InputError` from `gele_ray.errors`. Format 1 also left the spelling of
f-strings to the Python at hand, which changed in 3.12, and its run ids hash that spelling.
"""

import ast
import sys
from dataclasses import replace
from functools import lru_cache

from gele_ray.common import errors
from gele_ray.models.contract import Model
from gele_ray.models.source.code import hash_of_source


def former_models(model: Model) -> list[Model]:
    """Returns the model as format 1 hashed it on this Python, if that was different."""
    codes = {
        name: replace(code, hashed=_former_hash(tuple(code.files.items()), code.revision))
        for name, code in model.codes().items()
        if code.is_hashed_as_source and sys.version_info >= (3, 12)
    }
    differs = any(code != getattr(model, name) for name, code in codes.items())
    return [model.but(**codes)] if differs else []


def allow_old_imports() -> None:
    sys.modules["gele_ray.errors"] = errors


@lru_cache(maxsize=64)
def _former_hash(files: tuple[tuple[str, str], ...], revision: str | None) -> str:
    return hash_of_source({name: _with_native_f_strings(text) for name, text in files}, revision)


def _with_native_f_strings(text: str) -> str:
    nodes = ast.walk(ast.parse(text))
    respelt = text
    for node in (node for node in nodes if isinstance(node, ast.JoinedStr)):  # outermost first
        if (written := ast.get_source_segment(text, node) or "").startswith("f"):
            respelt = respelt.replace(written, ast.unparse(node))
    return respelt
