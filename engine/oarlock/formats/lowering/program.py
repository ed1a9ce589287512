"""Lowers a whole program: its inputs and parameters, its ops, and its outputs."""

from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence

from oarlock.errors import ModelError
from oarlock.formats.dtypes import numpy_dtype
from oarlock.formats.lowering import families  # noqa: F401 (importing them fills the registry)
from oarlock.formats.lowering.block import lower_block
from oarlock.formats.lowering.namespace import Namespace, Shared
from oarlock.formats.lowering.registry import find_entry
from oarlock.formats.lowering.structure import make_explicit
from oarlock.formats.records import PaddleOp, PaddleProgram
from oarlock.program.builder import Builder
from oarlock.program.graph import Program
from oarlock.program.values import INT64, Array, Value, constant

_LOWERINGS_PER_OP = 48


def lower_program(
    source: PaddleProgram, parameters: Mapping[str, Array], outputs: Sequence[tuple[str, str]], *, optional_inputs: bool
) -> Program:
    """`outputs` pairs public names with variables."""
    fetched = [variable for _, variable in outputs]
    body, live = make_explicit(source.body, fetched, source.is_pir)
    ops = list(body.walk())
    used = {*fetched, *_read_by(ops, source.is_pir)}
    shared = Shared(source.is_pir, source.is_translated, live, used, _LOWERINGS_PER_OP * len(ops))
    namespace = Namespace(shared, Builder(), ChainMap(dict(body.variables)))
    for name in source.parameters:
        if name in parameters:
            namespace.bind(name, constant(parameters[name], name=name))
        else:
            namespace.bindings[name] = f"the parameter {name} is missing from the model's weights"
    try:
        for name, variable in source.inputs.items():
            _add_input(namespace, name, variable)
        lower_block(namespace, body)
        results = _results(namespace, source, outputs)
    except ModelError as error:
        raise ModelError(f"{source.path}: {error}. Export the model again") from None
    return Program(namespace.builder.finish(list(results.values())), tuple(results), optional_inputs=optional_inputs)


def _read_by(ops: Sequence[PaddleOp], is_pir: bool) -> Iterator[str]:
    """What the supported ops read. The others include backward ops, which read outputs that inference never needs."""
    for op in ops:
        if find_entry(op.type, is_pir):
            yield from op.reads
            yield from (name for block in op.blocks for name in block.results)


def _add_input(namespace: Namespace, name: str, variable: str) -> None:
    declared = namespace.declared(variable)
    if declared.is_array or not declared.dtype:
        raise ModelError(f"the input {name} is not declared as a tensor")
    value = namespace.builder.input(name, numpy_dtype(declared.dtype), declared.shape)
    namespace.bind(variable, value, namespace.builder.input(f"{name}.lod", INT64, [-1]) if declared.is_ragged else None)


def _results(namespace: Namespace, source: PaddleProgram, outputs: Sequence[tuple[str, str]]) -> dict[str, Value]:
    """The offsets of ragged outputs come last, so that the others keep the positions that Paddle gives them."""
    results: dict[str, Value] = {}
    offsets: dict[str, Value] = {}
    # PIR declares no output as ragged.
    may_be_ragged = source.is_pir and any(variable.is_ragged for variable in source.body.variables.values())
    for position, (name, variable) in enumerate(outputs):
        name = f"{name}.{position}" if name in results else name
        results[name] = namespace.value(variable)
        if results[name].type.is_array:
            raise ModelError(f"the output {name} is a tensor array; stack or concatenate it")
        if (may_be_ragged or namespace.declared(variable).is_ragged) and (
            found := namespace.binding(variable).offsets
        ) is not None:
            offsets[f"{name}.lod"] = found
    return results | offsets
