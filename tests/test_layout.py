"""What import-linter's contracts leave out: circles between files, and loose modules."""

import ast
from graphlib import TopologicalSorter

from tests.support import ROOT

PACKAGE = ROOT / "gele_ray"


def imports_of(path, modules):
    """A model family's lazy imports of its own torch code do not count."""
    tree = ast.parse(path.read_text())
    nodes = tree.body if "models" in path.relative_to(PACKAGE).parts else ast.walk(tree)
    for node in nodes:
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
