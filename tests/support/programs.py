"""Writes ProgramDesc model folders without Paddle.

    program = ProgramBuilder()
    x = program.input("x", [-1, 3, -1, -1])
    y = program.op("conv2d", {"Input": x, "Filter": np.ones((8, 3, 1, 1), "float32")}, "Output", strides=[2, 2])
    folder = program.save(tmp_path / "model", y=program.op("relu", y))

Variables are plain names. Wherever one is expected, an array becomes a parameter.
"""

import struct
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from oarlock.formats import schema
from oarlock.formats.dtypes import DTYPE_NAMES

DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}
_LIST_FIELDS = {"b": "bools", "i": "ints", "l": "longs", "f": "floats", "s": "strings"}


@dataclass
class Block:
    index: int


class ProgramBuilder:
    def __init__(self):
        self.desc = schema.ProgramDesc()
        self.parameters = {}
        self._block = self.desc.blocks.add(idx=0, parent_idx=-1)
        self._inputs = []
        self._count = 0

    def input(self, name, shape, dtype="float32", *, ragged=False):
        self.variable(name, shape, dtype, ragged=ragged, need_check_feed=True)
        self._inputs.append(name)
        return name

    def parameter(self, array, name=None):
        array = np.asarray(array)
        name = self.variable(name, array.shape, array.dtype.name, block=self.desc.blocks[0], persistable=True)
        self.parameters[name] = array
        return name

    def variable(self, name=None, shape=(), dtype="float32", *, ragged=False, is_array=False, block=None, **flags):
        """Declare a variable in the current block. Ops declare their own outputs."""
        self._count += 1
        name = name or f"v{self._count}"
        declared = (block or self._block).vars.add(name=name.encode(), **flags).type
        declared.type = schema.TENSOR_ARRAY if is_array else schema.TENSOR
        described = declared.tensor_array if is_array else declared.lod_tensor
        described.lod_level, described.tensor.data_type = int(ragged), DTYPE_CODES[dtype]
        described.tensor.dims.extend(shape)
        return name

    def op(self, type_, inputs=None, outputs="Out", **attributes):
        """Append an op, and return the name of its one output, or a list of the names of all.

        `inputs` maps slots to a variable or a list of them; anything else goes in slot X. `outputs` is slot names with
        spaces between, or maps each slot to a number of new variables or to the names of existing ones.
        """
        op = self._block.ops.add(type=type_.encode())
        for slot, given in (inputs if isinstance(inputs, dict) else {} if inputs is None else {"X": inputs}).items():
            names = [item if isinstance(item, str) else self.parameter(item) for item in _as_list(given)]
            op.inputs.add(parameter=slot.encode(), arguments=[name.encode() for name in names])
        written = []
        for slot, given in (dict.fromkeys(outputs.split(), 1) if isinstance(outputs, str) else outputs).items():
            names = [self.variable() for _ in range(given)] if isinstance(given, int) else _as_list(given)
            op.outputs.add(parameter=slot.encode(), arguments=[name.encode() for name in names])
            written += names
        for name, value in attributes.items():
            field, value = _attribute(value)
            op.attrs.add(name=name.encode(), type=schema.ATTRIBUTE_FIELDS.index(field), **{field: value})
        return written[0] if len(written) == 1 else written

    def binary(self, type_, x, y, **attributes):
        return self.op(type_, {"X": x, "Y": y}, **attributes)

    def constant(self, value, shape=(1,), dtype="float32"):
        return self.op("fill_constant", value=float(value), shape=list(shape), dtype=DTYPE_CODES[dtype])

    def assign(self, target, value):
        return self.op("assign", value, {"Out": target})

    @contextmanager
    def block(self):
        """Ops go in a new block, which is then the `sub_block` attribute of an op."""
        outer = self._block
        self._block = self.desc.blocks.add(idx=len(self.desc.blocks), parent_idx=outer.idx)
        yield Block(self._block.idx)
        self._block = outer

    @contextmanager
    def loop(self, condition):
        """A `while` op. Its body should `assign` to the condition and to whatever else it carries."""
        with self.block() as body:
            yield
        self.op("while", {"Condition": condition}, {}, sub_block=body)

    @contextmanager
    def when(self, condition):
        with self.block() as body:
            yield
        self.op("conditional_block", {"Cond": condition}, {}, sub_block=body, is_scalar_condition=True)

    def save(self, folder, /, *outputs, separate=False, **named):
        """Write the folder and return it. Outputs given by keyword get that name. Without any, it has no feed ops
        either, like a training program. `separate` gives Paddle 1's layout: __model__, and a file for each parameter.
        """
        fetched = [*outputs, *(self.assign(self.variable(name), value) for name, value in named.items())]
        for column, name in enumerate(self._inputs if fetched else ()):
            self.op("feed", "feed", {"Out": name}, col=column)
        for column, name in enumerate(fetched):
            self.op("fetch", name, {"Out": "fetch"}, col=column)
        folder = Path(folder)
        folder.mkdir(parents=True, exist_ok=True)
        (folder / ("__model__" if separate else "model.pdmodel")).write_bytes(self.desc.SerializeToString())
        tensors = {name: tensor_bytes(array) for name, array in sorted(self.parameters.items())}
        if tensors and not separate:
            tensors = {"model.pdiparams": b"".join(tensors.values())}
        for name, content in tensors.items():
            (folder / name).write_bytes(content)
        return folder


def tensor_bytes(array, shape=None, dtype=None):
    """A tensor as parameter files hold it. `shape` and `dtype` replace the true ones in its header."""
    dims = array.shape if shape is None else shape
    header = schema.TensorDesc(data_type=DTYPE_CODES[dtype or array.dtype.name], dims=dims).SerializeToString()
    return struct.pack("<IQIi", 0, 0, 0, len(header)) + header + array.tobytes()


def _as_list(given):
    return list(given) if isinstance(given, list | tuple) else [given]


def _attribute(value):
    """The field that holds such a value, and the value as it holds it."""
    if isinstance(value, Block):
        return "block_idx", value.index
    if isinstance(value, list | tuple):
        fields, items = zip(*map(_attribute, value), strict=True) if value else (["i"], [])
        return _LIST_FIELDS["f" if "f" in fields else "l" if "l" in fields else fields[0]], items
    if isinstance(value, str):
        return "s", value.encode()
    if isinstance(value, bool):
        return "b", value
    if isinstance(value, int | np.integer):
        return "i" if abs(value) < 2**31 else "l", int(value)
    return "f", float(value)
