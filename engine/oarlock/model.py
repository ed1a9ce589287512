"""The engine's one entry, for the library's users and for the service. `oarlock.__all__` is the public part."""

import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from oarlock.backends import Backend, select_backend
from oarlock.backends.cpu.threads import available_cores, set_thread_count
from oarlock.comparison import compare_with_reference
from oarlock.errors import (
    DeadlineError,
    InputError,
    ModelError,
    OarlockError,
    OverDeviceLimitError,
    OverHostLimitError,
    RunCancelledError,
)
from oarlock.executor import MAX_LOOP_STEPS, Call, Executor, Outcome, Reserve, TensorSpec
from oarlock.formats.config import CONFIG_FILE, Config, read_config
from oarlock.formats.files import holds_program, is_model_folder
from oarlock.formats.settings import Section, read_settings, read_small_file
from oarlock.loading import choose_engine, load_executor
from oarlock.passes import Pass, edits
from oarlock.program.values import Array, DType
from oarlock.runtime.control import Cancellation
from oarlock.runtime.memory import return_free_memory
from oarlock.runtime.pool import POOL

__all__ = [
    "CONFIG_FILE",
    "POOL",
    "Backend",
    "Call",
    "Cancellation",
    "Config",
    "DeadlineError",
    "Model",
    "Outcome",
    "OverDeviceLimitError",
    "OverHostLimitError",
    "Pass",
    "RunCancelledError",
    "Section",
    "TensorSpec",
    "available_cores",
    "choose_engine",
    "compare_with_reference",
    "edits",
    "holds_program",
    "is_model_folder",
    "load",
    "read_config",
    "read_settings",
    "read_small_file",
    "return_free_memory",
    "select_backend",
    "set_thread_count",
]


class Model:
    """A loaded program. Get one from `oarlock.load`. Every method is safe to call from any thread."""

    def __init__(self, executor: Executor, reload: Callable[..., Executor] | None = None) -> None:
        self.inputs: tuple[TensorSpec, ...] = executor.inputs
        self.outputs: tuple[TensorSpec, ...] = executor.outputs
        self.example_shapes = executor.example_shapes
        self.rows_are_independent = executor.rows_are_independent
        self.overlaps_calls = executor.overlaps_calls
        self._executor: Executor | None = executor
        self._reload = reload
        self._edited: list[Model] = []
        self._runs = 0
        self._idle = threading.Condition()

    def run(self, inputs: Mapping[str, ArrayLike]) -> dict[str, Array]:
        """The outputs, in fetch order. Arrays must have the model's types; lists and numbers are converted to them."""
        dtypes = {spec.name: spec.dtype for spec in self.inputs}
        if not isinstance(inputs, Mapping):
            raise InputError(f"give a dict of arrays by name: the model takes {', '.join(map(repr, dtypes))}")
        arrays = {name: _as_array(name, value, dtypes.get(name)) for name, value in inputs.items()}
        return self.execute(self.prepare(arrays)).outputs

    def prepare(self, inputs: Mapping[str, Array]) -> Call:
        """The first half of `run`: check the inputs and run InferShape."""
        with self._in_use() as executor:
            return executor.prepare(inputs)

    def execute(
        self,
        call: Call,
        deadline: float | None = None,
        max_loop_steps: int = MAX_LOOP_STEPS,
        *,
        cancellation: Cancellation | None = None,
        reserve: Reserve | None = None,
    ) -> Outcome:
        """The second half. See `Executor.execute`."""
        with self._in_use() as executor:
            return executor.execute(call, deadline, max_loop_steps, cancellation=cancellation, reserve=reserve)

    def execute_all(
        self,
        calls: Sequence[Call],
        deadline: float | None = None,
        max_loop_steps: int = MAX_LOOP_STEPS,
        *,
        cancellation: Cancellation | None = None,
        reserve: Reserve | None = None,
    ) -> list[Outcome]:
        """As `execute` for each call, but with one wait for many if the model `overlaps_calls`."""
        with self._in_use() as executor:
            return executor.execute_all(calls, deadline, max_loop_steps, cancellation=cancellation, reserve=reserve)

    def edited(self, *edits: Pass) -> "Model":
        """A second model, with a task's `edits` made to the program. It shares these weights, and closes with them.

        It takes as long as loading, and reads the same files, since a loaded model keeps no unpacked weights. Runs
        wait meanwhile: the packed weights make room for that reading, which then packs the same bytes again.
        """
        if self._reload is None:
            raise ModelError("only a model that was loaded from its files can be edited")
        with self._idle:
            self._idle.wait_for(lambda: not self._runs)
            if (executor := self._executor) is None:
                raise ModelError("the model has been closed")
            # Another engine keeps its own weights, and an earlier edited model may be running on these.
            makes_room = type(executor) is Executor and not self._edited
            if makes_room:
                executor.weights.vacate()
            try:
                self._edited.append(model := Model(self._reload(edits=edits, base=executor)))
            finally:
                if makes_room and not executor.weights.refill():
                    self._plan_again(self._reload, executor)
        return model

    def close(self) -> None:
        """Wait for the runs in progress, and free the weights. Later runs raise ModelError."""
        with self._idle:
            executor, self._executor = self._executor, None
            self._idle.wait_for(lambda: not self._runs)
        for model in self._edited:
            model.close()
        if executor:
            executor.close()

    def _plan_again(self, reload: Callable[..., Executor], old: Executor) -> None:
        """For weights that the edited program has no use for, such as those of an output that it drops."""
        self._executor = None
        try:
            self._executor = reload(base=old)
        except ModelError as error:  # That would tell the caller that only the edit has failed.
            raise OarlockError(f"the model's files changed while it loaded: {error}") from None
        finally:
            if self._executor is None:
                old.close()
        self._executor.owns_weights = True

    @contextmanager
    def _in_use(self) -> Iterator[Executor]:
        with self._idle:
            if (executor := self._executor) is None:
                raise ModelError("the model has been closed")
            self._runs += 1
        try:
            yield executor
        finally:
            with self._idle:
                self._runs -= 1
                self._idle.notify_all()


