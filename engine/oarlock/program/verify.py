"""Checks that a program is well formed. A failure is a fault in a lowering or a pass, not in the model."""

from oarlock.program.graph import Block, Program
from oarlock.program.sizes import Symbol, symbols_in
from oarlock.program.values import Value


class MalformedProgramError(AssertionError):
    pass


def verify(program: Program) -> None:
    """Every value and symbol is defined once, before it is used. (`make_op` has already checked each op's types.)"""
    if len(program.output_names) != len(program.body.results):
        raise MalformedProgramError("the outputs and their names differ in number")
    _verify_block(program.body, set(), set())


def _verify_block(block: Block, outer_values: set[Value], outer_symbols: set[Symbol]) -> None:
    values, symbols = {*outer_values, *block.parameters}, {*outer_symbols, *block.symbols}

    def check_defined(used: tuple[Value, ...], user: str) -> None:
        for value in used:
            if value.data is None and value not in values:
                raise MalformedProgramError(f"{user} uses {value.name or value.type} before it is defined")

    for op in block.ops:
        check_defined(op.inputs, str(op.origin))
        for inner in op.blocks:
            _verify_block(inner, values, symbols)
        if not values.isdisjoint(op.outputs) or not symbols.isdisjoint(op.symbols):
            raise MalformedProgramError(f"{op.origin} defines something a second time")
        values.update(op.outputs)
        symbols.update(op.symbols)
        used = symbols_in(size for value in op.outputs if not value.type.is_array for size in value.shape)
        if not used <= symbols or not (op.blocks or op.needs <= symbols):
            raise MalformedProgramError(f"{op.origin} uses a size before it is known")
    check_defined(block.results, "a block's result")
