"""The API key."""

import hashlib
import hmac
import re

from oarlock_service.errors import UnauthorizedError

# Probes, and pages that are the same on every server.
_OPEN = re.compile(
    r"/|/health|/v2/health/(live|ready)|/v2/models/[^/]+(/versions/[^/]+)?/ready|/v1/models/[^/]+"
    r"|/docs|/docs/static/[^/]+|/openapi\.json"
)


def authorize(key: str, method: str, path: str, headers: dict[str, str]) -> None:
    if method == "GET" and _OPEN.fullmatch(path):
        return
    scheme, _, token = headers.get("authorization", "").partition(" ")
    offers = (token.strip() if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
    if not any(hmac.compare_digest(_digest(offer), _digest(key)) for offer in offers):
        raise UnauthorizedError("the API key is missing or wrong; send the header Authorization: Bearer KEY")


def _digest(text: str) -> bytes:
    """Digests are compared, so that the time taken does not tell the key's length either."""
    return hashlib.sha256(text.encode()).digest()
