"""The loop over time of one direction of one recurrent layer. The inputs' share of the gates is computed beforehand."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from oarlock.ops.expectations import expect_integers, expect_shape
from oarlock.ops.ragged import Lockstep, bounded, covering, offsets_of
from oarlock.program.operator import Operator
from oarlock.program.rules import Rules
from oarlock.program.sizes import Size
from oarlock.program.values import Array, Type

ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    "identity": lambda x: x,
    "sigmoid": lambda x: np.tanh(x * 0.5) * 0.5 + 0.5,
    "tanh": np.tanh,
    "relu": lambda x: np.maximum(x, 0),
}


@dataclass(frozen=True)
class Recurrence(Operator):
    """Takes gates, lengths, weights [width, gates * width], `vectors` [vectors, width], and each state [n, width].

    The gates are [steps, n, gates * width] or, for sequences laid end to end, [rows, gates * width]. Gives each state
    at every step, zero beyond a sequence's end, and then each state after the sequence's last step.
    """

    reverse: bool

    gates: ClassVar[int]
    states: ClassVar[int] = 1

    @property
    def vectors(self) -> int:
        return 0

    def step(self, gates: Array, weights: Array, vectors: Array, *state: Array) -> Sequence[Array]:
        raise NotImplementedError

    def infer(self, rules: Rules, *inputs: Type) -> Sequence[Type]:
        gates, lengths, weights, vectors, *state = inputs
        rules.same(len(state), self.states, "there are {} initial states instead of {}")
        count = expect_integers(rules, "the lengths", lengths)
        width, _ = expect_shape(rules, "the recurrent weights", weights, None, None)
        expect_shape(rules, "the recurrent weights", weights, width, self.gates * width)
        expect_shape(rules, "the recurrent bias", vectors, self.vectors, width)
        steps = (None, count) if gates.rank == 3 else (None,)
        *rows, _ = expect_shape(rules, "the input's projection", gates, *steps, self.gates * width)
        for type_ in state:
            expect_shape(rules, "the initial state", type_, count, width)
        return [Type(gates.dtype, shape) for shape in ((*rows, width), (count, width)) for _ in state]

    def reference(self, *inputs: Array) -> Sequence[Array]:
        gates, lengths, weights, vectors, *initial = inputs
        if gates.ndim == 3:
            walk = Lockstep(np.arange(len(lengths)), bounded(lengths, len(gates)), len(lengths), self.reverse)
        else:
            lengths = covering(lengths, len(gates))
            walk = Lockstep(offsets_of(lengths)[:-1], lengths, 1, self.reverse)
        shape = (*gates.shape[:-1], len(weights))
        gates = gates.reshape(int(np.prod(shape[:-1])), gates.shape[-1])
        weights = np.ascontiguousarray(weights)
        history = np.zeros((self.states, len(gates), len(weights)), gates.dtype)
        state = np.stack(initial)[:, walk.order]
        for rows in walk:
            running = state[:, : len(rows)]
            running[...] = self.step(gates.take(rows, axis=0), weights, vectors, *running)
            history[:, rows] = running
        return *history.reshape(self.states, *shape), *state[:, np.argsort(walk.order)]

    def flops(self, inputs: Sequence[Type], outputs: Sequence[Type]) -> Size:
        return 2 * inputs[0].count * inputs[2].shape[0]


@dataclass(frozen=True)
class SimpleRnn(Recurrence):
    activation: str

    gates = 1

    def step(self, gates: Array, weights: Array, vectors: Array, *state: Array) -> Sequence[Array]:
        return (ACTIVATIONS[self.activation](gates + state[0] @ weights),)


@dataclass(frozen=True)
class Lstm(Recurrence):
    """Gates: input, forget, candidate, output. States: hidden, cell. Peepholes: input, forget, output."""

    peepholes: bool = False
    gate_activation: str = "sigmoid"
    candidate_activation: str = "tanh"
    cell_activation: str = "tanh"

    gates = 4
    states = 2

    @property
    def vectors(self) -> int:
        return 3 * self.peepholes

    def step(self, gates: Array, weights: Array, vectors: Array, *state: Array) -> Sequence[Array]:
        hidden, cell = state
        gate = ACTIVATIONS[self.gate_activation]
        sums = _by_gate(gates + hidden @ weights, 4)
        admit, forget = gate(sums[:2] + vectors[:2, None] * cell if self.peepholes else sums[:2])
        cell = forget * cell + admit * ACTIVATIONS[self.candidate_activation](sums[2])
        emit = gate(sums[3] + vectors[2] * cell if self.peepholes else sums[3])
        return emit * ACTIVATIONS[self.cell_activation](cell), cell


@dataclass(frozen=True)
class Gru(Recurrence):
    """Gates: reset, update, candidate. Reset scales the state's product with the weights, plus its bias: the vector."""

    gates = 3

    @property
    def vectors(self) -> int:
        return 1

    def step(self, gates: Array, weights: Array, vectors: Array, *state: Array) -> Sequence[Array]:
        given, own = _by_gate(gates, 3), _by_gate(state[0] @ weights, 3)
        reset, update = ACTIVATIONS["sigmoid"](given[:2] + own[:2])
        candidate = np.tanh(given[2] + reset * (own[2] + vectors[0]))
        return (candidate + update * (state[0] - candidate),)


@dataclass(frozen=True)
class EarlyResetGru(Recurrence):
    """Gates: update, reset, candidate. Reset scales the state before it meets the weights.

    The update gate is the candidate's share of the new state or, if `update_keeps`, the old state's.
    """

    update_keeps: bool
    gate_activation: str
    candidate_activation: str

    gates = 3

    def step(self, gates: Array, weights: Array, vectors: Array, *state: Array) -> Sequence[Array]:
        hidden, split = state[0], 2 * len(weights)
        update, reset = _by_gate(ACTIVATIONS[self.gate_activation](gates[:, :split] + hidden @ weights[:, :split]), 2)
        candidate = ACTIVATIONS[self.candidate_activation](gates[:, split:] + (reset * hidden) @ weights[:, split:])
        start, goal = (candidate, hidden) if self.update_keeps else (hidden, candidate)
        return (start + update * (goal - start),)


def _by_gate(sums: Array, gates: int) -> Array:
    return sums.reshape(len(sums), gates, sums.shape[1] // gates).swapaxes(0, 1)
