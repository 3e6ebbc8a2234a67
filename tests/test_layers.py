"""Imports point one way."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

from tcutils.paths import PACKAGE

# From the bottom. A part may import those in the rows above its own, and nothing else of tcutils.
LAYERS = [
    {"sim", "paths", "files"},
    {"runtime"},
    {"ops", "memory"},
    {"nn", "llm"},
    {"bench"},
    {"__init__"},
    {"teach"},
    {"doctor", "generate", "lab", "train"},
    {"cli"},
    {"__main__"},
]
HEIGHT = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imported_parts(code, package):
    for node in ast.walk(ast.parse(code)):
        names = []
        if isinstance(node, ast.Import):
            names = [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        for top, part, *_ in (f"{name}.__init__".split(".") for name in names):
            if top == "tcutils":
                yield part if part in HEIGHT else "__init__"


def upward(path, code):
    """The parts that this module imports, and may not."""
    part, package = path.parts[1].removesuffix(".py"), ".".join(path.parent.parts)
    others = set(imported_parts(code, package)) - {part}
    return {other for other in others if HEIGHT[other] >= HEIGHT[part]}


def test_no_module_imports_from_beside_or_above():
    found = {}
    for path in PACKAGE.rglob("*.py"):
        if wrong := upward(path.relative_to(PACKAGE.parent), path.read_bytes()):
            found[path] = wrong
    assert not found


@pytest.mark.parametrize(
    ("code", "wrong"),
    [
        ("from tcutils import llm, ops", {"llm"}),
        ("def late():\n    import tcutils.teach.plots", {"teach"}),
        ("from ..bench import timing", {"bench"}),
        ("import tcutils as tc", {"__init__"}),
        ("from tcutils import asarray", {"__init__"}),
        ("from tcutils.nn.tensors import Tensor\nimport numpy", set()),
    ],
)
def test_each_way_of_importing_is_seen(code, wrong):
    assert upward(Path("tcutils/nn/layers.py"), code) == wrong
