"""What import-linter cannot check."""

import ast
from collections import defaultdict
from pathlib import Path

import banditlab

ROOT = Path(banditlab.__file__).parent


def test_no_package_uses_anothers_private_members():
    defined, used = defaultdict(set), defaultdict(set)
    for path in ROOT.rglob("*.py"):
        package = path.relative_to(ROOT).parts[0]
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Attribute):
                is_own = getattr(node.value, "id", "") in ("self", "cls")
                (defined if is_own else used)[node.attr].add(package)
            elif isinstance(node, ast.FunctionDef):
                defined[node.name].add(package)
    private = [name for name in used if name[0] == "_" != name[1] and defined[name]]
    assert private and not [name for name in private if used[name] - defined[name]]
