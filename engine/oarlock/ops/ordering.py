"""Ops that compare the elements along an axis with each other."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from oarlock.errors import ModelError
from oarlock.ops.movement import check_axes, plain
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size, all_of, at_least, equal, hint
from oarlock.program.values import INT64, Array, Type


@dataclass(frozen=True)
class TopK(Operator):
    """The largest or smallest elements along the last axis, in order, and their indices. Sorting takes them all.

    NaN is larger than any number. Of equal elements, the one with the lower index comes first.
    """

    count: Size
    largest: bool

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        (x,) = inputs
        check_axes([0], x)
        rules.require(at_least(x.shape[-1], self.count), "{} elements cannot be taken from {}", self.count, x.shape[-1])
        shape = (*x.shape[:-1], self.count)
        return Type(x.dtype, shape), Type(INT64, shape)

    def reference(self, *inputs: Array) -> Sequence[Array]:
        (x,), (count,) = inputs, plain([self.count])
        keys = x if not self.largest else -x if x.dtype.kind == "f" else ~x
        if x.dtype.kind == "f" and np.isnan(x).any():
            indices = np.lexsort((keys, np.isnan(x) != self.largest))[..., :count]
        elif 0 < count < x.shape[-1] // 8:
            indices = _first_few(keys, count)
        else:
            indices = np.argsort(keys, kind="stable")[..., :count]
        return np.take_along_axis(x, indices, -1), indices


def _first_few(keys: Array, count: int) -> Array:
    """The start of a stable argsort, without sorting the rest."""
    last = np.partition(keys, count - 1)[..., count - 1 : count]
    chosen = keys <= last
    if np.count_nonzero(chosen) > last.size * count:
        tied = keys == last
        room = count - np.count_nonzero(keys < last, axis=-1, keepdims=True)
        chosen &= ~tied | (tied.cumsum(-1) <= room)
    indices = (np.flatnonzero(chosen) % keys.shape[-1]).reshape(*keys.shape[:-1], count)
    return np.take_along_axis(indices, np.argsort(np.take_along_axis(keys, indices, -1), kind="stable"), -1)


@dataclass(frozen=True)
class Unique(Operator):
    """Groups equal rows. Outputs: where each group first appears, each row's group, and each group's size.

    Groups are in ascending order or in order of appearance, or else are the runs of neighbouring equal rows.
    """

    order: Literal["ascending", "appearance", "runs"]

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        (x,) = inputs
        check_axes([0], x)
        groups = Type(INT64, (rules.unknown(hint(x.shape[0])),))
        return groups, Type(INT64, x.shape[:1]), groups

    def reference(self, *inputs: Array) -> Sequence[Array]:
        (x,) = inputs
        if self.order == "runs":
            starts = np.ones(len(x), bool)
            starts[1:] = (x[1:] != x[:-1]).any(tuple(range(1, x.ndim)))
            x = starts.cumsum()
        _, firsts, groups, sizes = np.unique(x, True, True, True, axis=0)
        order = np.argsort(firsts) if self.order == "appearance" else np.arange(len(firsts))
        return firsts[order], np.argsort(order)[groups.ravel()], sizes[order]


@dataclass(frozen=True)
class SearchSorted(Operator):
    """Where each of the second input would go in the first: one sorted row, or one for each of its own rows."""

    side: Literal["left", "right"]

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        rows, values = inputs
        if rows.rank != 1:
            if not 0 < rows.rank == values.rank:
                raise ModelError(f"{values} cannot be looked up in {rows}")
            agree = all_of(*map(equal, rows.shape[:-1], values.shape))
            rules.require(agree, "shape {} cannot be looked up in {}", values.shape, rows.shape)
        return Type(INT64, values.shape)

    def reference(self, *inputs: Array) -> Array:
        rows, values = inputs
        places = np.empty(values.shape, INT64)
        for row in np.ndindex(rows.shape[:-1]):
            places[row] = np.searchsorted(rows[row], values[row], self.side)
        return places
