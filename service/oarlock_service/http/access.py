"""The routes that need no API key."""

import re

# Probes, and pages that are the same on every server.
_OPEN = re.compile(
    r"/|/health|/v2/health/(live|ready)|/v2/models/[^/]+(/versions/[^/]+)?/ready|/v1/models/[^/]+"
    r"|/docs|/docs/static/[^/]+|/openapi\.json"
)


def needs_key(method: str, path: str) -> bool:
    return not (method == "GET" and _OPEN.fullmatch(path))
