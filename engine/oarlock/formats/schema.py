"""The part of Paddle's protobuf schema that Oarlock reads, built at import so that no generated code is kept.

Enumerations are read as integers and text as bytes, so that an unknown or damaged value is ours to report.
"""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is "name number type", with * after a type that repeats.
_MESSAGES = {
    "Scalar": "type 1 int32, b 2 bool, i 3 int64, r 4 double",
    "Attribute": (
        "name 1 bytes, type 2 int32, i 3 int32, f 4 float, s 5 bytes, ints 6 int32*, floats 7 float*,"
        "strings 8 bytes*, b 10 bool, bools 11 bool*, block_idx 12 int32, l 13 int64, blocks_idx 14 int32*,"
        "longs 15 int64*, float64s 16 double*, var_name 17 bytes, vars_name 18 bytes*, float64 19 double,"
        "scalar 20 Scalar, scalars 21 Scalar*"
    ),
    "Slot": "parameter 1 bytes, arguments 2 bytes*",
    "OpDesc": "inputs 1 Slot*, outputs 2 Slot*, type 3 bytes, attrs 4 Attribute*",
    "TensorDesc": "data_type 1 int32, dims 2 int64*",
    "LoDTensorDesc": "tensor 1 TensorDesc, lod_level 2 int32",
    "VarType": "type 1 int32, lod_tensor 3 LoDTensorDesc, tensor_array 4 LoDTensorDesc",
    "VarDesc": "name 1 bytes, type 2 VarType, persistable 3 bool, need_check_feed 4 bool",
    "BlockDesc": "idx 1 int32, parent_idx 2 int32, vars 3 VarDesc*, ops 4 OpDesc*",
    "ProgramDesc": "blocks 1 BlockDesc*",
}

# The field of an Attribute that holds its value, in the order of the numbers in `type`.
ATTRIBUTE_FIELDS = (
    *("i", "f", "s", "ints", "floats", "strings", "b", "bools", "block_idx", "l", "blocks_idx", "longs"),
    *("float64s", "var_name", "vars_name", "float64", "scalar", "scalars"),
)
# Values of VarType.type.
TENSOR, TENSOR_ARRAY = 7, 13


def _build_pool() -> Any:
    kinds = descriptor_pb2.FieldDescriptorProto
    file = descriptor_pb2.FileDescriptorProto(name="paddle.proto", package="paddle", syntax="proto2")
    for message_name, fields in _MESSAGES.items():
        message = file.message_type.add(name=message_name)
        for name, number, kind in map(str.split, fields.split(",")):
            label = kinds.LABEL_REPEATED if kind.endswith("*") else kinds.LABEL_OPTIONAL
            field = message.field.add(name=name, number=int(number), label=label)
            if (kind := kind.rstrip("*")) in _MESSAGES:
                field.type, field.type_name = kinds.TYPE_MESSAGE, f".paddle.{kind}"
            else:
                field.type = getattr(kinds, f"TYPE_{kind.upper()}")
    pool: Any = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return pool


_POOL = _build_pool()
ProgramDesc: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("paddle.ProgramDesc"))
TensorDesc: Any = message_factory.GetMessageClass(_POOL.FindMessageTypeByName("paddle.TensorDesc"))
