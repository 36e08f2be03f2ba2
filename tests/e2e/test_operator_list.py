"""docs/operators.md says what the definitions do."""

import re

import onnx

from harness.build import SOURCE_ROOT, execute
from harness.models import parse

PAGE = SOURCE_ROOT / "docs" / "operators.md"


def test_page_is_current(build):
    generated = execute(build.program("list-operators")).stdout
    assert PAGE.read_text() == generated, "run `meson compile -C BUILD operators-doc`"


def test_every_standard_operator_is_listed_or_out_of_scope(kiln):
    section = PAGE.read_text().split("\n## ")[1]
    rows = re.findall(r"^\| (\w+) \| (\d+)", section, re.MULTILINE)
    listed = {name for name, since in rows if int(since) <= onnx.defs.onnx_opset_version()}
    standard = {schema.name for schema in onnx.defs.get_all_schemas() if schema.domain == ""}
    for name in sorted(standard - listed):
        model = parse(f"(float[2] x) => (float[2] y) {{ y = {name}(x) }}", opset=26)
        assert "out of scope" in kiln.refusal(model), name
