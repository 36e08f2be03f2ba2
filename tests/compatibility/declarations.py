"""Lists what headers and .proto files declare, one fact to a line.

A later version is compatible if it has every line of an earlier one. Both lists come from this
machine's clang and protoc, so they depend on neither's version, nor on the CPU.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2

from harness.build import execute

_SIZE_PREFIXED = {"kiln_call", "kiln_driver", "kiln_region_call"}
_RESERVE = "reserved"  # later fields take its place


def of_headers(include: Path, scratch: Path) -> set[str]:
    """Types of functions and fields, values of constants, and the layout of structs."""
    headers = sorted(include.glob("kiln*.h"))
    source, program = scratch / "measure.c", scratch / "measure"
    preamble = "".join(f"#include <{header.name}>\n" for header in headers)
    source.write_text(preamble)
    dump = execute("clang", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"-I{include}", source)
    nodes = [node for node in json.loads(dump.stdout)["inner"] if _is_kilns(node)]
    macros = re.findall(r"^#define (KILN_\w+) \d", "".join(map(Path.read_text, headers)), re.M)
    numbers = [*macros, *(number for node in nodes for number in _numbers(node))]
    prints = "".join(f'printf("{each} is %lld\\n", (long long){each});\n' for each in numbers)
    source.write_text(f"{preamble}#include <stdio.h>\nint main(void) {{\n{prints}}}\n")
    execute("cc", f"-I{include}", source, "-o", program)
    return {*execute(program).stdout.splitlines(), *(fact for n in nodes for fact in _types(n))}


def _members(node: Any) -> list[Any]:
    kinds = ("FieldDecl", "EnumConstantDecl")
    return [each for each in node.get("inner", ()) if each["kind"] in kinds]


def _is_kilns(node: Any) -> bool:
    return any(each.get("name", "").lower().startswith("kiln_") for each in (node, *_members(node)))


def _fields(node: Any) -> list[Any]:
    is_struct = node["kind"] == "RecordDecl"
    return [each for each in _members(node) if is_struct and each["name"] != _RESERVE]


def _numbers(node: Any) -> Iterator[str]:
    if node["kind"] == "EnumDecl":
        yield from (constant["name"] for constant in _members(node))
    for field in _fields(node):
        yield f"offsetof(struct {node['name']}, {field['name']})"
    if _fields(node) and node["name"] not in _SIZE_PREFIXED:
        yield f"sizeof(struct {node['name']})"


def _types(node: Any) -> Iterator[str]:
    if node["kind"] in ("FunctionDecl", "TypedefDecl"):
        yield f"{node['name']} is {node['type']['qualType']}"
    # The position matters to an initializer without names, even if a new field fits in padding.
    for position, field in enumerate(_fields(node)):
        yield f"{node['name']}.{field['name']} is field {position}, {field['type']['qualType']}"


def of_protocol(root: Path, scratch: Path) -> set[str]:
    """Each method, field and value of an enum."""
    output = scratch / "descriptors"
    execute("protoc", "-I", root, "-o", output, *root.glob("kiln/*/*.proto"))
    facts = set()
    for file in descriptor_pb2.FileDescriptorSet.FromString(output.read_bytes()).file:
        scope = f"{file.name}: {file.package}"
        facts |= set(_contents(scope, file.message_type, file.enum_type))
        for service in file.service:
            facts |= {f"{scope}.{service.name} has {_line(each)}" for each in service.method}
    return facts


def _line(message: Any) -> str:
    return " ".join(str(message).split())


def _contents(scope: str, messages: Any, enums: Any) -> Iterator[str]:
    for enum in enums:
        yield from (f"{scope}.{enum.name} has {_line(value)}" for value in enum.value)
    for message in messages:
        name = f"{scope}.{message.name}"
        yield name
        for field in message.field:
            is_choice = field.HasField("oneof_index")
            choice = f" in {message.oneof_decl[field.oneof_index].name}" if is_choice else ""
            field.ClearField("oneof_index")
            yield f"{name} has {_line(field)}{choice}"
        yield from _contents(name, message.nested_type, message.enum_type)
