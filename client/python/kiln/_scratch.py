"""Temporary folders."""

import os
import shutil
import tempfile
import weakref
from pathlib import Path


class Scratch:
    """A folder that lasts as long as this object. A forked child leaves it to the parent."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="kiln-"))
        weakref.finalize(self, _remove, self.path, os.getpid())


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
