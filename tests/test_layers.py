"""Imports point down the layers of docs/architecture.md, wherever in a file they stand."""

import ast
import subprocess
import sys
from importlib.util import resolve_name
from pathlib import Path

import pytest

import riata

PACKAGE = Path(riata.__file__).parent
LAYERS = [
    {"__main__", "cli", "sklearn", "report"},
    {"selection"},
    {"methods"},
    {"solver"},
    {"design", "families"},
    {"model", "tables", "plots"},
    {"runtime", "errors", "arrays"},
]
DEPTH = {part: depth for depth, layer in enumerate(LAYERS) for part in layer}


def imports(file):
    """The dotted name of everything that a file imports."""
    package = ".".join(file.relative_to(PACKAGE.parent).parts[:-1])
    for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Attribute) and getattr(node.value, "id", None) == "riata":
            yield f"riata.{node.attr}"


def part_of(name):
    """The part of riata that holds a name."""
    first = name.split(".")[1]
    return first if first in DEPTH else riata._HOMES.get(first, first).split(".")[0]


@pytest.fixture(scope="module")
def edges():
    """(file, the part that it is in, a name that it imports)."""
    files = [file for file in PACKAGE.rglob("*.py") if file != PACKAGE / "__init__.py"]
    return [
        (str(file.relative_to(PACKAGE)), Path(file.relative_to(PACKAGE).parts[0]).stem, name)
        for file in files
        for name in imports(file)
    ]


@pytest.fixture(scope="module")
def inner_edges(edges):
    return [
        (file, part, part_of(name))
        for file, part, name in edges
        if name.startswith("riata.") and not name.endswith(("__version__", "__file__"))
    ]


def test_every_part_has_a_layer(edges):
    assert {part for _, part, _ in edges} <= set(DEPTH)


def test_imports_point_down(inner_edges):
    assert inner_edges
    assert [(file, used) for file, part, used in inner_edges if DEPTH[used] < DEPTH[part]] == []


def test_designs_and_families_do_not_know_each_other(inner_edges):
    assert [file for file, *pair in inner_edges if set(pair) == {"design", "families"}] == []


def test_the_solver_knows_no_files_frames_or_models(inner_edges):
    solver = [(file, used) for file, part, used in inner_edges if part == "solver"]
    assert [(file, used) for file, used in solver if DEPTH[used] == DEPTH["model"]] == []


def test_models_tables_and_plots_need_no_numba(edges):
    light = [(file, name) for file, part, name in edges if DEPTH[part] == DEPTH["model"]]
    assert [file for file, name in light if name.startswith(("numba", "riata.runtime.jit"))] == []


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import riata", "numba scipy polars sklearn matplotlib dask pandas"),
        ("import riata.model", "numba polars sklearn matplotlib dask pandas"),
        (
            "import riata; riata.cv_path([[1], [2], [4], [3]], [1, 2, 3, 4], cv=2).best()",
            "polars sklearn matplotlib dask pandas",
        ),
    ],
    ids=["import", "model", "fit"],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    command = [sys.executable, "-c", f"{code}; import sys; print(*sys.modules)"]
    loaded = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert set(loaded) & set(unwanted.split()) == set()


@pytest.mark.parametrize("name", riata.__all__)
def test_every_public_name_resolves_and_is_documented(name):
    assert getattr(riata, name).__doc__
