"""Pictures from Python, with no server. `Predictor` is public, and docs/python.md describes it."""

import asyncio
import os
import threading
import weakref
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
import orjson

from oarlock import InputError, ModelError, TooLargeError
from oarlock_service.core.request import Core, Request
from oarlock_service.core.servable import Servable
from oarlock_service.local import Neighbours, local_core, only_source
from oarlock_service.pictures.files import Bytes, Pixels
from oarlock_service.pictures.files.page import check_page
from oarlock_service.pictures.files.readers.limits import OverLimitError, check_size
from oarlock_service.pictures.findings import Array
from oarlock_service.protocols import document
from oarlock_service.protocols.picture import answer, read_options
from oarlock_service.settings import Settings

__all__ = ["Predictor"]

T = TypeVar("T")
File = str | os.PathLike[str] | Bytes


class Predictor:
    """A model or a pipeline, loaded and warm. Every method is safe to call from any thread.

    `model` is whatever `oarlock predict` takes: a folder, `ocr`, an official name or an hf:// address.
    """

    def __init__(self, model: str | os.PathLike[str], device: str = "auto") -> None:
        neighbours = Neighbours(only_source(os.fspath(model)), Settings(device=device))
        self._servable, self._core = neighbours.main, local_core(neighbours)
        # The caller's thread may have an event loop of its own, or none, so requests get theirs in another thread.
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(
            target=_serve, args=(self._loop, self._core, neighbours), name="oarlock-predictor", daemon=True
        )
        self._thread.start()
        self._process, self._lock = os.getpid(), threading.Lock()
        self._stop = weakref.finalize(self, self._loop.call_soon_threadsafe, self._loop.stop)
        self._stop.atexit = False

    def predict(self, picture: File | Array, **options: object) -> dict[str, Any]:
        """What the /image route answers, for a file's path, its bytes, or an RGB or grey array of bytes."""
        if isinstance(picture, np.ndarray):
            return self._call(_answer_for_pixels, _as_rgb(picture), options)
        return self._call(answer, _contents(picture), options)

    def document(self, file: File, **options: object) -> dict[str, Any] | str | bytes:
        """What the /document route answers for all pages: a dict, or by `format` text, Markdown or a PDF's bytes."""
        media_type, parts = self._call(document.answer, _contents(file), options)
        whole = b"".join(parts)
        if media_type == document.MEDIA_TYPES["json"]:
            return dict(orjson.loads(whole))
        return whole if media_type == document.MEDIA_TYPES["pdf"] else whole.decode()

    def close(self) -> None:
        """Wait for the calls in progress, and free the models and the threads. Later calls raise ModelError."""
        with self._lock:
            self._stop()
        self._thread.join()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _call(self, function: Callable[..., Awaitable[T]], *arguments: object) -> T:
        if os.getpid() != self._process:
            raise ModelError("a Predictor's threads do not survive a fork; make it in the process that uses it")
        with self._lock:
            if not self._stop.alive:
                raise ModelError("the predictor has been closed")
            future = asyncio.run_coroutine_threadsafe(
                _as_request(self._core, function, self._servable, *arguments), self._loop
            )
        try:
            return future.result()
        finally:
            future.cancel()  # after Ctrl-C, so that the work stops too


def _serve(loop: asyncio.AbstractEventLoop, core: Core, neighbours: Neighbours) -> None:
    loop.run_forever()
    while calls := asyncio.all_tasks(loop):
        loop.run_until_complete(asyncio.wait(calls))
    loop.run_until_complete(loop.shutdown_default_executor())
    loop.close()
    core.scheduler.queue.close()
    neighbours.close()


async def _as_request(core: Core, function: Callable[..., Awaitable[T]], *arguments: object) -> T:
    with Request(core) as request:
        async with request.cancellable():
            return await function(request, *arguments)


async def _answer_for_pixels(
    request: Request, servable: Servable, pixels: Pixels, options: dict[str, object]
) -> dict[str, Any]:
    order, reader = read_options(request, servable, options)
    check_page(order.page, None)
    async with request.page_turn():
        results = await reader(request, pixels)
    names = {"model_name": servable.name, "model_version": servable.version}
    return names | {"width": pixels.shape[1], "height": pixels.shape[0], "results": results}


def _contents(file: File) -> Bytes:
    if isinstance(file, str | os.PathLike):
        path = Path(file)
        try:
            with path.expanduser().open("rb") as stream:
                file = stream.read(Settings.max_body_size + 1)
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from error
    if not isinstance(file, bytes | bytearray | memoryview):
        raise InputError(f"give a file's path or bytes, or an array to `predict`, not a {type(file).__name__}")
    if len(file) > Settings.max_body_size:
        raise TooLargeError(f"the file is larger than the limit of {Settings.max_body_size >> 20} MiB")
    return file


def _as_rgb(array: Array) -> Pixels:
    if array.dtype != np.uint8 or array.ndim < 2 or array.shape[2:] not in ((), (1,), (3,)) or not array.size:
        expected = "uint8, with the shape (height, width, 3) for RGB or (height, width) for grey"
        raise InputError(f"a picture's array must be {expected}, not {array.dtype} with the shape {array.shape}")
    height, width = array.shape[:2]
    try:
        check_size((width, height), Settings.max_pixels)
    except OverLimitError as error:
        raise TooLargeError(str(error)) from None
    return np.broadcast_to(np.atleast_3d(array), (height, width, 3)).copy()
