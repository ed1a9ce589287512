"""Everything Oarlock raises on purpose.

OarlockError
    ModelError        the model's files cannot be served
    InputError        the request's tensors cannot work with this model
        TooLargeError     they would not fit in the memory budget even on an idle server
    BusyError         memory is short right now; the same request may work later
    DeadlineError     the run passed its deadline
    RunCancelledError the run was cancelled
    DeviceError       the device is missing or has failed
"""


class OarlockError(Exception):
    """The base of Oarlock's errors. The message is written for the user and stands alone."""


class ModelError(OarlockError):
    """The model's files are missing, damaged or unsupported."""


class InputError(OarlockError, ValueError):
    """The inputs' names, types, shapes or values cannot work with this model."""


class TooLargeError(InputError):
    """The inputs need more memory than the whole budget."""


class OverHostLimitError(TooLargeError):
    """The pool's limit on host memory is what they exceed."""


class OverDeviceLimitError(TooLargeError):
    """The pool's limit on device memory is what they exceed."""


class BusyError(OarlockError):
    """Other runs hold the memory that this one needs."""


class DeadlineError(OarlockError):
    """The run passed its deadline."""


class RunCancelledError(OarlockError):
    """The run's cancellation was used: nobody waits for its answer any more."""


class DeviceError(OarlockError):
    """The device is missing or has failed."""
