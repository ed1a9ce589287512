"""The ways to reach a server. Each is one module with a `Client`, chosen here by the URL's scheme."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager

from oarlock_service.loadtest.clients import http
from oarlock_service.loadtest.clients.base import Client, parse_url
from oarlock_service.loadtest.options import LoadTestOptions

_CONNECTORS: dict[str, Callable[..., AbstractAsyncContextManager[Client]]] = {
    "http": http.connect,
    "https": http.connect,
}


def connect(options: LoadTestOptions) -> AbstractAsyncContextManager[Client]:
    assert options.url
    url = parse_url(options.url, _CONNECTORS)
    return _CONNECTORS[url.scheme](url, options)
