"""The architecture page names things that exist, and a name means one thing."""

import ast
import collections
import re
from pathlib import Path

ROOT = Path(__file__).parents[2]
SOURCE = ROOT / "src" / "trawl"


def definitions(file):
    for node in ast.parse(file.read_text()).body:
        if hasattr(node, "name"):
            yield node.name
            yield from (f"{node.name}.{part.name}" for part in node.body if hasattr(part, "name"))


def test_its_files_and_functions_exist():
    page = (ROOT / "docs" / "architecture.md").read_text()
    assert not [file for file in re.findall(r"`(_\S+\.py)`", page) if not (SOURCE / file).exists()]
    steps = re.findall(r"\| `(\S+\.py)` \| `(\S+)` \|", page)
    assert len(steps) > 20
    assert not [name for file, name in steps if name not in definitions(SOURCE / file)]


def test_no_class_name_is_used_twice():
    texts = (file.read_text() for file in SOURCE.rglob("*.py"))
    names = [name for text in texts for name in re.findall(r"^class (\w+)", text, re.M)]
    assert not [name for name, count in collections.Counter(names).items() if count > 1]
