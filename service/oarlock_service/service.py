"""The parts of a running server, put together."""

import hashlib
import hmac
import sys
from collections.abc import Mapping
from functools import partial

from prometheus_client import REGISTRY

from oarlock import InputError
from oarlock.model import POOL, available_cores, choose_engine, select_backend, set_thread_count
from oarlock_service.core import metrics
from oarlock_service.core.budget import Budget
from oarlock_service.core.cpu_metrics import CpuCollector
from oarlock_service.core.process import allow_all_descriptors, available_memory, tune_allocator
from oarlock_service.core.repository import Repository
from oarlock_service.core.request import Core
from oarlock_service.core.sources import Catalog
from oarlock_service.core.tracing import start_tracing
from oarlock_service.errors import ForbiddenError, UnauthorizedError, UnavailableError, quote
from oarlock_service.opening import hub_members, open_servable
from oarlock_service.pictures.libraries import configure_picture_libraries
from oarlock_service.settings import Settings

_MIN_GPU_WORKERS = 4  # they mostly wait, and one's copies overlap another's kernels


class Service:
    """One for the process, like the engine's pool of scopes and of kernel threads."""

    def __init__(self, settings: Settings) -> None:
        tune_allocator(reuse_messages=settings.grpc_port is not None)
        allow_all_descriptors()
        configure_picture_libraries()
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

        catalog = Catalog(settings.paths or [], settings.model_name, hub_members)
        self.repository = Repository(catalog, partial(open_servable, settings=settings), settings.keep_versions)
        self.core = Core(self.repository, settings, budget, workers)
        self.core.report_spans = start_tracing()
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

    def authorize(self, headers: Mapping[str, str]) -> None:
        if self.api_key:
            scheme, _, token = headers.get("authorization", "").partition(" ")
            offers = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
            if not any(hmac.compare_digest(_digest(offer), _digest(self.api_key)) for offer in offers):
                raise UnauthorizedError("the API key is missing or wrong; send the header Authorization: Bearer KEY")

    async def load(self, name: str, parameters: Mapping[str, object]) -> None:
        self._require_model_control()
        for key in parameters:
            raise InputError(f"parameter {quote(key)}: Oarlock loads a model only from its folder, as it is there")
        await self.repository.load(name)

    async def unload(self, name: str, parameters: Mapping[str, object]) -> None:
        self._require_model_control()
        if parameters.get("unload_dependents") is True:
            raise InputError("parameter 'unload_dependents': Oarlock does not support it; unload each model by name")
        await self.repository.unload(name)

    def _require_model_control(self) -> None:
        if not self.settings.model_control:
            raise ForbiddenError("loading and unloading are off; start the server with --model-control")


def _digest(text: str) -> bytes:
    """Digests are compared, so that the time taken does not tell the key's length either."""
    return hashlib.sha256(text.encode()).digest()
