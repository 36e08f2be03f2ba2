"""Composites: nodes, and the constants and sizes among their inputs."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from kiln._errors import UsageError
from kiln.lang._scalars import Attribute, Number, Scalar, Symbol
from kiln.lang._text import Phrase, is_word, kind_of, listed, quote, spell
from kiln.lang._trace import Tensor, Trace

if TYPE_CHECKING:
    from onnx.defs import OpSchema

_ARITHMETIC = {"{} + {}": "Add", "{} - {}": "Sub", "{} * {}": "Mul", "-{}": "Neg"}


@dataclass(frozen=True)
class Callee:
    """What a node calls, with the kinds of its attributes if they are known."""

    domain: str
    name: str
    version: int | None = None
    overload: str = ""
    kinds: Mapping[str, str] | None = None

    def __str__(self) -> str:
        prefix = f"{self.domain}." if self.domain else ""
        return prefix + self.name + (f":{quote(self.overload)}" if self.overload else "")


class Domain:
    """The operators of a domain, for composites to call: `Domain("com.microsoft").Gelu(x)`.

    Inputs are positional, with None for an omitted one. Keywords are attributes, except that
    `outputs` is the number of outputs. Numbers and lists become constants, in the type of the
    tensor that they must match.
    """

    def __init__(self, name: str, version: int | None = None) -> None:
        check_domain(name)
        self._name, self._version = name, version

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.startswith("_") or not is_word(name):
            raise AttributeError(name)
        return partial(self._call, Callee(self._name, name, self._version))

    @staticmethod
    def _call(
        callee: Callee, /, *inputs: Any, outputs: int | None = None, **attributes: Any
    ) -> Any:
        return CompositeTrace.current(str(callee)).call(callee, inputs, attributes, outputs)


def check_domain(name: str) -> None:
    if not isinstance(name, str):
        raise TypeError('give the domain first, as in @composite("acme")')
    if name and not all(map(is_word, name.split("."))):
        raise UsageError(f"a domain is words with dots between them, not '{name}'")


op = Domain("")


class CompositeTrace(Trace):
    def __init__(self, opset: int, real_like: Callable[[Tensor, Tensor], Tensor]) -> None:
        super().__init__()
        self._real_like = real_like
        self.opsets[""] = opset

    @staticmethod
    def decorators() -> str:
        return "@composite"

    def check_indexing(self) -> NoReturn:
        raise TypeError("a composite can't index a tensor; use op.Gather, op.Slice or @expression")

    def copy(self, tensor: Tensor) -> Tensor:
        return self.apply("Identity", tensor)

    def apply(self, operator: str, *inputs: Any, **attributes: Any) -> Tensor:
        result: Tensor = self.call(Callee("", operator), inputs, attributes, 1)
        return result

    def call(
        self,
        callee: Callee,
        inputs: Sequence[Any],
        attributes: Mapping[str, Any],
        output_count: int | None,
    ) -> Any:
        """Add a node, and return its output or a tuple of them."""
        opset = self.opsets[callee.domain] = self._opset(callee)
        schema = _find_schema(callee, opset)
        operands = [self._operand(inputs, i, schema) for i in range(len(inputs))]
        settings = [
            _setting(callee, name, value, _kinds_in(schema) if schema else callee.kinds)
            for name, value in attributes.items()
            if value is not None
        ]
        count = output_count or (max(schema.min_output, 1) if schema else 1)
        outputs = tuple(Tensor(self, callee.name.lower()) for _ in range(count))
        setting = Phrase(" <{}> ", listed(settings)) if settings else ""
        node = Phrase("{} = {}{}({})", listed(outputs), str(callee), setting, listed(operands))
        self.add(self.body, node)
        return outputs[0] if count == 1 else outputs

    def _opset(self, callee: Callee) -> int:
        """A definition imports one version of a domain, which must reach all that it calls."""
        if not callee.domain and (callee.version or 0) > self.opsets[""]:
            raise UsageError(f"{callee} needs opset={callee.version} in the decorator")
        return max(self.opsets.get(callee.domain, 1), callee.version or 1)

    def _operand(self, inputs: Sequence[Any], position: int, schema: "OpSchema | None") -> Any:
        value = inputs[position]
        if value is None:
            return '""'
        if _is_typed(value) or not schema or not schema.inputs:
            return self._materialize(value)
        formals = [schema.inputs[min(i, len(schema.inputs) - 1)] for i in range(len(inputs))]
        formal = formals[position]
        peers = [x for x, f in zip(inputs, formals, strict=True) if f.type_str == formal.type_str]
        if schema.name == "Pow" and position == 0:
            peers = list(inputs)  # the base decides the result's type, and 2**x is as real as x
        if typed := [peer for peer in peers if _is_typed(peer)]:
            return self._cast_like(value, self._materialize(typed[0]))
        is_float = "tensor(float)" in formal.types and (
            _is_real(peers) or "tensor(int64)" not in formal.types
        )
        tensor = self._materialize(value)
        return self.apply("Cast", tensor, to=np.float32) if is_float else tensor

    def _cast_like(self, value: Any, like: Tensor) -> Tensor:
        if not _is_real(value):
            return self.apply("CastLike", self._materialize(value), like)
        return self._real_like(self._materialize(value), like)

    def _materialize(self, value: Any) -> Tensor:
        """Return a tensor for a constant, a scalar or a list. Python's floats stay doubles."""
        if isinstance(value, Tensor):
            return value
        if isinstance(value, Scalar):
            return self._evaluate(value)
        if isinstance(value, list | tuple) and any(isinstance(item, Phrase) for item in value):
            real = _is_real(value)
            items = [self.apply("Reshape", self._number(item, real), [-1]) for item in value]
            return self.apply("Concat", *items, axis=0)
        is_empty_list = isinstance(value, list | tuple) and not value
        return self.apply("Constant", value=np.asarray(value, np.int64 if is_empty_list else None))

    def _number(self, value: Any, real: bool) -> Tensor:
        tensor = self._materialize(value)
        return self.apply("Cast", tensor, to=np.float64) if real else tensor

    def _evaluate(self, value: Scalar) -> Tensor:
        """Compute a scalar over attributes and sizes with nodes, which the compiler folds."""
        form, parts = value.template, value.parts
        if isinstance(value, Number):
            return self._materialize(value.value)
        if isinstance(value, Attribute):
            name = "value" if value.kind == "tensor" else f"value_{value.kind}"
            return self.apply("Constant", **{name: value})
        if isinstance(value, Symbol) and value.hint in self.axes:
            return self._evaluate(self.axes[value.hint])
        if form == "({})":
            return self._materialize(parts[0])
        if form == "size({}, {})":
            return self.apply("Gather", self.apply("Shape", parts[0]), parts[1])
        if form == "rank({})":
            return self.apply("Size", self.apply("Shape", parts[0]))
        if form == "{}[{}]":
            return self.apply("Gather", *map(self._materialize, parts))
        return self._calculate(value)

    def _calculate(self, value: Scalar) -> Tensor:
        form, real = value.template, _is_real(value)
        is_power = form == "{}({})" and isinstance(value.parts[0], str) and value.parts[0] == "pow"
        is_whole = form in ("{} // {}", "{} % {}") and not real
        if not (form in (*_ARITHMETIC, "{} / {}") or is_power or is_whole):
            raise UsageError(
                f"a composite can't compute '{value!r}'\n"
                "  it has + - * / // % ** on attributes, and on sizes that an earlier expect names"
            )
        parts = value.parts[1].parts if is_power else value.parts  # type: ignore[union-attr]
        operands = [self._number(part, real) for part in parts]
        if not is_whole:
            return self.apply("Pow" if is_power else _ARITHMETIC.get(form, "Div"), *operands)
        remainder = self.apply("Mod", *operands)
        return remainder if "%" in form else (operands[0] - remainder) / operands[1]