def load(
    path: str | os.PathLike[str],
    device: str = "auto",
    threads: int | None = None,
    *,
    precision: str | None = None,
    engine: str | None = None,
    config: Config | None = None,
) -> Model:
    """Load and warm the model in a folder, as Paddle exported it.

    `device` is auto, cpu, cuda, cuda:N or reference. `threads` caps this model's share of the kernel threads.
    `precision` is fp32, bf16 on a CPU, or fp16 on a GPU. `engine` is native, onnxruntime or tensorrt. Both default to
    those of oarlock.yaml. `config` is that file, from a caller that has read it already.
    """
    if threads is not None and (not isinstance(threads, Integral) or threads < 1):
        raise ValueError(f"threads must be a whole number of at least 1, not {threads!r}")
    config = config or read_config(Path(path))
    if "task" in config.others and not is_model_folder(Path(path)):
        raise ModelError(
            f"{path} has a task but no program, as a pipeline does, and oarlock.load runs one program on tensors. "
            f"For pictures, use oarlock_service.predictor.Predictor({os.fspath(path)!r})"
        )
    engine = choose_engine(engine or config.engine)
    precision = precision or config.precision or "fp32"
    backend = select_backend(device, precision, engine)
    loader = partial(load_executor, Path(path), backend, threads, engine, precision, config)
    return Model(loader(), loader)


def _as_array(name: str, value: ArrayLike, dtype: DType | None) -> Array:
    if isinstance(value, np.ndarray | np.generic):
        return np.asarray(value)
    try:
        array = np.asarray(value)
        if dtype is None:
            return array
        if array.dtype.kind in "iu" and dtype.kind in "iu":
            return np.asarray(array.tolist(), dtype)  # From Python's integers, NumPy refuses what would wrap around.
        return array.astype(dtype, casting="same_kind" if array.size else "unsafe")
    except (TypeError, ValueError, OverflowError) as error:
        raise InputError(f"input {name!r} is not a tensor of {dtype}: {error}") from None
