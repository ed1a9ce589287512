"""What ends a run early: its deadline, a cancellation from another thread, or too many steps of its loops."""

import ctypes
import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from oarlock.errors import DeadlineError, InputError, OarlockError, RunCancelledError
from oarlock.program.graph import Origin

STOPPED = -1
"""The launch loop's status when it has been cancelled or is out of time. See launch.h."""


class Cancellation:
    """Stops every run that was given it, before the run's next launch. Any thread may cancel."""

    def __init__(self) -> None:
        self.flag = ctypes.c_int64()
        self._listeners: list[Callable[[], None]] = []

    @property
    def is_cancelled(self) -> bool:
        return bool(self.flag.value)

    def cancel(self) -> None:
        self.flag.value = 1
        for listener in self._listeners.copy():
            listener()

    @contextmanager
    def calling(self, listener: Callable[[], None]) -> Iterator[None]:
        self._listeners.append(listener)
        try:
            yield
        finally:
            self._listeners.remove(listener)


class Control(ctypes.Structure):
    """One run's deadline, cancellation and loop steps, for both Python and the launch loop. See launch.h."""

    seconds_left: float
    condition: int | None
    steps_left: int
    failed_record: int

    _fields_ = (
        ("cancelled", ctypes.c_void_p),
        ("seconds_left", ctypes.c_double),
        ("condition", ctypes.c_void_p),
        ("steps_left", ctypes.c_int64),
        ("failed_record", ctypes.c_int64),
    )

    def __init__(self, deadline: float | None = None, cancellation: Cancellation | None = None, steps: int = 0) -> None:
        self.cancellation = cancellation or Cancellation()
        self._max_steps = steps
        self._deadline = math.inf if deadline is None else deadline
        super().__init__(ctypes.addressof(self.cancellation.flag), math.inf, None, min(steps, 2**62))

    def check(self, activity: str = "the model ran") -> None:
        """Raise if the run must stop. Call it before each launch list, since it also updates `seconds_left`."""
        self.seconds_left = left = self._deadline - time.monotonic()
        if left <= 0 or self.cancellation.flag.value:
            raise self.reason(activity)

    def count_step(self, loop: Origin) -> None:
        if self.steps_left <= 0:
            raise InputError(f"{loop}: the model's loops passed the limit of {self._max_steps} steps")
        self.steps_left -= 1
        self.check()

    @contextmanager
    def repeating_while(self, condition: int) -> Iterator[None]:
        """Meanwhile a launch list repeats until the byte at this address is false, or no steps are left."""
        self.condition = condition
        try:
            yield
        finally:
            self.condition = None

    def reason(self, activity: str = "the model ran") -> OarlockError:
        """Why a run has stopped."""
        if self.cancellation.is_cancelled:
            return RunCancelledError(f"the request was cancelled while {activity}")
        return DeadlineError(f"the deadline passed while {activity}")
