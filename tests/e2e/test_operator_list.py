"""docs/operators.md says what the definitions do."""

import re

import onnx

from harness.build import SOURCE_ROOT, execute

PAGE = SOURCE_ROOT / "docs" / "operators.md"


def test_page_is_current(build):
    generated = execute(build.program("list-operators")).stdout
    assert PAGE.read_text() == generated, "run `meson compile -C BUILD operators-doc`"


def test_default_domain_lists_only_operators_of_the_standard():
    section = PAGE.read_text().split("\n## ")[1]
    listed = set(re.findall(r"^\| (\w+) \| \d", section, re.MULTILINE))
    assert "Conv" in listed
    assert listed <= {schema.name for schema in onnx.defs.get_all_schemas_with_history()}
