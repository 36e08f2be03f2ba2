#!python
"""Installed as `kiln` and `kilnd`. It becomes the package's program, without importing NumPy."""

import importlib.util
import os
import signal
import sys

package = importlib.util.find_spec("kiln")
if package is None or package.origin is None:
    sys.exit("error: the Python package kiln is missing")
program = os.path.join(os.path.dirname(package.origin), "native", os.path.basename(sys.argv[0]))
# Python ignores these signals, and a program would inherit that.
for number in (signal.SIGPIPE, signal.SIGXFSZ):
    signal.signal(number, signal.SIG_DFL)
os.execv(program, [program, *sys.argv[1:]])
