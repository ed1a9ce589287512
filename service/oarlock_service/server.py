"""The life of the server's process: listen, load, serve, drain."""

import asyncio
import faulthandler
import gc
import signal
import socket
import time
from collections.abc import Awaitable, Callable
from importlib.util import find_spec
from types import FrameType

import uvicorn

from oarlock import OarlockError
from oarlock_service.banner import banner
from oarlock_service.http.app import create_app
from oarlock_service.http.connection import MAX_HEADER_BYTES, Connection, Crowd
from oarlock_service.http.listener import Listener
from oarlock_service.logs import configure_logs, fields, log, write_line
from oarlock_service.service import Service
from oarlock_service.settings import Settings

KEEP_ALIVE_SECONDS = 75  # longer than a load balancer's usual 60, so that the balancer is the one to close
_LINGER_SECONDS = 1


def run_server(settings: Settings) -> None:
    """Returns once a signal has stopped the server. Raises OarlockError if it cannot start."""
    configure_logs(settings.log_format, settings.log_level)
    faulthandler.enable()  # a crash in native code then says where it happened
    service = Service(settings)
    server = _Server(service, _configure(service))
    gc.freeze()  # what has been imported lives for ever, and each full collection would hold the GIL to walk it
    server.run(sockets=[])  # it has a listener of its own
    if server.failure:
        raise server.failure


def _configure(service: Service) -> uvicorn.Config:
    settings = service.settings
    if settings.tls_key and not settings.tls_cert:
        raise OarlockError("--tls-key needs --tls-cert")
    config = uvicorn.Config(
        create_app(service),
        loop="uvloop",
        http="h11",
        h11_max_incomplete_event_size=MAX_HEADER_BYTES,
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=KEEP_ALIVE_SECONDS,
        ssl_certfile=settings.tls_cert,
        ssl_keyfile=settings.tls_key,
    )
    try:
        config.load()
    except OSError as error:
        raise OarlockError(f"--tls-cert and --tls-key must be a PEM certificate and its key: {error}") from None
    return config


async def _start_grpc(service: Service) -> Callable[[], Awaitable[None]]:
    """Gives the function that drains it."""
    if not find_spec("grpc"):
        raise OarlockError("--grpc-port needs grpcio: install Oarlock with its extra, oarlock[grpc]")
    from oarlock_service.grpc.listener import GrpcListener

    await (listener := GrpcListener(service, KEEP_ALIVE_SECONDS)).start()
    log.info("listening for gRPC", extra=fields(address=listener.address))
    return listener.close


class _Server(uvicorn.Server):
    def __init__(self, service: Service, config: uvicorn.Config) -> None:
        super().__init__(config)
        self._service = service
        settings = service.settings
        self._listener = Listener(settings.host, settings.port, config.ssl, settings.max_connections)
        self._close_grpc: Callable[[], Awaitable[None]] | None = None
        self.failure: Exception | None = None

    async def main_loop(self) -> None:
        crowd = Crowd(self._service.settings.max_connections, self._service.settings.body_timeout)
        if self._service.settings.grpc_port is not None:
            try:
                self._close_grpc = await _start_grpc(self._service)
            except OarlockError as error:
                self.failure = error
                return
        self._listener.start(lambda: Connection(self.config, self.server_state, crowd))
        models = asyncio.create_task(self._keep_models())
        await super().main_loop()
        models.cancel()

    async def _keep_models(self) -> None:
        """Probes are answered meanwhile."""
        service, backend, url = self._service, self._service.backend, self._listener.url
        log.info("listening", extra=fields(url=url, device=backend.description, note=backend.note or ""))
        try:
            await service.repository.start()
            log.info("start-up finished", extra=fields(ready=service.ready, models=len(service.repository.servables())))
            if service.settings.log_format == "text":
                write_line(banner(service, url))
            await service.repository.maintain(service.settings.watch)
        except Exception as error:
            self.failure, self.should_exit = error, True

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again after the drain: a clean stop exits with 0."""
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = self._service.draining = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Go on answering, as not ready and with `Connection: close`, while clients move away."""
        accepted, until = set(self.server_state.tasks), time.monotonic() + _LINGER_SECONDS
        if not self.failure:
            log.info("stopping", extra=fields(requests_in_flight=len(accepted)))
        while not self.force_exit and (
            accepted & self.server_state.tasks
            or ((self.server_state.connections or self._close_grpc) and time.monotonic() < until)
        ):
            await asyncio.sleep(0.02)
        closing = asyncio.ensure_future(self._close_grpc()) if self._close_grpc else None
        while closing and not closing.done() and not self.force_exit:  # HTTP's probes are answered meanwhile.
            await asyncio.sleep(0.02)
        await self._listener.close(_LINGER_SECONDS)
        await super().shutdown(sockets)
