"""A child process that runs `readers`, and the server's end of its link. It can take only what is reserved for it."""

import asyncio
import json
import os
import resource
import signal
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import ClassVar

import psutil

from oarlock import BusyError, InputError, TooLargeError
from oarlock_service.core import metrics
from oarlock_service.core.request import Request
from oarlock_service.pictures.files.readers import limits
from oarlock_service.pictures.files.readers.link import LENGTH, OUT_OF_MEMORY, Message, packed
from oarlock_service.sizes import MIB

STARVED_SECONDS = 20  # A child that gets next to no CPU time for this long is given up.
_RESTING_BYTES = 28 * MIB  # Python, the libraries, the file's index and its fonts
_CODE_BYTES = 10 * MIB  # resident too, but outside the limit on data
_MAX_MESSAGE_BYTES = 4 * MIB
# How C and C++ libraries end when they are denied memory.
_CRASHES = (signal.SIGABRT, signal.SIGBUS, signal.SIGILL, signal.SIGSEGV, signal.SIGTRAP)


class ChildOutOfMemoryError(Exception):
    """Or it has crashed, which looks the same."""


class ChildOutOfTimeError(Exception):
    """It has used up the CPU time of its job."""


class Child:
    _all_spare_bytes: ClassVar[int] = 0  # what the children of costly pages hold beyond their estimates

    def __init__(self, request: Request, data: memoryview, kept_bytes: int) -> None:
        """`kept_bytes` is what the child keeps of the file from one job to the next."""
        self._request, self._data = request, data
        self._loop = asyncio.get_running_loop()
        self._limit = self._resting_limit = _RESTING_BYTES + kept_bytes
        self._for_the_job = ExitStack()
        self._is_idle = True  # False from a job's start until the child has said all that it has to say
        with ExitStack() as stack:
            stack.enter_context(request.hold(self._limit + _CODE_BYTES))
            try:
                self._socket, theirs = socket.socketpair()
                stack.enter_context(self._socket)
                with theirs:
                    self._process = _start(theirs)
            except OSError as error:
                raise BusyError(
                    f"the server cannot start a process to read the file ({error.strerror}); try again"
                ) from error
            metrics.CHILDREN.add(self._process.pid)
            stack.callback(metrics.CHILDREN.discard, self._process.pid)
            self._for_life = stack.pop_all()
        self._socket.setblocking(False)
        self._set_limit(self._limit)

    def _grant(self, nbytes: int) -> None:
        """Lets the child take this much more, until `rest`."""
        self._for_the_job.enter_context(self._request.hold(nbytes))
        self._set_limit(self._limit + nbytes)

    def rest(self) -> bool:
        """Takes back what the job was granted. False if the child is not done with it, and must be stopped."""
        with suppress(psutil.Error):
            if self._is_idle and psutil.Process(self._process.pid).memory_info().data < self._resting_limit:
                self._set_limit(self._resting_limit)
                self._for_the_job.close()
                return True
        return False

    async def run(self, spare_bytes: int, **job: object) -> Message:
        self._for_the_job.enter_context(self._spare(spare_bytes))
        self._grant(spare_bytes)
        self._is_idle = False
        with self._request.stage("decode"), self._watched():
            await self._send(packed({**job, "cpu_seconds": limits.MAX_CPU_SECONDS}))
            result = await self._result()
        self._is_idle = "size" not in result  # Otherwise its pixels follow.
        return result

    async def receive_pixels(self, target: memoryview) -> None:
        with self._request.stage("decode"), self._watched():
            await self._receive_into(target)
            await self._result()  # The child has let its own copy go.
        self._is_idle = True

    async def stop(self) -> None:
        """The memory is given back only once the child has lost it."""
        self._process.kill()
        try:
            with suppress(OSError):
                while await self._loop.sock_recv(self._socket, 1 << 18):
                    pass
        finally:
            self._process.wait()
            self._for_the_job.close()
            self._for_life.close()

    @contextmanager
    def _spare(self, nbytes: int) -> Iterator[None]:
        """One costly page may have all the room, but several together leave half of it to other requests."""
        self._request.memory.require_room(nbytes)
        if nbytes and Child._all_spare_bytes and Child._all_spare_bytes + nbytes > self._request.core.budget.room / 2:
            raise BusyError("the server has no memory for another costly page right now; try again shortly")
        Child._all_spare_bytes += nbytes
        try:
            yield
        finally:
            Child._all_spare_bytes -= nbytes

    def _set_limit(self, nbytes: int) -> None:
        self._limit, (_, hard) = nbytes, resource.getrlimit(resource.RLIMIT_DATA)
        soft = nbytes if hard == resource.RLIM_INFINITY else min(nbytes, hard)
        with suppress(ProcessLookupError):
            resource.prlimit(self._process.pid, resource.RLIMIT_DATA, (soft, hard))

    async def _result(self) -> Message:
        """Serves the child until it has one."""
        while True:
            match await self._receive():
                case {"read": [int(offset), int(length)]}:
                    await self._send(self._data[offset : offset + length])
                case {"need": int(nbytes)} if nbytes >= 0:
                    self._grant(nbytes)
                    await self._send(packed({}))
                case {"refusal": str(message), "over_limit": bool(over_limit)}:
                    self._is_idle = True
                    raise (TooLargeError if over_limit else InputError)(message[:400])
                case {"result": dict(result)}:
                    return result
                case _:
                    raise RuntimeError("the child that reads a file has sent nonsense")

    async def _receive(self) -> object:
        await self._receive_into(memoryview(header := bytearray(LENGTH.size)))
        (length,) = LENGTH.unpack(header)
        if length > _MAX_MESSAGE_BYTES:
            raise RuntimeError("the child that reads a file has sent too much")
        await self._receive_into(memoryview(text := bytearray(length)))
        return json.loads(text)

    async def _receive_into(self, target: memoryview) -> None:
        while target:
            count = 0
            with suppress(ConnectionError):
                count = await self._loop.sock_recv_into(self._socket, target)
            if not count:
                raise self._cause_of_death()
            target = target[count:]

    async def _send(self, data: bytes | memoryview) -> None:
        with suppress(ConnectionError):  # The next `_receive` tells why.
            await self._loop.sock_sendall(self._socket, data)

    def _cause_of_death(self) -> Exception:
        self._process.kill()  # in case it has only hung up
        status = self._process.wait()
        if status == OUT_OF_MEMORY or -status in _CRASHES:
            return ChildOutOfMemoryError()
        if -status == signal.SIGPROF:
            return ChildOutOfTimeError()
        if status < 0:
            return BusyError("the process that read the file was killed, or got no CPU time; try again")
        return RuntimeError(f"the child that reads a file has ended with status {status}")

    @contextmanager
    def _watched(self) -> Iterator[None]:
        timer: asyncio.TimerHandle

        def check(before: float) -> None:
            nonlocal timer
            if (now := self._cpu_seconds()) - before < STARVED_SECONDS / 100:
                self._process.kill()
            else:
                timer = self._loop.call_later(STARVED_SECONDS, check, now)

        timer = self._loop.call_later(STARVED_SECONDS, check, self._cpu_seconds())
        try:
            yield
        finally:
            timer.cancel()

    def _cpu_seconds(self) -> float:
        with suppress(psutil.Error):
            return sum(psutil.Process(self._process.pid).cpu_times()[:2])
        return 0


def _start(link: socket.socket) -> subprocess.Popen[bytes]:
    """Not through the event loop: uvloop would copy the whole server with fork, where this uses vfork."""
    environment = {name: os.environ[name] for name in ("LD_LIBRARY_PATH", "PYTHONHOME") if name in os.environ}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    environment["MALLOC_MMAP_THRESHOLD_"] = "131072"  # so that what a page took goes back to the system
    return subprocess.Popen(
        [sys.executable, "-S", "-m", "readers"],
        cwd=Path(__file__).parent,
        env=environment,
        stdin=link.fileno(),
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,  # so that Ctrl-C lets a request that was accepted finish
    )
