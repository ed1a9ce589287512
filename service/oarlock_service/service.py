"""The parts of a running server, put together."""

import sys
from functools import partial

from prometheus_client import REGISTRY

from oarlock.model import POOL, available_cores, choose_engine, select_backend, set_thread_count
from oarlock_service.core import metrics
from oarlock_service.core.budget import Budget
from oarlock_service.core.cpu_metrics import CpuCollector
from oarlock_service.core.process import allow_all_descriptors, available_memory, tune_allocator
from oarlock_service.core.repository import Repository
from oarlock_service.core.request import Core
from oarlock_service.core.sources import Catalog
from oarlock_service.errors import UnavailableError
from oarlock_service.opening import open_servable
from oarlock_service.settings import Settings

_MIN_GPU_WORKERS = 4  # they mostly wait, and one's copies overlap another's kernels


class Service:
    """One for the process, like the engine's pool of scopes and of kernel threads."""

    def __init__(self, settings: Settings) -> None:
        tune_allocator()
        allow_all_descriptors()
        # The event loop needs the GIL many times for one reply, and waits this long for it each time a parser has it.
        sys.setswitchinterval(0.0005)

        self.settings = settings
        self.api_key = settings.read_api_key()
        self.draining = False

        cores = available_cores()
        self.threads = settings.threads or cores
        set_thread_count(self.threads)
        self.backend = select_backend(settings.device, settings.precision or "fp32", choose_engine(settings.engine))
        on_gpu = self.backend.name.startswith("cuda")
        workers = settings.workers or (max(cores, _MIN_GPU_WORKERS) if on_gpu else cores)
        budget = Budget(settings.memory_limit or available_memory() * 2 // 3)
        POOL.set_limits(host=budget.limit, device=settings.gpu_memory_limit, scopes=workers)

        catalog = Catalog(settings.paths or [], settings.model_name)
        self.repository = Repository(catalog, partial(open_servable, settings=settings), settings.keep_versions)
        self.core = Core(self.repository, settings, budget, workers)
        metrics.WORKERS.set(workers)
        REGISTRY.register(CpuCollector(cores))
        metrics.StateCollector(self.repository, self.core.queue_depth, budget, self.backend)

    @property
    def live(self) -> bool:
        return self.backend.fault is None

    @property
    def ready(self) -> bool:
        return self.live and self.repository.ready and not self.draining

    def is_ready(self, name: str, version: str | None = None) -> bool:
        """Whether a servable can answer now. Raises NotFoundError."""
        try:
            self.repository.get(name, version).check_members(self.repository.get)
        except UnavailableError:
            return False
        return self.live and not self.draining
