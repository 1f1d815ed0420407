"""The order of the packages in docs/architecture.md is that of their imports."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
ORDER = re.findall(r"^\| `(\w+)/`", (ROOT / "docs/architecture.md").read_text(), re.M)


@pytest.mark.parametrize("package", [p.parent.name for p in ROOT.glob("renobench/*/__init__.py")])
def test_a_package_imports_only_those_above_it(package):
    code = "".join(path.read_text() for path in (ROOT / "renobench" / package).rglob("*.py"))
    imported = set(re.findall(r"^\s*(?:from|import) renobench\.(\w+)", code, re.M))
    assert imported <= set(ORDER[: ORDER.index(package) + 1])
    assert bool(re.search(r"^\s*(from|import) hydra", code, re.M)) == (package == "cli")
