from contextlib import contextmanager

from oarlock.backends import select_backend
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.program.graph import Program
from oarlock.runtime.pool import POOL

MIB = 1 << 20


def executor_of(builder, *results, device="cpu"):
    backend = select_backend(device) if isinstance(device, str) else device
    return Executor(optimize(Program(builder.finish(results), tuple("abcdef"[: len(results)])), backend), backend)


def run(executor, **inputs):
    return list(executor.execute(executor.prepare(inputs)).outputs.values())


@contextmanager
def room_for(nbytes):
    """Limit the pool to this much beside what is reserved now, and check that all of it comes back."""
    POOL.trim()
    before = POOL.stats().reserved_host_bytes
    POOL.set_limits(host=before + nbytes)
    try:
        yield
    finally:
        POOL.set_limits()
    assert POOL.stats().reserved_host_bytes <= before and not POOL.stats().leased
