"""Where a tensor's elements lie in memory. Axes keep their meaning (NCHW); only the strides change."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TypeAlias

from oarlock.program.sizes import Shape, Size, equal, hint, product, select

Order: TypeAlias = tuple[int, ...]
"""The axes from the outermost in memory to the innermost."""

CHANNELS_LAST: Order = (0, 2, 3, 1)


def row_major(rank: int) -> Order:
    return tuple(range(rank))


@dataclass(frozen=True)
class Layout:
    """Strides and offset count elements. The stride of an axis of size 1 means nothing."""

    shape: Shape
    strides: Shape
    offset: Size = 0

    @staticmethod
    def dense(shape: Shape, order: Order | None = None) -> Layout:
        strides: list[Size] = [0] * len(shape)
        step: Size = 1
        for axis in reversed(order or row_major(len(shape))):
            strides[axis] = step
            step = step * shape[axis]
        return Layout(shape, tuple(strides))

    def is_dense(self, order: Order | None = None) -> bool:
        runs = self.permuted(order or row_major(len(self.shape))).runs()
        return not runs or (len(runs) == 1 and runs[0][1] == 1)

    def pitch(self, order: Order) -> Size | None:
        """The distance between rows (pixels, if channels are last), if that is all that keeps it from being dense."""
        *outer, inner = order
        if self.shape[inner] != 1 and self.strides[inner] != 1:
            return None
        rows = self.permuted(tuple(outer)).runs()
        return self.shape[inner] if not rows else rows[0][1] if len(rows) == 1 else None

    def likely_order(self) -> Order:
        return tuple(sorted(range(len(self.shape)), key=lambda axis: -abs(hint(self.strides[axis]))))

    def runs(self) -> list[tuple[Size, Size]]:
        """Size and stride of each stretch of neighbouring axes that can be walked as one."""
        runs: list[tuple[Size, Size]] = []
        for size, stride in zip(self.shape, self.strides, strict=True):
            if size == 1:
                continue
            if runs and runs[-1][1] == stride * size:
                runs[-1] = (runs[-1][0] * size, stride)
            else:
                runs.append((size, stride))
        return runs

    def permuted(self, axes: Order) -> Layout:
        return Layout(tuple(self.shape[a] for a in axes), tuple(self.strides[a] for a in axes), self.offset)

    def narrowed(self, axis: int, start: Size, size: Size, step: Size = 1) -> Layout:
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = size, strides[axis] * step
        return Layout(tuple(shape), tuple(strides), self.offset + start * self.strides[axis])

    def broadcast(self, shape: Shape) -> Layout:
        """An axis that may or may not be 1 gets a stride that is 0 when it is."""
        added = len(shape) - len(self.shape)
        strides = (
            stride if size == wanted else select(equal(size, 1), 0, stride)
            for size, stride, wanted in zip(self.shape, self.strides, shape[added:], strict=True)
        )
        return Layout(shape, (*[0] * added, *strides), self.offset)

    def reshaped(self, shape: Shape) -> Layout | None:
        """The same elements in row-major order under another shape, if strides can say so."""
        strides: list[Size] = []
        runs = self.runs() or [(1, 1)]
        for index, (size, stride) in enumerate(runs):
            start = len(strides)
            ends = (end for end in range(start, len(shape) + 1) if product(shape[start:end]) == size)
            # The counts are equal, so whatever is left belongs to the last run.
            end = len(shape) if index == len(runs) - 1 else next(ends, None)
            if end is None:
                return None
            strides += [step * stride for step in Layout.dense(shape[start:end]).strides]
        return Layout(shape, tuple(strides), self.offset)
