"""Libraries of definitions, and the forms in which a request takes them."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from kiln._errors import Place, UsageError
from kiln._native import StrPath, encode
from kiln.lang import Operator
from kiln.lang._text import is_word, quote


class Key(NamedTuple):
    """What a definition is found by. Without a version it holds for every opset of its domain."""

    domain: str
    name: str
    version: int | None = None
    overload: str = ""

    def __str__(self) -> str:
        return f"{self.domain}::{self.name}" + (f":{self.overload}" if self.overload else "")


class Library(Mapping[Key, Operator]):
    """Some operators and all that they call. Nothing else gets in, whatever has been imported."""

    def __init__(self, *operators: Operator) -> None:
        self._operators: dict[Key, Operator] = {}
        for operator in _with_callees(operators):
            first = self._operators.setdefault(_key_of(operator), operator)
            if first is not operator and str(first) != str(operator):
                places = "".join(
                    f'\n  File "{o.place.file}", line {o.place.line}' for o in (first, operator)
                )
                raise UsageError(
                    f"a library can't have two definitions of {_key_of(first)}{places}"
                )
        for operator in self.values():
            self._check_calls(operator)

    def _check_calls(self, caller: Operator) -> None:
        """A composite imports one version of a domain, which could select another definition."""
        for callee in caller.callees:
            key = _key_of(callee)
            for version in range((key.version or 0) + 1, caller.opsets[key.domain] + 1):
                if key._replace(version=version) in self._operators:
                    raise UsageError(
                        f"{_key_of(caller)} would get version {version} of {key}, "
                        "not the one that it calls\n"
                        "  keep its calls to one version of the domain"
                    )

    def __getitem__(self, key: Key) -> Operator:
        return self._operators[Key(*key)]

    def __iter__(self) -> Iterator[Key]:
        return iter(self._operators)

    def __len__(self) -> int:
        return len(self._operators)

    def __repr__(self) -> str:
        return f"<kiln.Library of {', '.join(map(str, self))}>"

    def __str__(self) -> str:
        return "\n".join(map(str, self.values()))

    def save(self, path: StrPath) -> None:
        """Write a file for `libs` and `--lib`: text, or the binary form if it ends in .onnx.

        It notes each line's place in Python, relative to the working folder if it is below that.
        """
        from kiln._link import binary_form  # which needs this module, through its request

        text = _marked_text(self.values(), os.path.join(os.getcwd(), ""))
        Path(path).write_bytes(binary_form(text) if Path(path).suffix == ".onnx" else text)


def _with_callees(operators: Iterable[Operator]) -> list[Operator]:
    found = list(dict.fromkeys(operators))
    for operator in found:  # the list grows
        if not isinstance(operator, Operator):
            raise TypeError(f"a library holds operators from kiln.lang, not {operator!r}")
        found += [callee for callee in dict.fromkeys(operator.callees) if callee not in found]
    return found


def _key_of(operator: Operator) -> Key:
    return Key(operator.domain, operator.name, operator.version, operator.overload)


def _marked_text(operators: Iterable[Operator], base: str = "") -> bytes:
    def mark(place: Place) -> str:
        return f"@{quote(place.file.removeprefix(base))}:{place.line} "

    return encode("\n".join(operator.text(mark) for operator in operators))


def library_files(library: Any) -> Iterator[bytes]:
    """Yield the files, in order of search, for any definitions that are in memory."""
    if isinstance(library, Operator):
        yield _marked_text(Library(library).values())
    elif isinstance(library, Library) and library:
        yield _marked_text(library.values())
    elif isinstance(library, Mapping):
        yield from _resolver_files(library)
    elif _is_function(library):
        yield _model_of([_function_of(library)])
    elif isinstance(library, bytes | bytearray | memoryview):
        yield bytes(library)
    elif hasattr(library, "SerializeToString"):
        yield library.SerializeToString()
    else:
        raise TypeError(
            "a library must be an operator, a mapping, a path, bytes, or a model or function of "
            f"ONNX, not {type(library).__name__}"
        )


def _resolver_files(resolver: Mapping[Any, Any]) -> Iterator[bytes]:
    """Yield libraries that define each key by its value, and lastly what those values call."""
    entries = [(_parse_key(key, value), value) for key, value in resolver.items()]
    if len({key for key, _ in entries}) < len(entries):
        raise UsageError("two of the resolver's keys name the same operator")
    # The first library with a definition wins, so later versions must come earlier.
    for version in sorted({key.version or 0 for key, _ in entries}, reverse=True):
        group = [(key, value) for key, value in entries if (key.version or 0) == version]
        if operators := [_rename(v, key) for key, v in group if isinstance(v, Operator)]:
            yield _marked_text(operators)
        if functions := [_function_of(v, key) for key, v in group if not isinstance(v, Operator)]:
            yield _model_of(functions)
    callees = [c for _, value in entries if isinstance(value, Operator) for c in value.callees]
    if callees:
        yield _marked_text(Library(*callees).values())


def _parse_key(key: Any, value: Any) -> Key:
    if not (isinstance(value, Operator) or _is_function(value)):
        raise TypeError(f"the resolver maps {key!r} to {value!r}, not to an operator or a function")
    if isinstance(key, str):
        domain, _, rest = key.rpartition("::")
        name, _, overload = rest.partition(":")
        key = domain, name, None, overload
    if not (isinstance(key, tuple) and 2 <= len(key) <= 4 and is_word(key[1])):
        raise UsageError(
            f'a resolver\'s key is "domain::Name" or (domain, name, version, overload), not {key!r}'
        )
    return Key(*key)


def _rename(operator: Operator, key: Key) -> Operator:
    return dataclasses.replace(operator, **key._asdict())


def _is_function(value: Any) -> bool:
    """It is an `onnx.FunctionProto`, or a function of ONNX Script."""
    return type(value).__name__ == "FunctionProto" or hasattr(value, "to_function_proto")


def _function_of(value: Any, key: Key | None = None) -> Any:
    import onnx

    function = onnx.FunctionProto()
    function.CopyFrom(value.to_function_proto() if hasattr(value, "to_function_proto") else value)
    if key:
        function.domain, function.name, function.overload = key.domain, key.name, key.overload
        entries = {entry.key: entry.value for entry in function.metadata_props}
        entries["kiln.version"] = str(key.version or "")
        onnx.helper.set_metadata_props(function, {k: v for k, v in entries.items() if v})
    return function


def _model_of(functions: list[Any]) -> bytes:
    import onnx

    return bytes(
        onnx.ModelProto(ir_version=onnx.IR_VERSION, functions=functions).SerializeToString()
    )
