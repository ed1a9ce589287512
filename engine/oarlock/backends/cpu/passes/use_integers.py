"""Runs fully quantised convolutions and products in integers, and passes bytes from one to the next.

A layer is fully quantised if its input comes from a Quantize of 8 bits, and each output channel's weights are 8-bit
multiples of one step. That is read off the weights, so it holds in either format, and after batch norm is folded in.
"""

from dataclasses import replace

import numpy as np

from oarlock.backends.cpu.integers import LEVEL_OFFSET, IntegerLayer, ToLevels
from oarlock.ops.convolution import Conv
from oarlock.ops.linear import MatMul
from oarlock.ops.movement import Concat
from oarlock.ops.quantization import Quantize, is_quantised
from oarlock.passes.prune import prune
from oarlock.passes.rewriting import Rewriter, rewrite
from oarlock.program.builder import make_op
from oarlock.program.graph import Block, Op, Program
from oarlock.program.values import FLOAT32, Array, Value, constant

_MAX_DEPTH = 2**31 // (256 * 128) - 1  # So many products of a byte and a weight fit 32 bits.
_SLACK = 2e-4  # How far a few FP32 roundings can move a weight from its level.
_SAMPLE = 32


def use_integers(program: Program) -> Program:
    if not is_quantised(program):
        return program
    levels: dict[tuple[Rewriter, Value, Quantize], Value] = {}

    def levels_of(rewriter: Rewriter, op: Op, x: Value, rounding: Quantize) -> Value:
        """A concatenation is made of its parts' levels, which their layers can then write straight into it."""
        if (key := (rewriter, x, rounding)) not in levels:
            if (concat := rewriter.producer(x)) and isinstance(concat.operator, Concat):
                parts = [levels_of(rewriter, op, part, rounding) for part in concat.inputs]
                levels[key] = rewriter.insert(concat, concat.operator, parts).output
            else:
                levels[key] = rewriter.insert(op, ToLevels(rounding), [x]).output
        return levels[key]

    def rule(rewriter: Rewriter, op: Op) -> None:
        layer = op.operator
        if not isinstance(layer, Conv | MatMul) or (weights := _by_output_channel(op)) is None:
            return
        made = rewriter.producer(op.inputs[0])
        if not made or not isinstance(rounding := made.operator, Quantize) or rounding.high >= LEVEL_OFFSET:
            return
        if grid := _on_grid(weights.reshape(len(weights), -1)):
            whole = grid[0].reshape(weights.shape) if isinstance(layer, Conv) else grid[0].T
            inputs = levels_of(rewriter, made, made.inputs[0], replace(rounding, step=1.0)), constant(whole)
            steps = (grid[1] * rounding.step).astype(FLOAT32)
            rewriter.replace(op, IntegerLayer(layer, steps), [*inputs, *op.inputs[2:]])

    return prune(rewrite(program, rule)).rewrite(_round_in_layers)


def _by_output_channel(op: Op) -> Array | None:
    """The weights of a layer that the integer kernels can run: a product, or a dense or depthwise convolution."""
    layer, weights = op.operator, op.inputs[1].data
    if weights is None or not weights.size or op.output.dtype != FLOAT32 or list(layer.sizes()):
        return None
    if type(layer) is MatMul and weights.ndim == 2:
        weights = weights.T
    elif type(layer) is not Conv or weights.ndim > 4 or (layer.groups > 1 and weights.shape[:2] != (layer.groups, 1)):
        return None
    return weights if weights[0].size <= _MAX_DEPTH and np.isfinite(weights).all() else None


def _on_grid(rows: Array) -> tuple[Array, Array] | None:
    """int8 levels, and a step for each row, whose products are the rows. None if some row has none."""
    peaks = np.take_along_axis(rows, np.abs(rows).argmax(1, keepdims=True), 1)
    peaks = np.where(peaks == 0, 1, peaks)
    levels, steps, left = np.zeros(rows.shape, np.int8), np.zeros(len(rows)), np.arange(len(rows))
    # The peak takes a negative level, as only those reach 128. Quantising by channel puts it at 127.
    for depth in (127, 128, *range(126, 0, -1)):
        found = left[_are_levels(rows[left, :_SAMPLE] / peaks[left] * -depth)]
        scaled = rows[found] / peaks[found] * -depth
        found, scaled = found[fits := _are_levels(scaled)], scaled[fits]
        levels[found], steps[found] = np.rint(scaled), peaks[found, 0].astype(float) / -depth
        if not (left := np.setdiff1d(left, found, assume_unique=True)).size:
            return levels, steps
    return None


def _are_levels(rows: Array) -> Array:
    return np.asarray(((np.abs(rows - np.rint(rows)) <= _SLACK) & (rows < 127.5)).all(1))


def _round_in_layers(block: Block) -> Block:
    """A layer takes over the first rounding of its result, and writes floats only if another op reads them."""
    changes: dict[Op, Op | None] = {}
    for op in block.ops:
        made = block.producers.get(op.inputs[0]) if isinstance(op.operator, ToLevels) else None
        if made and made not in changes and isinstance(made.operator, IntegerLayer):
            assert isinstance(op.operator, ToLevels)
            floats = block.uses[made.output] > 1
            layer = replace(made.operator, floats=floats, rounding=op.operator.rounding)
            fused = make_op(layer, made.inputs, made.origin, [made.output] * floats + [op.output])
            changes[made], changes[op] = replace(fused, guards=made.guards), None
    return replace(block, ops=tuple(filter(None, (changes.get(op, op) for op in block.ops))))
