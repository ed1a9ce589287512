"""Reads new symbols off the tensors that an op or a step has produced, and checks the rest of their types."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from oarlock.errors import InputError
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Symbol, as_symbol
from oarlock.program.values import Type, Value
from oarlock.runtime.located import Located, Traffic


@dataclass(frozen=True)
class Misfit:
    """A tensor whose type is not the one inferred. It may be passed along, but an op can only use `adapted`."""

    original: Any
    adapted: Located | None
    expected: Type

    def usable(self) -> Located:
        if self.adapted is None:
            found = f"{self.original.dtype}{list(self.original.shape)}" if hasattr(self.original, "shape") else "a list"
            raise InputError(f"for these inputs a branch or loop gives {found} where {self.expected} is needed")
        return self.adapted


def original(held: Any) -> Any:
    return held.original if isinstance(held, Misfit) else held


def usable(held: Any) -> Any:
    return held.usable() if isinstance(held, Misfit) else held


class Binder:
    def __init__(self, values: Sequence[Value], symbols: Sequence[Symbol]) -> None:
        self.values = tuple(values)
        unread = set(symbols)
        self._reads: list[tuple[int, int, Symbol]] = []
        for index, value in enumerate(values):
            for axis, size in enumerate(value.shape):
                if (symbol := as_symbol(size)) and symbol in unread:
                    unread.remove(symbol)
                    self._reads.append((index, axis, symbol))
        self._expected = Evaluator(size for value in values for size in value.shape)

    def bind(self, tensors: Sequence[Any], held: dict[Value, Any], sizes: dict[Symbol, int], traffic: Traffic) -> None:
        """Kernels trust the inferred types, so each tensor is compared with its type here first."""
        adapted = [_adapt(tensor, value.type, traffic) for tensor, value in zip(tensors, self.values, strict=True)]
        for index, axis, symbol in self._reads:
            sizes[symbol] = 0 if adapted[index] is None else adapted[index].shape[axis]
        expected, start = self._expected(sizes), 0
        for value, tensor, candidate in zip(self.values, tensors, adapted, strict=True):
            shape, start = expected[start : start + value.rank], start + value.rank
            if candidate is not None and not value.type.is_array and candidate.shape != shape:
                candidate = None
            held[value] = tensor if candidate is tensor else Misfit(tensor, candidate, value.type)


def _adapt(tensor: Any, type_: Type, traffic: Traffic) -> Any:
    """The tensor with the type's element type and rank, or None. Exports mix up [] and [1] freely."""
    if isinstance(tensor, Located) == type_.is_array:
        return None
    if type_.is_array or (tensor.dtype == type_.dtype and len(tensor.shape) == type_.rank):
        return tensor
    array = traffic.on_host(tensor)
    if array.ndim != type_.rank and array.size != 1:
        return None
    shape = array.shape if array.ndim == type_.rank else (1,) * type_.rank
    return Located.of(array.astype(type_.dtype).reshape(shape), tensor.arenas)
