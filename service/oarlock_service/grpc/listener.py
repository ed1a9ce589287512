"""grpcio's server, on the event loop that serves HTTP."""

from functools import partial
from typing import Any

import grpc

from oarlock import OarlockError
from oarlock_service.grpc.calls import GrpcCall
from oarlock_service.grpc.inference import infer, infer_stream
from oarlock_service.grpc.intake import Intake
from oarlock_service.grpc.methods import METHODS, PROBES, Method
from oarlock_service.protocols.grpc_schema import INFERENCE_SERVICE
from oarlock_service.service import Service

_METHODS = METHODS | {f"/{INFERENCE_SERVICE}/ModelInfer": infer, f"/{INFERENCE_SERVICE}/ModelStreamInfer": infer_stream}
_NO_LIMIT_SECONDS = 365 * 24 * 3600


class GrpcListener:
    def __init__(self, service: Service, keep_alive_seconds: float) -> None:
        settings, self._service, self._intake = service.settings, service, Intake(service.core)
        options = {
            "grpc.max_receive_message_length": self._intake.largest,
            "grpc.http2.bdp_probe": 0,  # It would widen every call's window, so that unread messages took memory.
            "grpc.http2.max_frame_size": 1 << 20,
            "grpc.max_allowed_incoming_connections": settings.max_connections,
            "grpc.max_connection_idle_ms": int(keep_alive_seconds * 1000),
            "grpc.so_reuseport": 0,  # A second server on the port must fail, not take half the calls.
        }
        self._server = grpc.aio.server(options=list(options.items()), maximum_concurrent_rpcs=settings.max_connections)
        for path, method in _METHODS.items():
            _, name, short_name = path.split("/")
            # Every call is handled as a stream, so that we choose when its message is read, and see its reply go.
            handler: Any = grpc.stream_stream_rpc_method_handler(partial(self._handle, short_name, method))
            self._server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(name, {short_name: handler})])
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        try:
            if settings.tls_cert:
                pair = (settings.tls_key or settings.tls_cert).read_bytes(), settings.tls_cert.read_bytes()
                port = self._server.add_secure_port(f"{host}:{settings.grpc_port}", grpc.ssl_server_credentials([pair]))
            else:
                port = self._server.add_insecure_port(f"{host}:{settings.grpc_port}")
        except RuntimeError:
            raise OarlockError(f"cannot listen on {host}:{settings.grpc_port}; choose another --grpc-port") from None
        self.address = f"{host}:{port}"

    async def start(self) -> None:
        await self._server.start()

    async def close(self) -> None:
        """Takes no more calls, and returns once those in progress have been answered."""
        self._intake.closed.set_result(None)
        await self._server.stop(_NO_LIMIT_SECONDS)

    async def _handle(self, name: str, method: Method, _: object, context: Any) -> None:
        async def guarded(call: GrpcCall) -> None:
            if name not in PROBES:
                self._service.authorize(call.headers)
            if (seconds := context.time_remaining()) is not None:
                call.request.set_timeout(seconds)
            await method(call)

        call = GrpcCall(self._service, self._intake, name, context)
        with call.request:
            failure = await call.attempt(guarded)
        context.set_trailing_metadata([("x-request-id", call.request.id)])
        if failure:
            context.set_code(failure[0])
            context.set_details(failure[1])
