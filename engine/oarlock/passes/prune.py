"""Keeps only what the outputs need, in every block. That removes a training program's loss, gradients and optimizer."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import TypeVar

from oarlock.ops.control import If, Scan, While
from oarlock.program.graph import Block, Op, Program
from oarlock.program.sizes import Symbol, symbols_in
from oarlock.program.values import Value

T = TypeVar("T")
Needed = set[Value | Symbol]
"""An op is also needed for a size that it reveals, even if its tensors are not."""


def prune(program: Program) -> Program:
    body, needed = _prune_block(program.body, program.body.results)
    if program.optional_inputs:
        used = {value.name.removesuffix(".lod") for value in body.parameters if _is_needed(value, body.symbols, needed)}
        body = _keep_parameters(body, [value for value in body.parameters if value.name.removesuffix(".lod") in used])
    return replace(program, body=body, optional_inputs=False)


def _prune_block(block: Block, results: Sequence[Value]) -> tuple[Block, Needed]:
    needed: Needed = set(results)
    ops = []
    for op in reversed(block.ops):
        if needed.isdisjoint(op.outputs) and needed.isdisjoint(op.symbols):
            continue
        ops.append(op := _prune_control(op, needed) if isinstance(op.operator, If | While | Scan) else op)
        needed.update(op.reads, op.needs)
    return replace(block, ops=tuple(ops[::-1]), results=tuple(results)), needed


def _prune_control(op: Op, needed: Needed) -> Op:
    """Drop the outputs that nothing reads. A carried value stays if the next step reads it."""
    operator = op.operator
    live = {index for index, value in enumerate(op.outputs) if _is_needed(value, op.symbols, needed)}
    if isinstance(operator, If):
        blocks = tuple(_prune_block(block, _pick(block.results, live))[0] for block in op.blocks)
        return _keep_outputs(replace(op, blocks=blocks), live)
    (step,) = op.blocks
    carried = operator.state_count if isinstance(operator, Scan) else len(op.inputs)
    read = {0} if isinstance(operator, While) else set()
    while True:
        live |= read
        block, inside = _prune_block(step, _pick(step.results, live))
        read = {index for index in range(carried) if _is_needed(step.parameters[index], step.symbols, inside)}
        if read <= live:
            break
    kept = {index for index in range(len(op.inputs)) if index in live or index >= carried}
    if isinstance(operator, Scan):
        operator = replace(operator, state_count=sum(index < carried for index in live))
    block = _keep_parameters(block, _pick(step.parameters, kept))
    return _keep_outputs(replace(op, operator=operator, inputs=_pick(op.inputs, kept), blocks=(block,)), live)


def _is_needed(value: Value, own_symbols: Sequence[Symbol], needed: Needed) -> bool:
    return value in needed or any(symbol in needed for symbol in _symbols_of([value], own_symbols))


def _keep_outputs(op: Op, live: set[int]) -> Op:
    outputs = _pick(op.outputs, live)
    return replace(op, outputs=outputs, symbols=_symbols_of(outputs, op.symbols))


def _keep_parameters(block: Block, parameters: Sequence[Value]) -> Block:
    return replace(block, parameters=tuple(parameters), symbols=_symbols_of(parameters, block.symbols))


def _symbols_of(values: Iterable[Value], among: Sequence[Symbol]) -> tuple[Symbol, ...]:
    present = symbols_in(size for value in values for size in value.shape)
    return tuple(symbol for symbol in among if symbol in present)


def _pick(items: Sequence[T], indices: set[int]) -> tuple[T, ...]:
    return tuple(items[index] for index in sorted(indices))
