"""Lists the names that a build offers to programs, one fact to a line.

A later version is compatible if it has every line of an earlier one. A set that may not grow has a
line for the whole of it.
"""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.build import execute
from harness.client import Kiln
from harness.daemon import Daemon, fetch
from harness.models import normal, parse
from harness.rpc import Rpc, chunks, describe, message

DAEMON_FLAGS = ("--metrics-listen", "127.0.0.1:0")

_JSON_TYPES = {str: "text", int: "a number", float: "a number", bool: "true or false"}
_LAYER = parse("(float[2,3] x) => (float[2,4] y) { y = MatMul(x, w) }", w=normal(3, 4))
_QUANTIZED = parse("""(int8[n] x) => (int8[n] y)
    <float s = {0.5}, float t = {0.25}, int8 z = {1}>
    { real = DequantizeLinear(x, s, z) y = QuantizeLinear(real, t, z) }""")


def of_installation(prefix: Path) -> Iterator[str]:
    """The files that a build finds by name, and the libraries' symbols with their versions."""
    patterns = ("bin/*", "include/*", "share/**/*.cmake", "share/**/*.proto")
    for pattern in patterns:
        yield from (str(path.relative_to(prefix)) for path in prefix.glob(pattern))
    yield from (path.name for suffix in ("pc", "a") for path in prefix.rglob(f"*.{suffix}"))
    for library in prefix.rglob("libkiln*.so"):
        (soname,) = re.findall(r"SONAME.*\[(.*)\]", execute("readelf", "-d", library).stdout)
        listing = execute("nm", "--dynamic", "--defined-only", library).stdout
        symbols = re.findall(r" (\w+)@@?(\S+)", listing)
        yield from (f"{soname} {version} {name}" for name, version in symbols)
        for version, count in Counter(version for _, version in symbols).items():
            yield f"{soname} {version} has {count} symbols"


def of_commands(prefix: Path) -> Iterator[str]:
    """Each command and flag, whether that takes a value, and the choices that its help lists."""
    kiln, kilnd = prefix / "bin/kiln", prefix / "bin/kilnd"
    yield from _flags("kilnd", execute(kilnd, "--help").stdout)
    for command in _listed(execute(kiln, "--help").stdout):
        yield from _flags(f"kiln {command}", execute(kiln, command, "--help").stdout)
    yield from (f"kiln cache {each}" for each in _listed(execute(kiln, "cache", "--help").stdout))


def _listed(help_text: str) -> list[str]:
    """The names in a help's table of commands, actions or analyses."""
    return re.findall(r"^  ([a-z][\w-]*)  +\S", help_text, re.M)


def _flags(command: str, help_text: str) -> Iterator[str]:
    yield command
    flag = r"^  (?:(-\w), )?(--[a-z-]+)(?: ([A-Z]\S*|\S+\|\S+))?"
    for letter, name, value in re.findall(flag, help_text, re.M):
        yield f"{command} {name}{' VALUE' if value else ''}"
        if letter:
            yield f"{command} {letter} is {name}"
        if value.islower():
            yield from (f"{command} {name} {choice}" for choice in value.split("|"))


def of_outputs(kiln: Kiln, daemon: Daemon) -> Iterator[str]:
    """The names in what programs read. The daemon is a new one, with DAEMON_FLAGS."""
    model, artifact = kiln.save(_LAYER), kiln.compile(_LAYER)
    kiln.refusal(_QUANTIZED)  # for a recent failure
    yield from _fields("compile", artifact.report)
    for title, command in {
        "bench": ("bench", artifact.path, "--runs", "1"),
        "stats": ("stats",),
        "cache list": ("cache", "list"),
        "cache verify": ("cache", "verify"),
    }.items():
        yield from _fields(title, json.loads(kiln(*command, "--json").stdout))
    for title, command in {"profile": (model, "--runs", "1"), "diff": (model, model)}.items():
        heading = kiln(title, *command, "--format", "csv").stdout.splitlines()[0]
        yield f"{title} has the columns {heading}"
    yield from (f"target {line.split()[0]}" for line in kiln("targets").stdout.splitlines())
    header = kiln.compile(_QUANTIZED, "--dim", "n=1..4", emit="c").header.read_text()
    yield from (f"header {name}" for name in re.findall(r"^#define (MODEL_\w+)", header, re.M))
    yield from _columns(daemon, _listed(kiln("analyze", "--help").stdout))
    yield from _metrics(daemon)


def _fields(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for name, member in value.items():
            yield from _fields(f"{path}.{name}", member)
    elif isinstance(value, list):
        for item in value:
            yield from _fields(f"{path}[]", item)
    else:
        yield f"json {path} is {_JSON_TYPES[type(value)]}"


def _columns(daemon: Daemon, analyses: list[str]) -> Iterator[str]:
    """A new column could take the name of one that a program's own analysis has."""
    model = _LAYER.SerializeToString()
    start = {"files": [describe(model)], "analyses": ",".join(analyses)}
    request = message("CompileRequest", start=start)
    groups = defaultdict(list)
    for column in Rpc(daemon).send_all(request, *chunks(model), method="Analyze").all("column"):
        kind = column.Type.Name(column.type).lower()
        groups[column.group].append(f"{column.table}.{column.name}:{kind}")
    assert groups.keys() == {"graph", *analyses}
    return (f"analysis {group} has {' '.join(columns)}" for group, columns in groups.items())


def _metrics(daemon: Daemon) -> Iterator[str]:
    page = fetch(daemon.metrics_port, "/metrics")
    for name, kind in re.findall(r"^# TYPE (\S+) (\w+)", page, re.M):
        yield f"metric {name} is a {kind}"
    for name, labels in re.findall(r"^(\w+)\{(.*)\}", page, re.M):
        yield from (f"metric {name} has the label {each}" for each in re.findall(r"(\w+)=", labels))
