"""The package's layers, and one meaning for each name."""

import ast
from collections import Counter
from importlib.util import resolve_name
from pathlib import Path

import skfda_nrrr

ROOT = Path(skfda_nrrr.__file__).parent
TREES = {
    p.relative_to(ROOT): ast.parse(p.read_text("utf-8")) for p in ROOT.rglob("*.py")
}
# A part imports only itself and those of earlier lines.
LAYERS = [
    ["_core"],
    ["_data"],
    ["_guesses"],
    ["_stats", "_kernels", "metrics", "tables"],
    ["_glm", "datasets"],
    ["_general", "_nested", "_scalar", "_time_varying"],
    ["_inspection", "_forecasting"],
    ["plotting"],
    ["__init__"],
]


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def imported_parts(path, tree):
    package = ".".join([ROOT.name, *path.parent.parts])
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names = [f"{module}.{alias.name}" for alias in node.names]
        else:
            names = [a.name for a in node.names] if isinstance(node, ast.Import) else []
        yield from (n.split(".")[1] for n in names if n.startswith(f"{ROOT.name}."))


def test_imports_run_one_way():
    heights = {part: k for k, parts in enumerate(LAYERS) for part in parts}
    for path, tree in TREES.items():
        part = Path(path.parts[0]).stem
        others = set(imported_parts(path, tree)) - {part}
        assert [o for o in others if heights[o] >= heights[part]] == [], path
