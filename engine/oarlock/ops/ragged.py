"""Rows that fall into consecutive groups: the sequences of a LoD tensor, or the boxes of each picture.

The groups are given by their lengths or by their offsets. Both may come from a request, so they are checked on use.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from oarlock.errors import InputError
from oarlock.ops.expectations import expect_integers
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size, at_least
from oarlock.program.values import INT64, Array, Type


@dataclass(frozen=True)
class Lengths(Operator):
    """The lengths of the groups into which offsets divide so many rows."""

    rows: Size

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        count = expect_integers(rules, "LoD offsets", inputs[0])
        rules.require(at_least(count, 1), "LoD offsets must start with 0, but there are none")
        return Type(INT64, (count - 1,))

    def reference(self, *inputs: Array) -> Array:
        offsets = inputs[0].astype(INT64)
        if offsets[0] != 0 or offsets[-1] != self.rows:
            ends = f"{offsets[0]} to {offsets[-1]}"
            raise InputError(f"LoD offsets must run from 0 to the number of rows, {self.rows}, but run from {ends}")
        if (falls := np.flatnonzero(offsets[1:] < offsets[:-1])).size:
            raise InputError(f"LoD offsets must not fall, but {offsets[falls[0] + 1]} follows {offsets[falls[0]]}")
        return np.diff(offsets)


@dataclass(frozen=True)
class Offsets(Operator):
    """Where each group starts, and where the last ends."""

    def infer(self, rules: Rules, *inputs: Type) -> Type:
        return Type(INT64, (expect_integers(rules, "lengths", inputs[0]) + 1,))

    def reference(self, *inputs: Array) -> Array:
        return offsets_of(inputs[0])


def offsets_of(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths, dtype=INT64)])


def bounded(lengths: Array, most: int) -> Array:
    if (wrong := lengths[(lengths < 0) | (lengths > most)]).size:
        raise InputError(f"a length must be between 0 and {most}, not {wrong[0]}")
    return lengths.astype(INT64)


def covering(lengths: Array, rows: int) -> Array:
    """The lengths, if they account for exactly so many rows."""
    if (total := (lengths := bounded(lengths, rows)).sum()) != rows:
        raise InputError(f"the lengths must add up to the number of rows, {rows}, not to {total}")
    return lengths


def owners(lengths: Array) -> Array:
    """The group of each row."""
    return np.repeat(np.arange(len(lengths)), lengths)


def positions(lengths: Array) -> Array:
    """The place of each row within its group."""
    offsets = offsets_of(lengths)
    return np.asarray(np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths))


class Lockstep:
    """Walks all sequences at once. They are taken in `order`, longest first, so those still running are a prefix."""

    def __init__(self, starts: Array, lengths: Array, stride: int = 1, reverse: bool = False) -> None:
        self.order = np.argsort(-lengths, kind="stable")
        ordered = lengths[self.order]
        self._running = np.searchsorted(-ordered, -np.arange(lengths.max(initial=0))).tolist()
        self._first = starts[self.order] + (ordered - 1) * stride * reverse
        self._stride = -stride if reverse else stride

    def __iter__(self) -> Iterator[Array]:
        """The rows of each step."""
        return (self._first[:running] + step * self._stride for step, running in enumerate(self._running))
