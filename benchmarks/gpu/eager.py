"""An optimised Oarlock program, run op by op in PyTorch: what a port of the model by hand would cost.

Batch norm is already folded. NMS, and any other op that has no line here, runs on Oarlock's CPU backend.
"""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional as F

from oarlock.backends import select_backend
from oarlock.executor import Executor
from oarlock.loading import load_program, optimize
from oarlock.ops import convolution, creation, elementwise, linear, movement, normalization, pooling, reduction, resize
from oarlock.ops.epilogue import Weighted
from oarlock.passes.pipeline import fusions, run_passes
from oarlock.passes.precision import lower_precision
from oarlock.program.builder import Builder, Sizes, run_reference
from oarlock.program.evaluation import Evaluator
from oarlock.program.graph import Op, Program
from oarlock.program.operator import Operator
from oarlock.program.sizes import as_symbol, hint

Function = Callable[..., torch.Tensor]

UNARY = {
    "affine": lambda x, a, b: x * a + b if a != 1 and b else x + b if b else x * a,
    "clip": torch.clamp,
    "leaky_relu": lambda x, a, b: F.leaky_relu(x, a),
    "hard_sigmoid": lambda x, a, b: F.hardsigmoid(x) if abs(a - 1 / 6) < 1e-6 else (x * a).add_(b).clamp_(0, 1),
    "hard_swish": lambda x, a, b: F.hardswish(x),
    "swish": lambda x, a, b: F.silu(x),
}
BINARY = {"add": torch.add, "sub": torch.sub, "mul": torch.mul, "div": torch.div, "min": torch.min, "max": torch.max}
REDUCTIONS = {"sum": torch.sum, "mean": torch.mean, "max": torch.amax, "min": torch.amin}


def _dtype(dtype: np.dtype) -> torch.dtype:
    return getattr(torch, dtype.name)


def _unary(operator: elementwise.Unary) -> Function:
    if operator.kind in UNARY:
        return lambda x: UNARY[operator.kind](x, operator.a, operator.b)
    return getattr(F, operator.kind, None) or getattr(torch, operator.kind)


def _even(pads: tuple[tuple[int, int], ...]) -> list[int] | None:
    return [before for before, _ in pads] if all(before == after for before, after in pads) else None


def _on_host(op: Op) -> Callable[[list[np.ndarray]], list[np.ndarray]]:
    builder, cpu = Builder(), select_backend("cpu")
    inputs = [builder.input(str(at), each.dtype, tuple(map(hint, each.shape))) for at, each in enumerate(op.inputs)]
    program = Program(builder.finish(builder.emit_all(op.operator, *inputs)), tuple(map(str, range(len(op.outputs)))))
    executor = Executor(optimize(program, cpu), cpu)
    return lambda arrays: list(
        executor.execute(executor.prepare({str(at): x for at, x in enumerate(arrays)})).outputs.values()
    )


def plain_program(folder: Path, precision: str) -> Program:
    """With Oarlock's choice of what is FP16, and without the fusions that need kernels of its own."""
    program = run_passes(load_program(folder), fusions(lambda op: False))
    return lower_precision(program, np.dtype("float16"), lambda op: True) if precision == "fp16" else program


