"""Finds input sizes that a model accepts, by trying them against its guards."""

from collections.abc import Iterator, Mapping, Sequence

from oarlock.program.sizes import Symbol
from oarlock.runtime.checks import Checks

_REACH = 64
_ROUND_SIZES = (128, 192, 224, 256, 320, 384, 416, 512, 608, 640, 768, 1024)
_SMALL_SIZE = 64
_MAX_TRIALS = 3000


def nearest_sizes(checks: Checks, sizes: Mapping[Symbol, int]) -> dict[Symbol, int] | None:
    """Sizes that pass every guard, reached by moving one at a time as little as it takes. None if none is found."""
    evaluate = checks.evaluate
    positions = {symbol: index for index, symbol in enumerate(evaluate.symbols)}
    current = [sizes[symbol] for symbol in evaluate.symbols]
    trials = 0
    while not all(outcomes := evaluate.function(*current)):
        failed = [guard for guard, passed in zip(checks.guards, outcomes, strict=True) if not passed]
        moves = []
        for symbol in failed[0].condition.symbols:
            index, trial = positions[symbol], current.copy()
            beyond_reach = sum(symbol not in guard.condition.symbols for guard in failed)
            for size in _candidates(symbol, current[index], current):
                trial[index] = size
                trials += 1
                failures = evaluate.function(*trial).count(0)
                # Of equal moves, prefer the one to a size that the model's file declares.
                undeclared = not (symbol.declared and size == symbol.hint)
                moves.append((failures, abs(size - current[index]), undeclared, -index, size))
                if failures <= beyond_reach:
                    break
        failures, _, _, index, size = min(moves)
        if failures >= len(failed) or trials > _MAX_TRIALS:
            return None
        current[-index] = size
    for index, symbol in enumerate(evaluate.symbols):
        if current[index] != sizes[symbol]:
            current[index] = _roundest(checks, current, index, 1 if current[index] > sizes[symbol] else -1)
    return {**sizes, **dict(zip(evaluate.symbols, current, strict=True))}


def example_sizes(checks: Checks, shapes: Sequence[Sequence[Symbol]]) -> dict[Symbol, int] | None:
    """Small sizes that work: those that the file declares, a batch of one, and the same size on the other open axes."""
    for size in (_SMALL_SIZE, *_ROUND_SIZES):
        start = {
            symbol: symbol.hint if symbol.declared or symbol.hint < _SMALL_SIZE else size
            for shape in shapes
            for symbol in shape
        }
        if found := nearest_sizes(checks, start):
            return found
    return None if any(shapes) else {}


def _roundest(checks: Checks, sizes: Sequence[int], index: int, direction: int) -> int:
    """Strides round up, so working sizes come in short runs such as 733 to 736. Users expect the round one.

    That is the run's size with the most factors of two. A run with no end nearby starts at a bound, which is kept.
    """
    trial, run = list(sizes), list[int]()
    while len(run) <= _REACH and trial[index] >= 1 and all(checks.evaluate.function(*trial)):
        run.append(trial[index])
        trial[index] += direction
    return max(run, key=lambda size: size & -size) if len(run) <= _REACH and trial[index] >= 1 else sizes[index]


def _candidates(symbol: Symbol, size: int, others: Sequence[int]) -> Iterator[int]:
    pool = {*range(size - _REACH, size + _REACH + 1), *_ROUND_SIZES, *others, symbol.hint}
    return iter(sorted((each for each in pool if each >= 1), key=lambda each: (abs(each - size), -each)))
