"""The package's layers, and one meaning for each name."""

import ast
from collections import Counter
from pathlib import Path

import skfda_nrrr

ROOT = Path(skfda_nrrr.__file__).parent
TREES = {
    p.relative_to(ROOT): ast.parse(p.read_text("utf-8")) for p in ROOT.rglob("*.py")
}


def test_no_two_classes_share_a_name():
    names = Counter(
        node.name
        for tree in TREES.values()
        for node in tree.body
        if isinstance(node, ast.ClassDef)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_the_lower_layers_know_no_model():
    allowed = {"_core": set(), "_data": {"_core"}}
    for path, tree in TREES.items():
        above = {
            node.module.split(".")[0]
            for node in ast.walk(tree)
            if isinstance(node, ast.ImportFrom) and node.level == 2
        }
        assert above <= allowed.get(path.parts[0], above), path
