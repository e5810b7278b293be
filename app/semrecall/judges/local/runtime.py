"""How the local models use the processor."""

import os

from semrecall.judges.local_catalog import PRECISION

_CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

THREADS = min(_CORES, 8)
"""Batches that one model runs at once."""

# One thread a batch: OpenMP threads wait by spinning, which starves a judge on the same cores.
ENGINE_OPTIONS = {"compute_type": PRECISION, "inter_threads": THREADS, "intra_threads": 1}
