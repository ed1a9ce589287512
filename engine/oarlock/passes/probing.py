"""Cuts a program off before any decision that rounding could change, so that two backends can be compared."""

from dataclasses import replace

from oarlock.ops.elementwise import Binary, Unary
from oarlock.ops.quantization import Quantize
from oarlock.passes.prune import prune
from oarlock.program.builder import is_dynamic
from oarlock.program.graph import Op, Program
from oarlock.program.values import Value


def probed(program: Program) -> Program:
    """The program with its probes for outputs. It may have none."""
    probes = tuple(_probes(program))
    body = replace(program.body, results=probes)
    names = tuple(f"{value.name} (probe {index})" for index, value in enumerate(probes))
    return prune(replace(program, body=body, output_names=names, optional_inputs=False))


def _probes(program: Program) -> list[Value]:
    """The last floats before the outputs, or before a decision (NMS, argmax, a loop) that rounding could tip."""
    body = program.body
    decided: set[Value] = set()
    candidates = list(body.results)
    for op in body.ops:
        if _decides(op) or not decided.isdisjoint(op.reads) or not op.needs <= set(body.symbols):
            decided.update(op.outputs)
            candidates += op.reads
    computed = [value for value in candidates if value in body.producers and value not in decided]
    # A sigmoid's input says more: on a made-up picture a detector's output is zero all over.
    sigmoids = (body.producers[value] for value in computed if body.producers[value].operator == Unary("sigmoid"))
    probes = dict.fromkeys([*computed, *(op.inputs[0] for op in sigmoids)])
    return [value for value in probes if value.dtype.kind == "f"]


def _decides(op: Op) -> bool:
    if isinstance(op.operator, Unary | Binary) and op.operator.kind in ("floor", "ceil", "floordiv", "mod"):
        return op.output.dtype.kind == "f"
    reads_floats = any(value.dtype.kind == "f" for value in op.inputs)
    return (
        is_dynamic(op)
        or isinstance(op.operator, Quantize)
        or (reads_floats and any(value.dtype.kind != "f" for value in op.outputs))
    )
