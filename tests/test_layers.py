"""Imports run one way: those inside functions and for types too."""

import ast
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

import pccodec

# From the top down. A part may import only those after it, so nothing that decodes can reach the encoder's searches.
PARTS = "__main__ cli show training sweep api verification collection encoder decoder work codecs models entropy"
PARTS = f"{PARTS} io format cloud spatial jit errors".split()
PACKAGE = Path(pccodec.__file__).parent
MODULES = {
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in PACKAGE.rglob("*.py")
}


def imports_of(module):
    for node in ast.walk(ast.parse(MODULES[module].read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{module} has a relative import"
            inner = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in inner)


GRAPH = {
    module: {name for name in imports_of(module) if name.startswith("pccodec.")}
    for module in MODULES
    if module != "pccodec"
}


def test_each_part_imports_only_those_below_it():
    def depth(module):
        return PARTS.index(module.split(".")[1])

    upward = [f"{module} -> {name}" for module in GRAPH for name in GRAPH[module] if depth(name) < depth(module)]
    assert not upward, "\n".join(sorted(upward))


def test_no_modules_import_each_other():
    try:
        TopologicalSorter(GRAPH).prepare()
    except CycleError as error:
        raise AssertionError(" <- ".join(error.args[1])) from None
