"""Marvell's MLIP: a description, a converter to the vendor's files, and a simulator of those.

>>> artifact = kiln.compile("resnet18.onnx", backend=marvell.DESCRIPTION)
>>> marvell.convert(artifact, "handoff")
>>> model = artifact.load(driver=marvell.Simulator("handoff"))

The files follow Apache TVM 0.18's. The vendor's compiler and hardware are untested.
"""

from pathlib import Path

from kiln.marvell._convert import convert
from kiln.marvell._simulate import Simulator

DESCRIPTION = Path(__file__).with_name("marvell.backend")

__all__ = ["DESCRIPTION", "Simulator", "convert"]
