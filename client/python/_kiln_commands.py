"""The commands `kiln` and `kilnd` of a wheel. Outside the package, they start without NumPy."""

import os
import signal
import sys


def _become(name: str) -> None:
    program = os.path.join(os.path.dirname(__file__), "kiln/native", name)
    # Python ignores these signals, and the program would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    os.execv(program, [program, *sys.argv[1:]])


def kiln() -> None:
    _become("kiln")


def kilnd() -> None:
    _become("kilnd")
