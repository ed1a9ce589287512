"""Run PaddlePaddle models at any input shape, without the Paddle runtime. Only the names below are public."""

from oarlock.errors import BusyError, DeviceError, InputError, ModelError, OarlockError, TooLargeError
from oarlock.model import Model, load

__all__ = ["BusyError", "DeviceError", "InputError", "Model", "ModelError", "OarlockError", "TooLargeError", "load"]
