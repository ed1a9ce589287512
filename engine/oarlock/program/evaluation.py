"""Turns a list of sizes into one straight-line function of their symbols."""

from collections.abc import Callable, Iterable, Mapping
from typing import cast

from oarlock.program.sizes import Applied, Atom, Expr, Size, Symbol, symbols_in

_SOURCE = {
    "floordiv": "{0} // {1} if {1} else 0",
    "negative": "1 if {0} < 0 else 0",
    "zero": "0 if {0} else 1",
    "select": "{1} if {0} else {2}",
}


class Evaluator:
    """Computes many sizes at once, each shared part only once.

    The function is Python source made of integers, fixed operators and numbered variables. No text from a model's
    file, not even a symbol's name, can get into it.
    """

    def __init__(self, sizes: Iterable[Size]) -> None:
        wanted = list(sizes)
        self.symbols = tuple(sorted(symbols_in(wanted), key=lambda symbol: symbol.serial))
        names: dict[Atom | Expr, str] = {symbol: f"s{index}" for index, symbol in enumerate(self.symbols)}
        lines = [f"def evaluate({', '.join(names.values())}):"]

        def assign(node: Atom | Expr, source: str) -> None:
            names[node] = source if source.isidentifier() else f"v{len(names)}"
            if names[node] != source:
                lines.append(f" {names[node]} = {source}")

        def name(size: Size) -> str:
            if not isinstance(size, Expr):
                return f"({int(size)})"
            if size not in names:
                terms = [
                    [f"({factor})"] * (factor != 1 or not atoms) + [names[atom] for atom in atoms]
                    for atoms, factor in size.terms.items()
                ]
                assign(size, " + ".join("*".join(term) for term in terms))
            return names[size]

        for call in _calls_in(wanted):
            arguments = [name(argument) for argument in call.arguments]
            template = _SOURCE.get(call.function)
            assign(call, template.format(*arguments) if template else f"{call.function}({', '.join(arguments)})")
        results = "".join(f"{name(size)}, " for size in wanted)
        namespace: dict[str, object] = {"__builtins__": {"min": min, "max": max}}
        exec("\n".join([*lines, f" return ({results})"]), namespace)
        self.function = cast(Callable[..., tuple[int, ...]], namespace["evaluate"])

    def __call__(self, known: Mapping[Symbol, int]) -> tuple[int, ...]:
        return self.function(*[known[symbol] for symbol in self.symbols])


def _calls_in(sizes: list[Size]) -> list[Applied]:
    """Every call under the sizes, in the order of creation, which puts each after its arguments."""
    found: set[Applied] = set()
    pending = list(sizes)
    while pending:
        if isinstance(size := pending.pop(), Expr):
            for atom in (atom for atoms in size.terms for atom in atoms):
                if isinstance(atom, Applied) and atom not in found:
                    found.add(atom)
                    pending += atom.arguments
    return sorted(found, key=lambda call: call.serial)
