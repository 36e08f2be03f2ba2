"""The benchmark. These settings must be made before the packages that read them are imported."""

import os

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ["TVM_NUM_THREADS"] = "1"
# NumPy would give kiln's workspace huge pages, which the peers' allocators don't ask for.
os.environ["NUMPY_MADVISE_HUGEPAGE"] = "0"
