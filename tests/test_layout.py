"""Imports flow one way, in the order that docs/contributing.md gives."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "rtstan"


def documented_order() -> list[str]:
    page = (ROOT / "docs" / "contributing.md").read_text(encoding="utf-8")
    table = page.partition("| Part | Job |")[2].partition("\n\n")[0]
    cells = [line.split("|")[1] for line in table.strip().splitlines()]
    return [name for cell in cells for name in re.findall(r"`(\w+)/?`", cell)]


def modules() -> Iterator[tuple[str, Path]]:
    """Each module and the part that it is in, leaving out the package's two entry points."""
    for path in PACKAGE.rglob("*.py"):
        part = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        if part not in ("__init__", "__main__"):
            yield part, path


def imported(path: Path) -> Iterator[str]:
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def test_the_table_names_every_part():
    assert sorted(documented_order()) == sorted({part for part, _ in modules()})


def test_a_part_imports_only_from_those_above_it():
    order = documented_order()
    backward = [
        f"{path.relative_to(ROOT)} imports {name}"
        for part, path in modules()
        for name in imported(path)
        if name.startswith("rtstan.") and name.split(".")[1] in order[order.index(part) + 1 :]
    ]
    assert backward == []
