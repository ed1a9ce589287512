"""Guards, gathered so that a request's sizes are tested against all of them at once."""

from collections.abc import Iterable, Mapping

from oarlock.errors import InputError
from oarlock.program.evaluation import Evaluator
from oarlock.program.rules import Guard
from oarlock.program.sizes import Expr, Symbol


class Checks:
    def __init__(self, guards: Iterable[Guard]) -> None:
        first: dict[Expr, Guard] = {}
        for guard in guards:
            first.setdefault(guard.condition, guard)
        self.guards = list(first.values())
        self.evaluate = Evaluator(first)

    def first_failure(self, sizes: Mapping[Symbol, int]) -> Guard | None:
        outcomes = self.evaluate(sizes)
        return None if all(outcomes) else self.guards[outcomes.index(0)]

    def enforce(self, sizes: Mapping[Symbol, int]) -> None:
        if self.guards and (guard := self.first_failure(sizes)):
            raise InputError(f"{guard.origin}: {guard.explain(sizes)}")
