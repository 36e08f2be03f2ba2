"""Loads an artifact, and runs it on NumPy arrays."""

import math
import operator
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from kiln import _arrays, _native
from kiln._arrays import Array, DType
from kiln._driver import Driver
from kiln._errors import RefusedError, UsageError
from kiln._native import Handle, StrPath, decode
from kiln._session import Session

Inputs = Mapping[str, Any] | Sequence[Any] | Array


@dataclass(frozen=True)
class TensorSpec:
    """An input or output of a model."""

    name: str
    dtype: DType
    shape: tuple[int | str | None, ...]
    """For each axis its size, the name of a free dimension, or None if the run decides it."""
    max_shape: tuple[int, ...]
    scale: float | None = None
    """If it is quantized with one such pair, `q` stands for `scale * (q - zero_point)`."""
    zero_point: int = 0

    def __str__(self) -> str:
        axes = ", ".join("?" if size is None else str(size) for size in self.shape)
        return f"{self.name}: {self.dtype}[{axes}]"


class Model:
    """A loaded artifact. Any number of threads may call it at once; a run releases the GIL."""

    name: str
    key: str
    target: str
    inputs: tuple[TensorSpec, ...]
    outputs: tuple[TensorSpec, ...]
    dims: dict[str, tuple[int, int]]
    """The least and the greatest size of each free dimension."""

    def __init__(
        self, path: StrPath, *, threads: int = 1, driver: Driver | StrPath | None = None
    ) -> None:
        if threads < 1:
            raise UsageError(f"threads must be at least 1, not {threads}")
        self.threads = operator.index(threads)
        self._path = os.path.abspath(path)
        # A temporary artifact's file lasts as long as `path` does.
        self._artifact = Handle(
            _native.artifact_open(_native.encode(path)), _native.artifact_close, path
        )
        self._describe(_native.artifact_descriptor(self._artifact).contents)
        self._driver = os.path.abspath(driver) if isinstance(driver, str | os.PathLike) else driver
        self._idle: list[Session] = []
        self._idle.append(self._take_session())  # to refuse an unfit driver now

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Run on inputs in order or by name. Return the output, or a tuple if there are several."""
        outputs = self._run(self._arrange(inputs, named), {})
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def run(self, inputs: Inputs, out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Run on a mapping, a list or one array, and return the outputs by name.

        Those in `out` are written into its arrays.
        """
        names = [spec.name for spec in self.outputs]
        if unknown := (out or {}).keys() - set(names):
            raise RefusedError(f"the model has no output '{min(unknown)}'\n  it is {self}")
        return dict(zip(names, self._run(self._gather(inputs), out or {}), strict=True))

    def __str__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        bounds = "".join(f", {name}={low}..{high}" for name, (low, high) in self.dims.items())
        return f"{self.name}({inputs}) -> ({outputs}){bounds}"

    def __repr__(self) -> str:
        return f"<kiln.Model {self}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _reload, (self._path, self.key, self.threads, self._driver)

    def _describe(self, descriptor: _native.Descriptor) -> None:
        self.name, self.key = decode(descriptor.name), decode(descriptor.key)
        self.target = decode(descriptor.target)
        dimensions = descriptor.dimensions[: descriptor.dimension_count]
        inputs = descriptor.inputs[: descriptor.input_count]
        outputs = descriptor.outputs[: descriptor.output_count]
        self.dims = {decode(d.name): (d.min, d.max) for d in dimensions}
        self.inputs = tuple(_spec(tensor, dimensions) for tensor in inputs)
        self.outputs = tuple(_spec(tensor, dimensions) for tensor in outputs)
        # For each output: its free axes, each with an input's axis that has the same size.
        sources = {index: (i, axis) for i, t in enumerate(inputs) for axis, index in _free_axes(t)}
        self._follows = [
            [(axis, *sources[index]) for axis, index in _free_axes(tensor) if index in sources]
            for tensor in outputs
        ]

    def _gather(self, inputs: Inputs) -> list[Array]:
        if isinstance(inputs, Mapping):
            return self._arrange((), inputs)
        return self._arrange(inputs if isinstance(inputs, list | tuple) else [inputs], {})

    def _arrange(self, ordered: Sequence[Any], named: Mapping[str, Any]) -> list[Array]:
        if named or len(ordered) != len(self.inputs):
            rest = [spec.name for spec in self.inputs[len(ordered) :]]
            if fault := self._find_fault(len(ordered), rest, named):
                raise RefusedError(f"{fault}\n  the model is {self}")
            ordered = [*ordered, *(named[name] for name in rest)]
        return list(map(_accept, self.inputs, ordered))

    def _find_fault(self, count: int, rest: list[str], named: Mapping[str, Any]) -> str | None:
        if count > len(self.inputs):
            return f"{count} inputs are too many"
        if extra := named.keys() - set(rest):
            name = min(extra)
            is_known = any(spec.name == name for spec in self.inputs)
            return f"input '{name}' is given twice" if is_known else f"there is no input '{name}'"
        return next((f"input '{name}' is missing" for name in rest if name not in named), None)

    def _room(self, index: int, inputs: list[Array]) -> tuple[int, ...]:
        """Return the shape to allocate. The loader refuses faulty inputs before it writes."""
        spec = self.outputs[index]
        if not self._follows[index] or None in spec.shape:
            return spec.max_shape
        shape = list(spec.max_shape)
        for axis, source, source_axis in self._follows[index]:
            if source_axis < inputs[source].ndim:
                shape[axis] = min(shape[axis], inputs[source].shape[source_axis])
        return tuple(shape)

    def _run(self, inputs: list[Array], out: Mapping[str, Array]) -> list[Array]:
        outputs: list[Array] = []
        for index, spec in enumerate(self.outputs):
            room = self._room(index, inputs)
            if spec.name in out:
                _check_output(spec, out[spec.name], room, inputs + outputs)
            outputs.append(out[spec.name] if spec.name in out else np.empty(room, spec.dtype))
        session = self._take_session()
        try:
            session.run(inputs, outputs)
            for index, spec in enumerate(self.outputs):
                if None in spec.shape:
                    shape = session.output_shape(index)
                    outputs[index] = _trim(outputs[index], shape, spec.name not in out)
                if _arrays.is_sign_extended(spec.dtype):
                    outputs[index][...] = _arrays.loaded(outputs[index])
        finally:
            self._idle.append(session)
        return outputs

    def _take_session(self) -> Session:
        try:
            while (session := self._idle.pop()).handle.process != os.getpid():
                pass  # it is from before a fork, and has lost its threads
        except IndexError:
            session = Session(
                self._artifact, self.threads, [s.dtype for s in self.inputs], len(self.outputs)
            )
            if self._driver is not None:
                session.attach(self._driver)
        return session


