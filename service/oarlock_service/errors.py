"""What the service refuses, besides the engine's errors. `web/refusals.py` gives each its HTTP status."""

import reprlib

from oarlock.errors import BusyError, OarlockError

_BRIEF = reprlib.Repr()
_BRIEF.maxstring, _BRIEF.maxlist, _BRIEF.maxlevel = 100, 10, 2


def quote(value: object) -> str:
    """A caller's value, short and on one line, for a message."""
    return _BRIEF.repr(value)


class NotFoundError(OarlockError):
    """No model, version or route has this name."""


class UnavailableError(OarlockError):
    """The model exists, but is not loaded."""


class QueueFullError(BusyError):
    """As many requests wait for this model as may."""


class UnauthorizedError(OarlockError):
    """The API key is missing or wrong."""


class ForbiddenError(OarlockError):
    """The server was started without this feature."""


class UnsupportedError(OarlockError):
    """A route of the protocol that Oarlock does not have."""


class EncodingError(OarlockError):
    """The body's Content-Encoding is not one that Oarlock reads."""


class SlowClientError(OarlockError):
    """The body did not arrive in time."""


class DisconnectedError(OarlockError):
    """The client left before its answer."""
