"""Every interface beside its fastest peer, on one core unless a section says otherwise."""

import os

# Before any library starts a thread pool.
os.environ["XLA_FLAGS"] = "--xla_cpu_multi_thread_eigen=false intra_op_parallelism_threads=1"
os.environ["JAX_PLATFORMS"] = "cpu"

CORES = sorted(os.sched_getaffinity(0))
os.sched_setaffinity(0, CORES[-1:])
