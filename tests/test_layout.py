"""What import-linter's contracts leave out: circles between files, and loose modules."""

import ast
from graphlib import TopologicalSorter

from tests.support import ROOT

PACKAGE = ROOT / "gele_ray"


def imports_of(path, modules):
    """Those inside functions and those for the type checker count too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield name if name in modules else node.module


def test_no_files_import_each_other_in_a_circle():
    paths = [path for path in PACKAGE.rglob("*.py") if path != PACKAGE / "__init__.py"]
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in paths
    }
    graph = {name: set(imports_of(path, modules)) for name, path in modules.items()}
    assert set(modules) <= set(TopologicalSorter(graph).static_order())  # which raises on a circle


def test_the_tests_mirror_the_package():
    folders = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert folders <= {path.parent.name for path in ROOT.glob("tests/*/test_*.py")}
    assert {path.name for path in PACKAGE.glob("*.py")} == {"__init__.py", "serve.py", "testing.py"}
