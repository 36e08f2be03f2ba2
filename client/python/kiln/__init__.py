"""Compiles machine-learning models to native code, and runs them on NumPy arrays.

>>> model = kiln.compile("net.onnx", dims={"batch": (1, 8)}).load()
>>> scores = model(images)
"""

from kiln._compile import Artifact, check, compile, graph_hash
from kiln._errors import (
    CompileWarning,
    Diagnostic,
    Error,
    FailedError,
    Place,
    RefusedError,
    TimedOutError,
    UnavailableError,
    UsageError,
)
from kiln._model import Model, TensorSpec, load
from kiln._native import version
from kiln._request import Options
from kiln._server import Server

__all__ = [
    "Artifact",
    "CompileWarning",
    "Diagnostic",
    "Error",
    "FailedError",
    "Model",
    "Options",
    "Place",
    "RefusedError",
    "Server",
    "TensorSpec",
    "TimedOutError",
    "UnavailableError",
    "UsageError",
    "check",
    "compile",
    "graph_hash",
    "load",
    "version",
]
