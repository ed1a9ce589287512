"""The parts of a running server, put together."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from oarlock.backends import select_backend
from oarlock.backends.cpu.threads import available_cores, set_thread_count
from oarlock.loading import choose_engine
from oarlock.runtime.pool import POOL
from oarlock_service.memory import Budget, available_memory, tune_allocator
from oarlock_service.metrics import StateCollector
from oarlock_service.repository.model import open_model
from oarlock_service.repository.sources import Catalog
from oarlock_service.repository.store import Repository
from oarlock_service.scheduling.scheduler import Scheduler
from oarlock_service.settings import Settings

_MIN_GPU_WORKERS = 4  # they mostly wait, and one's copies overlap another's kernels


class Service:
    """One for the process, like the engine's pool of scopes and of kernel threads."""

    def __init__(self, settings: Settings) -> None:
        tune_allocator()
        # The event loop needs the GIL many times for one reply, and waits this long for it each time a parser has it.
        sys.setswitchinterval(0.0005)

        self.settings = settings
        self.api_key = settings.read_api_key()
        self.budget = Budget(settings.memory_limit or available_memory() * 2 // 3)

        cores = available_cores()
        self.threads = settings.threads or cores
        set_thread_count(self.threads)
        self.backend = select_backend(
            settings.device, settings.precision, settings.engine and choose_engine(settings.engine)
        )
        on_gpu = self.backend.name.startswith("cuda")
        self.workers = settings.workers or (max(cores, _MIN_GPU_WORKERS) if on_gpu else cores)
        POOL.set_limits(host=self.budget.limit, device=settings.gpu_memory_limit, scopes=self.workers)

        catalog = Catalog(settings.paths or [], settings.model_name)
        opener = partial(open_model, backend=self.backend, engine=settings.engine, precision=settings.precision)
        self.repository = Repository(catalog, opener, settings.keep_versions)
        self.scheduler = Scheduler(self.workers, settings.max_queue, settings.max_loop_steps)
        self.codecs = ThreadPoolExecutor(cores, "codec")
        """For work that lets go of the GIL: compression."""
        self.parser = ThreadPoolExecutor(1, "json")
        """For work that holds the GIL, where more threads would only take it from the event loop more often."""
        self.draining = False
        StateCollector(self.repository, self.scheduler.queue.depth, self.budget, self.backend)

    @property
    def live(self) -> bool:
        return self.backend.fault is None

    @property
    def ready(self) -> bool:
        return self.live and self.repository.ready and not self.draining