def _is_typed(value: Any) -> bool:
    return isinstance(value, Tensor | np.ndarray | np.generic)


def _is_real(value: Any) -> bool:
    if isinstance(value, Attribute):
        return value.kind.startswith("float")
    if isinstance(value, Number):
        return isinstance(value.value, float)
    if isinstance(value, Phrase):
        return value.template == "{} / {}" or _is_real(value.parts)
    return (
        any(map(_is_real, value)) if isinstance(value, list | tuple) else isinstance(value, float)
    )


def _find_schema(callee: Callee, opset: int) -> "OpSchema | None":
    """An operator that onnx doesn't know is for the daemon to judge."""
    import onnx.defs

    if callee.kinds is not None:
        return None
    try:
        return onnx.defs.get_schema(callee.name, opset, callee.domain)
    except onnx.defs.SchemaError:
        return None


def _kinds_in(schema: Any) -> dict[str, str]:
    return {name: attribute.type.name.lower() for name, attribute in schema.attributes.items()}


def _setting(callee: Callee, name: str, value: Any, kinds: Mapping[str, str] | None) -> Phrase:
    if kinds is not None and name not in kinds:
        raise TypeError(f"{callee} has no attribute '{name}'; it has {', '.join(kinds) or 'none'}")
    if isinstance(value, Attribute):
        if kinds and kinds[name] != value.kind:
            raise TypeError(
                f"'{name}' of {callee} is {kinds[name]}, but '{value!r}' is {value.kind}"
            )
        return Phrase("{}: {} = @{}", name, value.kind, value)
    if isinstance(value, Phrase):
        raise TypeError(f"'{name}' of {callee} must be a constant or an attribute, not '{value!r}'")
    kind = kinds[name] if kinds else kind_of(value)
    try:
        return Phrase("{}: {} = {}", name, kind, spell(value, kind))
    except TypeError as error:
        raise TypeError(f"'{name}' of {callee}: {error}") from None