def load(path: StrPath, *, threads: int = 1, driver: Driver | StrPath | None = None) -> Model:
    """Load a shared object that kiln compiled. One run uses at most `threads` threads.

    `driver` computes the regions of a back end's description: an object, or a shared object's path.
    An artifact is native code: load only those that you would link.
    """
    return Model(path, threads=threads, driver=driver)


def _reload(path: str, key: str, threads: int, driver: Driver | str | None) -> Model:
    model = Model(path, threads=threads, driver=driver)
    if model.key != key:
        raise RefusedError(f"'{path}' has been replaced since the model was loaded from it")
    return model


def _free_axes(tensor: _native.Tensor) -> list[tuple[int, int]]:
    return [(axis, index) for axis, index in enumerate(tensor.axes[: tensor.rank]) if index >= 0]


def _spec(tensor: _native.Tensor, dimensions: Sequence[_native.Dimension]) -> TensorSpec:
    max_shape = tuple(tensor.max_shape[: tensor.rank])
    axes = tensor.axes[: tensor.rank]
    names = {index: decode(dimension.name) for index, dimension in enumerate(dimensions)}
    shape = tuple(
        size if index == _native.AXIS_FIXED else names.get(index)
        for index, size in zip(axes, max_shape, strict=True)
    )
    name, dtype = decode(tensor.name), _arrays.dtype_of(tensor.type)
    return TensorSpec(name, dtype, shape, max_shape, tensor.scale or None, tensor.zero_point)


def _accept(spec: TensorSpec, value: Any) -> Array:
    """Python's numbers take the input's type. An array of another type is refused."""
    array = np.asarray(value)
    if array.dtype != spec.dtype:
        is_plain = type(value) in (bool, int, float, list, tuple) and array.dtype.kind in "biuf"
        if is_plain and (array.dtype.kind != "f" or not array.size or "float" in spec.dtype.name):
            array = _convert(spec, array)
        elif array.dtype.newbyteorder("=") != spec.dtype:
            raise RefusedError(
                f"input '{spec.name}' is {array.dtype}, but the model takes {spec.dtype}\n"
                f'  convert it with astype("{spec.dtype}")'
            )
    return _arrays.stored(array)


def _convert(spec: TensorSpec, numbers: Array) -> Array:
    """A float is rounded, but an integer must not wrap around."""
    array = numbers.astype(spec.dtype)
    if "float" not in spec.dtype.name and (unfit := numbers[array.astype(object) != numbers]).size:
        raise RefusedError(f"input '{spec.name}' is {spec.dtype}, which can't hold {unfit[0]}")
    return array


def _check_output(
    spec: TensorSpec, array: Array, room: tuple[int, ...], others: list[Array]
) -> None:
    if not isinstance(array, np.ndarray) or (array.dtype, array.shape) != (spec.dtype, room):
        raise RefusedError(f"output '{spec.name}' needs an array of {spec.dtype} shaped {room}")
    if not array.flags.carray:
        raise RefusedError(f"output '{spec.name}' needs a writable, aligned array in C order")
    if any(np.may_share_memory(array, other) for other in others):
        raise RefusedError(f"output '{spec.name}' overlaps an input or another output")


def _trim(array: Array, shape: tuple[int, ...], is_ours: bool) -> Array:
    """Cut an array that had room for the bound down to the elements that the run wrote."""
    if not is_ours:
        return array.reshape(-1)[: math.prod(shape)].reshape(shape)
    array.resize(shape, refcheck=False)
    return array
