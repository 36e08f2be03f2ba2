"""The decorators, and the definitions that they make."""

import dataclasses
import functools
import inspect
import types
import typing
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from kiln._errors import OWN_PLACE, Place, UsageError
from kiln.lang._composite import Callee, CompositeTrace, check_domain, op
from kiln.lang._indexing import ExpressionTrace
from kiln.lang._relations import among, expect
from kiln.lang._scalars import Attribute, Symbol
from kiln.lang._text import Phrase, as_integer, is_word, kind_of, quote, spell
from kiln.lang._trace import Line, Tensor, Trace

if TYPE_CHECKING:
    import onnx

Function = Callable[..., Any]

_KINDS = {bool: "int", int: "int", float: "float", str: "string", np.ndarray: "tensor"}


@dataclass(frozen=True, eq=False, repr=False)
class Operator:
    """A definition. Call it in a composite to use it there, or on arrays to compile and run it."""

    domain: str
    name: str
    version: int | None
    overload: str
    fused: bool
    doc: str | None
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attributes: Mapping[str, str]
    """The kind of each, such as "float" or "ints"."""
    callees: tuple["Operator", ...]
    """The definitions that its body calls directly."""
    opsets: Mapping[str, int]
    """The version of each domain that its body calls."""
    place: Place
    _declarations: tuple[str, ...]
    _clauses: tuple[Line, ...]
    _body: tuple[Line, ...]

    def __post_init__(self) -> None:
        object.__setattr__(self, "__doc__", self.doc)  # for help()

    def __call__(self, /, *inputs: Any, **attributes: Any) -> Any:
        if len(inputs) > len(self.inputs):
            raise TypeError(f"{self.name} takes {len(self.inputs)} inputs, not {len(inputs)}")
        if not Trace.is_running():
            return self._run(inputs, attributes)
        trace = CompositeTrace.current(f"a call of {self.name}")
        trace.callees.append(self)
        callee = Callee(self.domain, self.name, self.version, self.overload, self.attributes)
        return trace.call(callee, inputs, attributes, len(self.outputs))

    def node(
        self, inputs: Sequence[str], outputs: Sequence[str], /, **attributes: Any
    ) -> "onnx.NodeProto":
        """Return a node that calls this operator, for a model that imports its domain."""
        import onnx.helper

        node = onnx.helper.make_node(self.name, inputs, outputs, domain=self.domain)
        node.overload = self.overload
        for name, value in attributes.items():
            if name not in self.attributes:
                raise TypeError(f"{self.name} has no attribute '{name}'")
            node.attribute.append(_attribute_proto(name, value, self.attributes[name]))
        return node

    def __repr__(self) -> str:
        return f"<kiln.lang.Operator {self.domain}::{self.name}({', '.join(self.inputs)})>"

    def __str__(self) -> str:
        """Return the definition in the text form of libraries."""
        return self.text(lambda _: "")

    def text(self, mark: Callable[[Place], str]) -> str:
        """Return the text form, with what `mark` gives in front of each line that has a place."""

        def block(lines: tuple[Line, ...]) -> str:
            return "{\n" + "".join(f"    {mark(line.place)}{line.text}\n" for line in lines) + "}\n"

        declarations = f" <{', '.join(self._declarations)}>" if self._declarations else ""
        return (
            f"{mark(self.place)}<{', '.join(self._header())}>\n"
            f"{self.name}{declarations} ({', '.join(self.inputs)}) => ({', '.join(self.outputs)})\n"
            + (f"where {block(self._clauses)}" if self._clauses else "")
            + block(self._body)
        )

    def _header(self) -> Iterator[str]:
        yield f"domain: {quote(self.domain)}"
        if self.version is not None:
            yield f"version: {self.version}"
        if self.overload:
            yield f"overload: {quote(self.overload)}"
        if self.opsets:
            imports = (f"{quote(domain)}: {version}" for domain, version in self.opsets.items())
            yield f"opset_import: [{', '.join(imports)}]"
        if self.fused:
            yield "fused: 1"
        if self.doc:
            yield f"doc_string: {quote(self.doc)}"

    def _run(self, inputs: Sequence[Any], attributes: Mapping[str, Any]) -> Any:
        from kiln.backend import run_node

        names = ["" if x is None else name for name, x in zip(self.inputs, inputs, strict=False)]
        arrays = [np.asarray(x) for x in inputs if x is not None]
        node = self.node(names, self.outputs, **attributes)
        outputs = run_node(node, arrays, opset_version=self.version, libs=[self])
        return outputs[0] if len(outputs) == 1 else tuple(outputs)


def composite(
    domain: str,
    name: str | None = None,
    *,
    version: int | None = None,
    overload: str = "",
    opset: int = 21,
    fused: bool = False,
) -> Callable[[Function], Operator]:
    """Define an operator by the operators that the function calls, from ONNX's `opset`.

    Positional parameters are the inputs, and keyword-only ones the attributes. The definition
    holds from `version` of its domain on. A `fused` one stays one kernel.
    """
    check_domain(domain)

    def define(function: Function) -> Operator:
        trace = CompositeTrace(opset, lambda number, like: _real_like(opset)(number, like))
        key = domain, _name(name, function), version, overload
        return _record(function, trace, key, fused)

    return define


def expression(
    domain: str,
    name: str | None = None,
    *,
    version: int | None = None,
    overload: str = "",
    fused: bool = False,
) -> Callable[[Function], Operator]:
    """Define an operator in index notation: the function returns tensors from `compute`."""
    check_domain(domain)

    def define(function: Function) -> Operator:
        key = domain, _name(name, function), version, overload
        return _record(function, ExpressionTrace(), key, fused)

    return define


