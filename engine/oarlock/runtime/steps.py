"""The steps of a segment. Each holds positions in the segment's table of sizes, which a request has evaluated."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from oarlock.errors import InputError
from oarlock.program.builder import run_reference
from oarlock.program.graph import Origin
from oarlock.program.operator import Operator, Update
from oarlock.program.sizes import Expr, Size
from oarlock.program.values import Array, DType, bound_empty
from oarlock.runtime.located import Traffic
from oarlock.runtime.memory import Region
from oarlock.runtime.stream import Function, Tensor


@dataclass(frozen=True)
class Label:
    """What a launch or a call is for. `nbytes` is the size of the op's inputs and outputs."""

    origin: Origin
    kind: str
    native: bool = False
    flops: Size = 0
    nbytes: Size = 0
    on_device: bool = False


Observer: TypeAlias = Callable[[Label, float], None]


@dataclass(slots=True)
class Context:
    """A segment in one request: its evaluated sizes, the memory behind its buffers, and its launch records."""

    table: Sequence[int]
    bases: Sequence[Region]
    records: Array
    traffic: Traffic
    observer: Observer | None

    def run(self, steps: Iterable[Step]) -> None:
        for step in steps:
            self.traffic.stream.control.check()
            step.run(self)


@dataclass(frozen=True)
class Place:
    """A tensor in one of the bases. From `start`, the table has its offset in bytes, its shape and its strides."""

    base: int
    start: int
    rank: int
    dtype: DType

    def address(self, context: Context) -> int:
        return context.bases[self.base].address + context.table[self.start]

    def shape(self, context: Context) -> tuple[int, ...]:
        return tuple(context.table[self.start + 1 : self.start + 1 + self.rank])

    def tensor(self, context: Context) -> Tensor:
        return Tensor(self.address(context), self.shape(context))

    def array(self, context: Context) -> Array:
        offset, *rest = context.table[self.start : self.start + 1 + 2 * self.rank]
        shape = rest[: self.rank]
        if 0 in shape:
            bound_empty("a tensor", shape)
            return np.empty(shape, self.dtype)
        memory = context.bases[self.base].array
        assert memory is not None
        return np.ndarray(shape, self.dtype, memory, offset, rest[self.rank :])


@dataclass(frozen=True)
class LaunchList:
    """Consecutive launch records, each with its offset in bytes."""

    offsets: tuple[int, ...]
    labels: tuple[Label, ...]
    on_device: bool

    def run(self, context: Context) -> None:
        if context.observer is None:
            self._launch(context, 0, len(self.offsets))
            return
        for index, label in enumerate(self.labels):
            context.traffic.stream.control.check()
            start = time.perf_counter()
            self._launch(context, index, 1)
            context.traffic.synchronize()
            context.observer(label, time.perf_counter() - start)

    def _launch(self, context: Context, first: int, count: int) -> None:
        traffic = context.traffic
        traffic.in_flight |= self.on_device
        stream = traffic.stream if self.on_device else traffic.host_stream
        if (failed := stream.launch(context.records.ctypes.data + self.offsets[first], count)) is not None:
            raise InputError(f"{self.labels[first + failed].origin}: an index is out of range")


@dataclass(frozen=True)
class HostCall:
    """Runs an operator's reference. `sizes` says where its symbolic attributes are. No outputs means in place."""

    operator: Operator
    sizes: Mapping[Expr, int]
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]
    label: Label

    def run(self, context: Context) -> None:
        start = time.perf_counter()
        operator = self.operator
        if self.sizes:
            operator = operator.with_sizes(lambda size: context.table[self.sizes[size]])
        inputs = [place.array(context) for place in self.inputs]
        try:
            if isinstance(operator, Update) and not self.outputs:
                operator.update(*inputs)
            else:
                for place, result in zip(self.outputs, run_reference(operator, inputs), strict=True):
                    target = place.array(context)
                    if target.shape != np.shape(result):
                        raise AssertionError(f"{operator} gave shape {np.shape(result)}, not {target.shape}")
                    np.copyto(target, result, casting="unsafe")
        except InputError as error:
            raise type(error)(f"{self.label.origin}: {error}") from None
        if observer := context.observer:
            observer(self.label, time.perf_counter() - start)


@dataclass(frozen=True)
class ExternalCall:
    function: Function
    inputs: tuple[Place, ...]
    outputs: tuple[Place, ...]
    label: Label

    def run(self, context: Context) -> None:
        start, traffic = time.perf_counter(), context.traffic
        traffic.in_flight = True
        inputs, outputs = ([place.tensor(context) for place in side] for side in (self.inputs, self.outputs))
        self.function(inputs, outputs, traffic.stream)
        if context.observer:
            traffic.synchronize()
            context.observer(self.label, time.perf_counter() - start)


@dataclass(frozen=True)
class HostCopy:
    source: Place
    target: Place

    def run(self, context: Context) -> None:
        np.copyto(self.target.array(context), self.source.array(context))


@dataclass(frozen=True)
class Upload:
    """Stages a host value in pinned memory and sends it on. `value` names it."""

    source: Place
    staging: Place
    target: Place
    value: str

    def run(self, context: Context) -> None:
        context.traffic.upload(self.source.array(context), self.staging.array(context), self.target.address(context))


@dataclass(frozen=True)
class Download:
    """The staged value may be read only after a Wait."""

    source: Place
    staging: Place
    value: str

    def run(self, context: Context) -> None:
        context.traffic.download(self.source.address(context), self.staging.array(context))


@dataclass(frozen=True)
class Wait:
    def run(self, context: Context) -> None:
        context.traffic.synchronize()


Step: TypeAlias = LaunchList | HostCall | ExternalCall | HostCopy | Upload | Download | Wait


def uses_device(step: Step) -> bool:
    return step.on_device if isinstance(step, LaunchList) else isinstance(step, ExternalCall | Upload | Download)
