"""What the rest of the load tester knows of a connection to the server, whatever its transport."""

from collections.abc import Collection
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol

from numpy.typing import NDArray
from yarl import URL

from oarlock import OarlockError
from oarlock_service.loadtest.errors import LoadTestError
from oarlock_service.loadtest.options import LoadTestOptions
from oarlock_service.loadtest.queries import Query
from oarlock_service.loadtest.shapes import DeclaredInput
from oarlock_service.settings import Settings

LOOKUP_SECONDS = 10  # for metadata and metrics
KEY_HINT = "give the key with --api-key-file or OARLOCK_API_KEY"


class QueryFailure(NamedTuple):
    cause: str  # one of a few, by which failures are counted: "HTTP 503", "timeout", ...
    message: str  # what the server, or the system, said
    kind: Literal["refused", "server error", "no answer"]  # overload is a server error

    def __str__(self) -> str:
        return ": ".join(filter(None, [self.cause, self.message]))


class ServerAnswer(NamedTuple):
    failure: QueryFailure | None = None
    content: Any = None  # as it came, since only the few answers that are verified are worth decoding


class ServerInfo(NamedTuple):
    name: str
    version: str
    binary: bool  # whether tensors go as their bytes, or as JSON


class Client(Protocol):
    url: URL
    metrics_url: URL | None  # where this server's metrics are likely to be

    async def server_info(self) -> ServerInfo:
        """Raises LoadTestError if the server is out of reach."""

    async def model_inputs(self) -> list[DeclaredInput]:
        """Raises LoadTestError if the model's metadata cannot be read."""

    async def send(self, query: Query) -> ServerAnswer:
        """Once, within `--timeout`. Never raises."""

    def outputs(self, answer: ServerAnswer) -> dict[str, NDArray[Any]]:
        """Raises ValueError if the answer is no inference response."""


def parse_url(text: str, schemes: Collection[str]) -> URL:
    with suppress(ValueError):
        url = URL(text.strip() if "://" in text else f"http://{text.strip()}")
        if url.user or url.password:
            raise LoadTestError("a password in the URL would be written to the result; use --api-key-file")
        if url.scheme in schemes and url.host and url.port:
            return url.with_path(url.path.rstrip("/").removesuffix("/v2"))
    raise LoadTestError(f"{text!r} is not a URL such as http://127.0.0.1:8000")


def authorization(options: LoadTestOptions) -> dict[str, str]:
    try:
        key = Settings(api_key_file=options.api_key_file).read_api_key()
    except OarlockError as error:
        raise LoadTestError(str(error)) from None
    return {"authorization": f"Bearer {key}"} if key else {}
