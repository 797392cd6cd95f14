"""The rules of the source's layout that import-linter has no contract for."""

import ast
import tomllib
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

ROOT = Path(__file__).parents[1]
# These are not features, and decide nothing about a release.
PLUMBING = ("adapters", "cli", "sandbox", "server", "settings", "wiring", "__main__")


def is_within(module, packages):
    return any(module == package or module.startswith(f"{package}.") for package in packages)


def test_no_two_classes_have_one_name():
    places = defaultdict(list)
    for path in (ROOT / "shared").rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ClassDef):
                places[node.name].append(str(path.relative_to(ROOT)))
    assert {name: paths for name, paths in places.items() if len(paths) > 1} == {}


def test_every_module_can_be_imported_first():
    """Which import comes first matters only in a circle. Python runs a package's `__init__` before any module in it,
    which closes circles that import-linter does not see."""
    graph = grimp.build_graph("helmhold", exclude_type_checking_imports=True, cache_dir=None)
    for importer in sorted(graph.modules):
        for imported in graph.find_modules_directly_imported_by(importer):
            package = imported.rpartition(".")[0]
            while package and not is_within(importer, [package]):
                graph.add_import(importer=importer, imported=package)
                package = package.rpartition(".")[0]
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    # In a circle, this raises an error that names its modules.
    assert set(TopologicalSorter(imports).static_order()) == graph.modules


def test_a_module_that_reaches_no_adapter_is_listed_as_a_decision():
    graph = grimp.build_graph("helmhold", include_external_packages=True, cache_dir=None)
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]["contracts"]
    (contract,) = (each for each in contracts if each["type"] == "forbidden")
    adapters = {module for module in graph.modules if is_within(module, contract["forbidden_modules"])}
    effects = adapters.union(*(graph.find_downstream_modules(module) for module in adapters))
    accounted_for = [*contract["source_modules"], *(f"helmhold.{name}" for name in PLUMBING)]
    others = graph.find_descendants("helmhold") - effects
    unlisted = {module for module in others if not is_within(module, accounted_for)}
    assert {module for module in unlisted if not graph.find_children(module)} == set()
