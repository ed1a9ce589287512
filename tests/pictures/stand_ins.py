"""Tasks whose model is a Python function, for testing the processing around a model."""

import asyncio
from contextlib import closing
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np

from oarlock import ModelError
from oarlock.executor import Executor
from oarlock.model import Outcome, edits, read_config, select_backend
from oarlock.passes.pipeline import run_passes
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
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


def run_edited(specs, feeds, listed):
    """What edits make of a program that only hands its inputs on."""
    builder = Builder()
    values = [builder.input(each.name, each.dtype, each.shape) for each in specs]
    program = run_passes(Program(builder.finish(values), tuple(each.name for each in specs)), listed)
    with closing(Executor(program, select_backend("reference"))) as executor:
        return executor.execute(executor.prepare({each.name: feeds[each.name] for each in executor.inputs})).outputs


class FunctionModel:
    """A task's real edits run before and after the function."""

    outputs = (Input("y", (-1,)),)
    rows_are_independent = overlaps_calls = False

    def __init__(self, function, inputs, listed=()):
        self._function, self._own = function, inputs
        self._first = [edit for edit in listed if isinstance(edit, edits.TakePixels)]
        self._last = [edit for edit in listed if edit not in self._first]
        added = ["window" for edit in self._first if edit.fill]
        added += [
            "size" if edit is edits.choose_classes else "threshold"
            for edit in self._last
            if edit is not edits.read_characters
        ]
        self.inputs = (*inputs, *map(Input, added))

    def edited(self, *listed):
        return FunctionModel(self._function, self._own, listed)

    def tensors(self, feeds):
        """What the function gets."""
        return run_edited(self._own, feeds, self._first)

    def prepare(self, feeds):
        return SimpleNamespace(feeds=feeds, host_bytes=0, output_bytes=0)

    def execute(self, call, *_, **__):
        outputs = {f"y{index}": each for index, each in enumerate(self._function(self.tensors(call.feeds)))}
        specs = [Input(name, each.shape, each.dtype) for name, each in outputs.items()]
        return Outcome(run_edited(specs, call.feeds | outputs, self._last), 0, 0, 0, 0)

    def execute_all(self, calls, *_, **__):
        return list(map(self.execute, calls))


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