@functools.cache
def _real_like(opset: int) -> Operator:
    """A plain CastLike would turn the 0.5 in `x * 0.5` into 0 for an `x` of integers."""

    @composite("kiln", f"RealLike{opset}", opset=opset)
    def real_like(number: Tensor, like: Tensor) -> Any:
        expect(like, kind := Symbol("T"))
        among(kind, [np.floating], "a real number meets a tensor of {T}; Cast the tensor first")
        return op.CastLike(number, like)

    clauses, body = (
        tuple(Line(OWN_PLACE, line.text) for line in lines)
        for lines in (real_like._clauses, real_like._body)
    )
    return dataclasses.replace(real_like, place=OWN_PLACE, _clauses=clauses, _body=body)


def _name(name: str | None, function: Function) -> str:
    if not is_word(name := name or function.__name__):
        raise UsageError(f"'{name}' can't name an operator; give the decorator another name")
    return name


def _record(
    function: Function, trace: Trace, key: tuple[str, str, int | None, str], fused: bool
) -> Operator:
    declarations = tuple(_declare(function, trace))
    with trace.running():
        result = function(*trace.inputs, **{a.hint: a for a in trace.attributes})
        outputs = _outputs(trace, result, key[1])
    trace.check_clauses(outputs)
    spellings = trace.spell(outputs)

    def lines(phrases: list[tuple[Place, Phrase]]) -> tuple[Line, ...]:
        return tuple(Line(at, p.render(lambda name: spellings[id(name)])) for at, p in phrases)

    code = inspect.unwrap(function).__code__
    return Operator(
        *key,
        fused=fused,
        doc=inspect.getdoc(function),
        inputs=tuple(spellings[id(tensor)] for tensor in trace.inputs),
        outputs=tuple(spellings[id(tensor)] for tensor in outputs),
        attributes={attribute.hint: attribute.kind for attribute in trace.attributes},
        callees=tuple(trace.callees),
        opsets=trace.opsets,
        place=Place(code.co_filename, code.co_firstlineno),
        _declarations=declarations,
        _clauses=lines(trace.clauses),
        _body=lines(trace.body),
    )


def _declare(function: Function, trace: Trace) -> Iterator[str]:
    """Give the trace its inputs and attributes, and yield the attributes' declarations."""
    for name, parameter in inspect.signature(function).parameters.items():
        default = parameter.default
        if parameter.kind is parameter.KEYWORD_ONLY and is_word(name):
            kind = _attribute_kind(function, parameter)
            trace.attributes.append(Attribute(name, kind))
            value = (
                ""
                if default is parameter.empty or default is None
                else f" = {spell(default, kind)}"
            )
            yield name if default is None else f"{name}: {kind}{value}"
        elif parameter.kind > parameter.POSITIONAL_OR_KEYWORD:
            raise TypeError(f"an operator can't have the parameter '{parameter}'")
        elif default is parameter.empty or default is None:
            trace.inputs.append(Tensor(trace, name))
        else:
            raise TypeError(f"the input '{name}' has a default; put a * in front of the attributes")


def _attribute_kind(function: Function, parameter: inspect.Parameter) -> str:
    if parameter.annotation is parameter.empty:
        if parameter.default is parameter.empty or parameter.default is None:
            raise TypeError(f"the attribute '{parameter.name}' needs a type, such as float")
        return kind_of(parameter.default)
    only = types.SimpleNamespace(__annotations__={"": parameter.annotation})
    hint = typing.get_type_hints(only, inspect.unwrap(function).__globals__)[""]
    if typing.get_origin(hint) in (typing.Union, types.UnionType):
        hint = next(option for option in typing.get_args(hint) if option is not type(None))
    origin, arguments = typing.get_origin(hint) or hint, typing.get_args(hint)
    if origin in (list, tuple, Sequence) and arguments and arguments[0] in (int, float, str):
        return _KINDS[arguments[0]] + "s"
    if origin not in _KINDS:
        raise TypeError(
            f"the attribute '{parameter.name}' can't be of {hint}\n"
            "  it may be an int, a float, a str, a list of one of those, or a numpy.ndarray"
        )
    return _KINDS[origin]


def _outputs(trace: Trace, result: Any, name: str) -> list[Tensor]:
    """Each output needs a line of its own, so one that is an input or a repeat gets a copy."""
    results = result if isinstance(result, tuple | list) else [result]
    if not results or not all(isinstance(t, Tensor) and t.trace is trace for t in results):
        raise TypeError(f"{name} must return a tensor or a tuple of them, not {result!r}")
    outputs: list[Tensor] = []
    for position, tensor in enumerate(results):
        is_taken = any(tensor is other for other in (*trace.inputs, *outputs))
        outputs.append(trace.copy(tensor) if is_taken else tensor)
        outputs[-1].hint = f"y{position}" if len(results) > 1 else "y"
    return outputs


def _attribute_proto(name: str, value: Any, kind: str) -> "onnx.AttributeProto":
    import onnx.helper
    import onnx.numpy_helper

    spell(value, kind)  # for its check
    convert: Any = {"int": as_integer, "float": float, "tensor": onnx.numpy_helper.from_array}.get(
        kind.removesuffix("s"), str
    )
    converted = list(map(convert, value)) if kind.endswith("s") else convert(value)
    code: Any = onnx.AttributeProto.AttributeType.Value(kind.upper())
    return onnx.helper.make_attribute(name, converted, attr_type=code)
