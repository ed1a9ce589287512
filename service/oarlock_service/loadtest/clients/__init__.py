"""The ways to reach a server. Each is one module with a `Client`, chosen here by the URL's scheme."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from importlib.util import find_spec

from yarl import URL

from oarlock_service.loadtest.clients import http
from oarlock_service.loadtest.clients.base import Client, parse_url
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.options import LoadTestOptions


def _connect_grpc(url: URL, options: LoadTestOptions) -> AbstractAsyncContextManager[Client]:
    if not find_spec("grpc"):
        raise LoadTestError("gRPC needs grpcio: install Oarlock with its extra, oarlock[grpc]")
    from oarlock_service.loadtest.clients import grpc

    return grpc.connect(url, options)


_CONNECTORS: dict[str, Callable[..., AbstractAsyncContextManager[Client]]] = {
    "http": http.connect,
    "https": http.connect,
    "grpc": _connect_grpc,
    "grpcs": _connect_grpc,
}


def connect(options: LoadTestOptions) -> AbstractAsyncContextManager[Client]:
    assert options.url
    url = parse_url(options.url, _CONNECTORS)
    return _CONNECTORS[url.scheme](url, options)
