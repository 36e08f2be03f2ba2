"""What the end-to-end tests and the benchmarks share. docs/testing.md gives a tour."""

import os

# The tests start programs while gRPC's channels are open, and those never return to Python.
os.environ.setdefault("GRPC_ENABLE_FORK_SUPPORT", "0")
