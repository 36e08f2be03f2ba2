"""Models that call operators in the domain `acme`, and libraries that define them."""

import re
import tempfile
from pathlib import Path

import onnx

from harness.build import SOURCE_ROOT
from harness.client import Kiln
from harness.models import Tensor, parse

_MANUAL = SOURCE_ROOT / "docs/libraries.md"
EXAMPLES = "\n".join(re.findall(r"```kiln\n(.*?)```", _MANUAL.read_text(), re.DOTALL))
HEADER = '<domain: "acme", opset_import: ["": 18, "acme": 1]>\n'


def calling(graph: str, version: int = 1, opset: int = 18, **weights: Tensor) -> onnx.ModelProto:
    """Build a model as `parse` does, which imports this version of `acme` too."""
    model = parse(graph, opset, **weights)
    model.opset_import.add(domain="acme", version=version)
    return model


def save_library(kiln: Kiln, text: str | bytes, name: str = "ops.kiln") -> Path:
    """Write a library into a new folder, and return its path relative to where `kiln` runs."""
    path = Path(tempfile.mkdtemp(prefix="lib-", dir=kiln.folder)) / name
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path.relative_to(kiln.folder)


def library(kiln: Kiln, *definitions: str) -> list[str | Path]:
    """Return the flag for a library of these definitions, each after HEADER unless it has one."""
    texts = [text if text.lstrip()[0] in "<@" else HEADER + text for text in definitions]
    return ["--lib", save_library(kiln, "\n".join(texts))]
