"""What the generators of graphs share: their seed, and growth by steps that may not fit."""

import random
from abc import ABC, abstractmethod
from typing import Generic, TypeVar

import numpy as np
import onnx

_Input = TypeVar("_Input")
_Value = TypeVar("_Value")


class GrowingGraph(ABC, Generic[_Input, _Value]):
    """One graph. Its names carry its seed, so that many can share a model."""

    def __init__(self, seed: int) -> None:
        self.seed = seed
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []
        self.inputs: list[_Input] = []
        self.values: list[_Value] = []

    @abstractmethod
    def _step(self, x: _Value) -> _Value | None:
        """Add nodes that read `x`, and return their result if it is worth keeping."""

    def _grow(self, attempts: int, branching: float) -> None:
        """Add a step after the last value or, with the chance `branching`, after any."""
        for _ in range(attempts):
            before = len(self.nodes), len(self.weights), len(self.inputs)
            branches = self.random.random() < branching
            y = self._step(self.random.choice(self.values) if branches else self.values[-1])
            if y is not None:
                self.values.append(y)
                return
            del self.nodes[before[0] :], self.weights[before[1] :], self.inputs[before[2] :]
