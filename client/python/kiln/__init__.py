"""Compiles machine-learning models to native code, and runs them on NumPy arrays.

>>> model = kiln.compile("net.onnx", dims={"batch": (1, 8)}).load()
>>> scores = model(images)
"""

import pkgutil

from kiln import regions
from kiln._analysis import Analysis, analysis, analyze, diff
from kiln._compile import Artifact, check, compile, graph_hash
from kiln._driver import Driver, RegionCall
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
from kiln._graph import Graph, Node, Region, Row, Value
from kiln._library import Key, Library
from kiln._link import link, resolve
from kiln._model import Model, TensorSpec, load
from kiln._native import version
from kiln._profile import profile
from kiln._report import Column, Record, Report, Table
from kiln._request import Options
from kiln._server import Server

# Stubs generated from the .proto files are in `kiln.v1`, which this package would otherwise hide.
__path__ = pkgutil.extend_path(__path__, __name__)

__all__ = [
    "Analysis",
    "Artifact",
    "Column",
    "CompileWarning",
    "Diagnostic",
    "Driver",
    "Error",
    "FailedError",
    "Graph",
    "Key",
    "Library",
    "Model",
    "Node",
    "Options",
    "Place",
    "Record",
    "RefusedError",
    "Region",
    "RegionCall",
    "Report",
    "Row",
    "Server",
    "Table",
    "TensorSpec",
    "TimedOutError",
    "UnavailableError",
    "UsageError",
    "Value",
    "analysis",
    "analyze",
    "check",
    "compile",
    "diff",
    "graph_hash",
    "link",
    "load",
    "profile",
    "regions",
    "resolve",
    "version",
]
