"""Tasks whose model is a Python function, for testing the processing around a model."""

import asyncio
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from oarlock import ModelError
from oarlock.model import Outcome, read_config
from oarlock_service.core.budget import Budget
from oarlock_service.core.request import Core, Request
from oarlock_service.core.sources import Source
from oarlock_service.pictures.reading import PictureModel
from oarlock_service.pictures.tasks import open_task
from oarlock_service.settings import Settings


class Input(NamedTuple):
    name: str
    shape: tuple[int, ...] = (-1, 2)
    dtype: np.dtype = np.dtype("float32")


IMAGE = Input("image", (-1, 3, -1, -1))
WITH_SIZES = (Input("im_shape"), IMAGE, Input("scale_factor"))


class FunctionModel:
    outputs = (Input("y", (-1,)),)
    rows_are_independent = False

    def __init__(self, function, inputs):
        self._function, self.inputs = function, inputs

    def prepare(self, feeds):
        return SimpleNamespace(feeds=feeds, host_bytes=0, output_bytes=0)

    def execute(self, call, *_, **__):
        return Outcome(dict(enumerate(self._function(call.feeds))), 0, 0, 0, 0)


def task_of(folder, files, model=None, inputs=(IMAGE,)):
    """`files` are written to `folder`; `model` maps the feeds to a list of outputs."""
    folder.mkdir(exist_ok=True)
    for name, content in files.items():
        (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    served, values = PictureModel(Source.at(folder.name, 1, folder), FunctionModel(model, inputs)), read_config(folder)
    return open_task(served, values.others.get("task", ""), values.others, ModelError)


def in_request(function, *arguments, workers=1, **keywords):
    """What `await function(request, ...)` gives, with no server."""

    async def main():
        core = Core(None, Settings(), Budget(2**33), workers)
        try:
            with Request(core) as request:
                return await function(request, *arguments, **keywords)
        finally:
            core.scheduler.queue.close()

    return asyncio.run(main())


def results_of(task, pixels, threshold=None):
    return in_request(task.with_keys({} if threshold is None else {"threshold": threshold}, ValueError).read, pixels)