class Eager:
    """Call it with NumPy inputs by name, from any thread, for NumPy outputs."""

    def __init__(self, program: Program, device: torch.device, *, channels_last: bool) -> None:
        self.body, self.device = program.body, device
        self.format = torch.channels_last if channels_last else torch.contiguous_format
        read = {value for op in self.body.ops for value in op.inputs}
        self.constants = {value: self.upload(value.data) for value in read if value.data is not None}
        for op in self.body.ops:
            if isinstance(op.operator, Weighted) and op.inputs[1] in self.constants:
                self.constants[op.inputs[1]] = self.constants[op.inputs[1]].to(_dtype(op.inputs[0].dtype))
        self.fixed = {op: self.translate(op, op.operator) for op in self.body.ops if not op.needs}
        self.on_host = {op: _on_host(op) for op, function in self.fixed.items() if not function}
        self.last_reader = {value: op for op in self.body.ops for value in op.inputs if value not in self.body.results}
        self.sizes = {op: Evaluator(op.operator.sizes()) for op in self.body.ops if op.needs}
        self.bind = lru_cache(maxsize=4096)(self.bind)

    def upload(self, array: np.ndarray) -> torch.Tensor:
        tensor = torch.from_numpy(np.require(array, requirements="CW")).to(self.device)
        return tensor.contiguous(memory_format=self.format) if tensor.ndim == 4 else tensor

    @torch.inference_mode()
    def __call__(self, inputs: dict[str, np.ndarray]) -> list[np.ndarray]:
        values, known = dict(self.constants), {}
        for value in self.body.parameters:
            values[value] = self.upload(inputs[value.name])
            known.update(zip(map(as_symbol, value.shape), inputs[value.name].shape, strict=True))
        for op in self.body.ops:
            operator, function = self.bind(op, self.sizes[op](known)) if op.needs else (op.operator, self.fixed[op])
            if function:
                values[op.outputs[0]] = function(*[values[value] for value in op.inputs])
            else:
                arrays = [values[value].cpu().numpy() if value.data is None else value.data for value in op.inputs]
                results = self.on_host[op](arrays) if op in self.on_host else run_reference(operator, arrays)
                for value, array in zip(op.outputs, results, strict=True):
                    tensor = torch.from_numpy(np.array(array, value.dtype))
                    values[value] = tensor.to(self.device) if value in self.last_reader else tensor
                    known.update(zip(map(as_symbol, value.shape), tensor.shape, strict=True))
            for value in op.inputs:
                if self.last_reader.get(value) is op:
                    values.pop(value, None)
        return [values[value].cpu().numpy() for value in self.body.results]

    def bind(self, op: Op, sizes: tuple[int, ...]) -> tuple[Operator, Function | None]:
        operator = op.operator.with_sizes(dict(zip(op.operator.sizes(), sizes, strict=True)).__getitem__)
        return operator, self.translate(op, operator)

    def translate(self, op: Op, it: Operator) -> Function | None:
        match it:
            case convolution.Conv(strides=(_, _)) if (pads := _even(it.pads)) is not None:
                return self.finished(op, lambda x, w, b: F.conv2d(x, w, b, it.strides, pads, it.dilations, it.groups))
            case convolution.ConvTranspose(strides=(_, _)) if (pads := _even(it.pads)) is not None:
                rest = it.strides, pads, it.extra or 0, it.groups, it.dilations
                return self.finished(op, lambda x, w, b: F.conv_transpose2d(x, w, b, *rest))
            case linear.MatMul():
                return self.finished(op, lambda x, w, b: x @ w if b is None else x @ w + b)
            case elementwise.Unary():
                return _unary(it)
            case elementwise.Binary() if op.output.dtype.kind == "f":
                return BINARY.get(it.kind)
            case elementwise.Cast():
                return lambda x: x.to(_dtype(it.dtype))
            case creation.Range():
                return lambda: torch.arange(it.count, dtype=_dtype(it.dtype), device=self.device)
            case Sizes():
                return lambda: torch.tensor(it.elements, dtype=_dtype(it.dtype), device=self.device).reshape(it.shape)
            case movement.Checked():
                return lambda x: x
            case movement.Reshape():
                return lambda x: x.reshape(it.shape)
            case movement.Transpose():
                return lambda x: x.permute(it.axes)
            case movement.Expand():
                return lambda x: x.expand(it.shape)
            case movement.Squeeze():
                return lambda x: x.squeeze(it.axes)
            case movement.Slice() if it.step > 0:
                return lambda x: x[(slice(None),) * it.axis + (slice(it.start, it.end, it.step),)]
            case movement.Concat():
                return lambda *parts: torch.cat(parts, it.axis)
            case reduction.Reduce() if it.kind in REDUCTIONS:
                return lambda x: REDUCTIONS[it.kind](x, it.axes, keepdim=True)
            case reduction.Softmax():
                return lambda x: x.softmax(it.axis)
            case normalization.LayerNorm():
                return lambda x, scale, bias: F.layer_norm(x, scale.shape, scale.to(x), bias.to(x), it.epsilon)
            case pooling.Pool(kind="max", window=(_, _)) if (pads := _even(it.pads)) is not None:
                return lambda x: F.max_pool2d(x, it.window, it.strides, pads, ceil_mode=it.ceil_mode)
            case pooling.Pool(kind="average", window=(_, _)) if (pads := _even(it.pads)) is not None:
                return lambda x: F.avg_pool2d(x, it.window, it.strides, pads, it.ceil_mode, not it.exclusive)
            case resize.Resize(mode="nearest", align_corners=False):
                return lambda x, *addend: sum(addend, F.interpolate(x, it.size))
        return None

    def finished(self, op: Op, product: Function) -> Function:
        """A product, and then its epilogue."""
        assert isinstance(op.operator, Weighted)
        epilogue = op.operator.epilogue
        trailing = [1] * (op.output.rank - 1 - op.operator.channel_axis % op.output.rank)
        bias, scale, shift = (
            None if vector is None else self.upload(vector.astype(op.inputs[0].dtype).reshape(-1, *shape))
            for vector, shape in [(epilogue.bias, []), (epilogue.scale, trailing), (epilogue.shift, trailing)]
        )
        activate, result_type = epilogue.activation and _unary(epilogue.activation), _dtype(op.output.dtype)

        def run(x: torch.Tensor, weights: torch.Tensor, residual: torch.Tensor | None = None) -> torch.Tensor:
            y = product(x, weights, bias)
            y = y.add_(residual) if epilogue.residual == "before" else y
            y = activate(y) if activate else y
            y = y if scale is None else torch.addcmul(shift, y, scale)
            return (y.add_(residual) if epilogue.residual == "after" else y).to(result_type)

        return run
