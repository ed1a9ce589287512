"""A model's interface, passes and plan, and the sizes and costs of one request."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from oarlock.backends import Backend, select_backend
from oarlock.errors import InputError, ModelError
from oarlock.executor import Executor
from oarlock.loading import blaming, choose_engine, load_executor, load_program, optimize
from oarlock.model import read_config
from oarlock.passes.pipeline import PassReport
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Op, Program
from oarlock.program.operator import Alias
from oarlock.program.sizes import Size, Symbol, symbols_in
from oarlock.runtime.plan import Plan, Segment
from oarlock.runtime.steps import Download, ExternalCall, HostCall, LaunchList, Upload, Wait
from oarlock_service.core.sources import Catalog, demo_folder
from oarlock_service.inspection.partition import plan_delegation, print_partition
from oarlock_service.inspection.profile import print_profile
from oarlock_service.inspection.tables import print_table
from oarlock_service.pipelines import PIPELINES
from oarlock_service.protocols.tensors import datatype
from oarlock_service.sizes import format_size

Shapes = dict[str, tuple[int, ...]]


def print_report(
    path: str | None,
    shapes: Shapes,
    device: str,
    precision: str | None,
    engine: str | None,
    profile: bool,
    threads: int | None,
) -> None:
    folder = _find_model(path)
    config = read_config(folder)
    engine, precision = choose_engine(engine or config.engine), precision or config.precision or "fp32"
    backend = _backend(device, precision, engine, profile)
    reports: list[PassReport] = []
    program = load_program(folder, reports)
    delegation = None
    with blaming(folder):
        if engine != "native":
            delegation = plan_delegation(folder, program, engine, precision, reports)
            program = delegation.program
        program = optimize(program, backend, reports)
        executor = Executor(program, backend, threads)
    for title, specs in [("Inputs", executor.inputs), ("Outputs", executor.outputs)]:
        print_table(title, [""] * 3, [(spec.name, datatype(spec.dtype), list(spec.shape)) for spec in specs])
    rows = [(each.name, each.before.total(), each.after.total(), _changes(each)) for each in reports]
    print_table("Inference-optimize", ["pass", ">ops before", ">after", "changes"], rows)
    if delegation:
        print_partition(delegation, engine)
    print_table(
        f"Plan for {backend.name}, with {format_size(executor.weights.nbytes)} of weights",
        [""],
        _stages(executor.plan, backend.host is not None),
    )
    if shapes or profile:
        shapes = _complete(shapes, executor)
        _print_request(program, executor, shapes)
    if profile:
        runnable = load_executor(folder, backend, threads, engine, precision) if delegation else executor
        print_profile(runnable, shapes, threads)


def _find_model(path: str | None) -> Path:
    if path is None:
        return demo_folder()
    models = Catalog([path]).scan()
    if len(models) != 1:
        raise ModelError(f"{path} holds {len(models)} models: name the folder of one")
    (versions,) = models.values()
    folder = versions[0].folder
    values = read_config(folder).others
    if pipeline := PIPELINES.get(str(values.get("task")).lower()):
        members = ", ".join(str(values[role]) for role in pipeline.roles if role in values)
        raise ModelError(f"{path} is a pipeline, which has no program of its own; inspect one of its models: {members}")
    return folder


def _backend(device: str, precision: str, engine: str, must_run: bool) -> Backend:
    if (device.partition(":")[0] == "cuda" or engine == "tensorrt") and not must_run:
        from oarlock.backends.cuda.backend import planning_backend

        return planning_backend("fp32" if precision == "bf16" else precision)
    return select_backend(device, precision, engine)


def _changes(report: PassReport) -> str:
    removed, added = report.before - report.after, report.after - report.before
    return ", ".join(
        f"{sign}{n} {kind}" for sign, kinds in [("-", removed), ("+", added)] for kind, n in kinds.most_common()
    )


def _stages(plan: Plan, has_device: bool, indent: str = "") -> Iterator[list[str]]:
    for stage in plan.stages:
        if isinstance(stage, Segment):
            yield [f"{indent}segment"]
            yield from ([f"{indent}  {line}"] for line in _steps(stage, has_device))
        else:
            note = ", with the same launches at every step" * any(block.repeats for block in stage.blocks)
            yield [f"{indent}on the host: {type(stage.operator).__name__} from {stage.origin}{note}"]
            for block in stage.blocks:
                yield from _stages(block, has_device, indent + "  | ")


def _steps(segment: Segment, has_device: bool) -> Iterator[str]:
    calls: Counter[str] = Counter()
    for step in (*segment.steps, None):
        if isinstance(step, HostCall):
            calls[step.label.kind] += 1
        elif calls:
            yield "on the host, in NumPy: " + ", ".join(f"{count} {kind}" for kind, count in calls.most_common())
            calls.clear()
        match step:
            case LaunchList(on_device=False) if has_device:
                kinds = Counter(label.kind for label in step.labels).most_common()
                listed = ", ".join(f"{count} {kind}" for kind, count in kinds)
                yield f"on the CPU, being too small or serial for the GPU, or without a kernel there: {listed}"
            case LaunchList():
                yield f"one native call of {len(step.labels)} launches"
            case ExternalCall():
                yield f"engine call: {step.label.origin}"
            case Upload():
                yield f"transfer host -> device: {step.value}"
            case Download():
                yield f"transfer device -> host: {step.value}"
            case Wait():
                yield "wait for the device"


def _complete(shapes: Shapes, executor: Executor) -> Shapes:
    """Inputs that were left out get their example shape, with the batch of the others."""
    if unknown := shapes.keys() - executor.example_shapes.keys():
        raise InputError(f"there is no input {min(unknown)!r}: the model takes {', '.join(executor.example_shapes)}")
    batch = next((shape[:1] for shape in shapes.values()), ())
    examples = executor.example_shapes.items()
    return {name: (*batch, *shape[1:]) if batch and shape[:1] == (1,) else shape for name, shape in examples} | shapes


def _print_request(program: Program, executor: Executor, shapes: Shapes) -> None:
    try:
        blanks = {spec.name: np.broadcast_to(np.zeros((), spec.dtype), shapes[spec.name]) for spec in executor.inputs}
    except ValueError:
        raise InputError("that shape has more elements than any machine can hold") from None
    call = executor.prepare(blanks)
    flops = {op: _evaluate([op.flops], call.sizes)[0] for op in program.body.ops}
    rows = [
        (op.origin, type(op.operator).__name__, _shapes_of(op, call.sizes), f"{count / 1e6:,.1f}" if count else "")
        for op, count in flops.items()
        if not isinstance(op.operator, Alias)
    ]
    print_table("Inferred sizes (? depends on the data)", ["from", "op", "outputs", ">MFLOPs"], rows)
    outputs = zip(program.output_names, program.body.results, strict=True)
    summary = [
        *((f"input {name}", list(shape)) for name, shape in shapes.items()),
        *((f"output {name}", _describe(value.shape, call.sizes)) for name, value in outputs),
        ("FLOPs", f"{sum(count or 0 for count in flops.values()) / 1e9:,.3f} G, where the shapes alone decide them"),
        *((f"{allocator.space.value} arena", format_size(size)) for allocator, size in call.needs.items()),
    ]
    print_table("This request", ["", ""], summary)


def _shapes_of(op: Op, known: Mapping[Symbol, int]) -> str:
    return " ".join(_describe(value.shape, known) for value in op.outputs)


def _describe(shape: Sequence[Size], known: Mapping[Symbol, int]) -> str:
    return f"[{', '.join('?' if size is None else str(size) for size in _evaluate(shape, known))}]"


def _evaluate(sizes: Sequence[Size], known: Mapping[Symbol, int]) -> list[int | None]:
    return [Evaluator([size])(known)[0] if symbols_in([size]) <= known.keys() else None for size in sizes]
