"""What the service refuses besides the engine's errors, and each error's status in metrics and over HTTP."""

import errno
import reprlib

from oarlock import BusyError, DeviceError, InputError, ModelError, OarlockError, TooLargeError
from oarlock.model import DeadlineError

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


_STATUSES: dict[type, int] = {
    InputError: 400,
    ModelError: 400,
    UnauthorizedError: 401,
    ForbiddenError: 403,
    NotFoundError: 404,
    SlowClientError: 408,
    TooLargeError: 413,
    EncodingError: 415,
    QueueFullError: 429,
    DisconnectedError: 499,  # nginx's code for it; only logs and metrics see it
    UnsupportedError: 501,
    UnavailableError: 503,
    BusyError: 503,
    DeadlineError: 503,
    DeviceError: 503,
    MemoryError: 503,
}


def status_of(error: Exception) -> int:
    if isinstance(error, OSError) and error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM, errno.EAGAIN):
        return 503
    return next((_STATUSES[kind] for kind in type(error).__mro__ if kind in _STATUSES), 500)


def forget_frames(error: BaseException) -> None:
    """Its frames hold a request's tensors, in a cycle through the future that carried it."""
    error.__traceback__ = error.__context__ = error.__cause__ = None
