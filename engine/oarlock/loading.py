"""The way of a model: files, program, inference-optimize, plan, warm-up."""

import logging
import math
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from oarlock.agreement import require_agreement
from oarlock.errors import DeadlineError, DeviceError, InputError, ModelError, TooLargeError
from oarlock.executor import Executor
from oarlock.formats import read_program
from oarlock.formats.config import ENGINES, Config, read_config
from oarlock.formats.refusal import refuse_unsupported
from oarlock.passes import Pass
from oarlock.passes.edits import SAVE_ONLY_TRANSFERS
from oarlock.passes.pipeline import REQUIRED, PassReport, optimizations, run_passes
from oarlock.passes.placement import placing
from oarlock.planning.backend import Backend
from oarlock.planning.launching import External
from oarlock.planning.rows import rows_are_independent
from oarlock.program.graph import Op, Program
from oarlock.program.values import Array
from oarlock.runtime.memory import Space, return_free_memory

_LOG = logging.getLogger("oarlock")
_NOT_COMPARED = "%s was not compared with FP32 on the CPU: %s"
_WARM_UP_SECONDS = 10.0
_WARM_UP_STEPS = 16
_WARM_UP_ELEMENTS = 1 << 25


def load_executor(
    folder: Path,
    backend: Backend,
    threads: int | None = None,
    engine: str | None = None,
    precision: str = "fp32",
    config: Config | None = None,
    *,
    edits: Sequence[Pass] = (),
    base: Executor | None = None,
) -> Executor:
    """A warm executor for the model in a folder. `precision` is the engine's: the backend has its own.

    With `edits`, `base` is the executor of the model as it is. The new one shares its weights and its engines.
    """
    config = config or read_config(folder)
    engine = choose_engine(engine or config.engine)
    program = load_program(folder, config=config)
    if precision == "bf16" != backend.precision:
        precision = "fp32"
        if not base:
            _LOG.warning("%s runs in fp32: bf16 needs the native engine, on a CPU with AVX-512 BF16", folder)
    # A GPU, a lower precision and another engine must each agree with FP32 on the CPU.
    is_doubted = backend.space is Space.DEVICE or backend.precision != "fp32"
    doubted = [(program, program, backend.precision)] if is_doubted and not base else []
    if backend.space is not Space.DEVICE and backend.launchers:
        edits = [edit for edit in edits if edit not in SAVE_ONLY_TRANSFERS]
    with blaming(folder):
        edited = run_passes(program, edits)
        may_stack = rows_are_independent(edited)
        if engine == "native":
            edited = optimize(edited, backend)
            del program  # This frees the weights that the passes replaced, unless `doubted` needs them.
            executor = Executor(edited, backend, threads, base.weights if base else None, consume=not doubted)
        else:
            from oarlock.subgraphs.executor import EngineExecutor, build_engines

            built = base.engines if isinstance(base, EngineExecutor) else {}
            delegation = build_engines(folder, config, program, backend, engine, precision, threads, built)
            executor = EngineExecutor(
                delegation, lambda each: optimize(run_passes(each, edits), backend), backend, threads, base
            )
            if executor.example_is_in_range:
                doubted.append((delegation.original, delegation.program, precision))
            elif not base:
                _LOG.warning(_NOT_COMPARED, folder, f"{engine} does not take the made-up input's shape")
        executor.rows_are_independent = may_stack
        del edited
        return_free_memory()
        fits = sum(map(math.prod, executor.example_shapes.values())) <= _WARM_UP_ELEMENTS
        inputs = example_inputs(executor) if fits else None
        for original, tested, claimed in () if base else doubted:
            if reason := require_agreement(original, tested, backend, claimed, inputs, optimize):
                _LOG.warning(_NOT_COMPARED, folder, reason)
        if inputs is not None:
            # Made-up values may be out of a model's range or keep it looping, which says nothing against the model.
            with suppress(InputError, DeadlineError):
                executor.execute(executor.prepare(inputs), time.monotonic() + _WARM_UP_SECONDS, _WARM_UP_STEPS)
    return executor


def choose_engine(requested: str | None) -> str:
    engine = requested or "native"
    if engine not in ENGINES:
        raise DeviceError(f"the engine must be one of {', '.join(ENGINES)}, not {engine!r}")
    if engine != "native" and not (find_spec("onnx") and find_spec("onnxruntime")):
        extra = "tensorrt" if engine == "tensorrt" else "onnx"
        raise DeviceError(f"engine {engine} needs ONNX Runtime: install Oarlock with its extra, oarlock[{extra}]")
    return engine


def load_program(folder: Path, reports: list[PassReport] | None = None, config: Config | None = None) -> Program:
    """The model's program as every backend gets it: pruned, in test mode, and not yet optimised."""
    program = read_program(folder, (config or read_config(folder)).outputs)
    with blaming(folder):
        program = run_passes(program, REQUIRED, reports)
    refuse_unsupported(program, folder)
    return program


def optimize(program: Program, backend: Backend, reports: list[PassReport] | None = None) -> Program:
    """The passes after the required ones. The reference backend gets none, so that tests can check them against it."""
    if (launchers := backend.launchers) is None:
        return program

    def has_kernel(op: Op) -> bool:
        return isinstance(op.operator, External) or launchers.find(op) is not None

    def host_has_kernel(op: Op) -> bool:
        return bool(backend.host and backend.host.launchers and backend.host.launchers.find(op))

    remote = backend.space is Space.DEVICE
    placement = placing(
        has_kernel, remote=remote, host_has_kernel=None if backend.takes_small_work else host_has_kernel
    )
    return run_passes(program, optimizations(has_kernel, backend.passes, placement), reports)


def example_inputs(executor: Executor, shapes: dict[str, tuple[int, ...]] | None = None) -> dict[str, Array]:
    """Seeded values that most models accept: floats near 0.5, integer ones, and offsets of even sequences."""
    shapes = executor.example_shapes | (shapes or {})
    generator = np.random.default_rng(0)
    inputs: dict[str, Array] = {}
    for spec in executor.inputs:
        shape = shapes[spec.name]
        if spec.name.endswith(".lod") and (rows := shapes.get(spec.name.removesuffix(".lod"))):
            values: Array = np.linspace(0, rows[0], math.prod(shape))
        else:
            values = (
                generator.random(shape, np.float32) + 0.01 if spec.dtype.kind == "f" else np.ones(shape, spec.dtype)
            )
        inputs[spec.name] = np.asarray(values, spec.dtype)
    return inputs


@contextmanager
def blaming(folder: Path) -> Iterator[None]:
    """Name the folder in whatever keeps its program from loading."""
    try:
        yield
    except ModelError as error:
        raise ModelError(f"{folder}: {error}") from None
    except TooLargeError as error:
        raise ModelError(f"{folder}: the weights do not fit in the memory limit: {error}") from None
    except RecursionError:
        raise ModelError(f"{folder}: the program is nested too deeply") from None
