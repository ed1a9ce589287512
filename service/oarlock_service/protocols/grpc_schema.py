"""The messages of the Open Inference Protocol, Triton's extensions and the health service, as far as Oarlock uses them.

They are built at import in a pool of their own, so no generated code is kept, and no client library's names collide.
"""

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

INFERENCE_SERVICE, HEALTH_SERVICE = "inference.GRPCInferenceService", "grpc.health.v1.Health"

# Each field is "name number type". A type that repeats ends in *, and {type} is a map from strings.
_MESSAGES = {
    "Empty": "",
    "Live": "live 1 bool",
    "Ready": "ready 1 bool",
    "ModelName": "name 1 string, version 2 string",
    "ServerMetadata": "name 1 string, version 2 string, extensions 3 string*",
    "TensorMetadata": "name 1 string, datatype 2 string, shape 3 int64*",
    "ModelMetadata": (
        "name 1 string, versions 2 string*, platform 3 string, inputs 4 TensorMetadata*, outputs 5 TensorMetadata*,"
        "properties 6 {string}"
    ),
    "Parameter": "flag 1 bool, integer 2 int64, text 3 string, real 4 double, unsigned 5 uint64",
    "Contents": (
        "bools 1 bool*, ints 2 int32*, int64s 3 int64*, uints 4 uint32*, uint64s 5 uint64*, floats 6 float*,"
        "doubles 7 double*, strings 8 bytes*"
    ),
    "Tensor": "name 1 string, datatype 2 string, shape 3 int64*, parameters 4 {Parameter}, contents 5 Contents",
    "RequestedOutput": "name 1 string, parameters 2 {Parameter}",
    "InferRequest": (
        "model_name 1 string, model_version 2 string, id 3 string, parameters 4 {Parameter}, inputs 5 Tensor*,"
        "outputs 6 RequestedOutput*, raw_input_contents 7 bytes*"
    ),
    "InferResponse": (
        "model_name 1 string, model_version 2 string, id 3 string, outputs 5 Tensor*, raw_output_contents 6 bytes*"
    ),
    "StreamResponse": "error_message 1 string, infer_response 2 InferResponse",
    "ConfigInput": "name 1 string, data_type 2 DataType, dims 4 int64*",
    "ConfigOutput": "name 1 string, data_type 2 DataType, dims 3 int64*",
    "ConfigParameter": "string_value 1 string",
    "Config": (
        "name 1 string, platform 2 string, max_batch_size 4 int32, input 5 ConfigInput*, output 6 ConfigOutput*,"
        "dynamic_batching 11 Empty, parameters 14 {ConfigParameter}, backend 17 string"
    ),
    "ModelConfig": "config 1 Config",
    "Total": "count 1 uint64, ns 2 uint64",
    "RequestTotals": (
        "success 1 Total, fail 2 Total, queue 3 Total, compute_input 4 Total, compute_infer 5 Total,"
        "compute_output 6 Total, cache_hit 7 Total, cache_miss 8 Total"
    ),
    "BatchTotals": "batch_size 1 uint64, compute_input 2 Total, compute_infer 3 Total, compute_output 4 Total",
    "VersionStatistics": (
        "name 1 string, version 2 string, last_inference 3 uint64, inference_count 4 uint64,"
        "execution_count 5 uint64, inference_stats 6 RequestTotals, batch_stats 7 BatchTotals*"
    ),
    "ModelStatistics": "model_stats 1 VersionStatistics*",
    "IndexRequest": "ready 2 bool",
    "IndexEntry": "name 1 string, version 2 string, state 3 string, reason 4 string",
    "Index": "models 1 IndexEntry*",
    # Field 1 is the repository's name for Triton, and the model's for KServe.
    "ControlRequest": "first_name 1 string, model_name 2 string, parameters 3 {Parameter}",
    "ControlResponse": "model_name 1 string, done 2 bool",
    "HealthRequest": "service 1 string",
    "HealthResponse": "status 1 int32",
}
_DATA_TYPES = (
    *("INVALID", "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64"),
    *("FP16", "FP32", "FP64", "STRING"),
)
CONTENTS_FIELDS = {
    "BOOL": "bools",
    "INT64": "int64s",
    "UINT64": "uint64s",
    "FP32": "floats",
    "FP64": "doubles",
    "BYTES": "strings",
    **{f"INT{n}": "ints" for n in (8, 16, 32)},
    **{f"UINT{n}": "uints" for n in (8, 16, 32)},
}

_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(message: descriptor_pb2.DescriptorProto, name: str, number: str, kind: str) -> None:
    field = message.field.add(name=name, number=int(number), label=_Field.LABEL_OPTIONAL)
    if kind.endswith(("*", "}")):
        field.label = _Field.LABEL_REPEATED
    if values := re.fullmatch(r"{(\w+)}", kind):
        entry = message.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        _add_field(entry, "key", "1", "string")
        _add_field(entry, "value", "2", values[1])
        field.type_name = entry.name
    elif kind[0].isupper():
        field.type_name = kind.rstrip("*")
    else:
        field.type = getattr(_Field, f"TYPE_{kind.rstrip('*').upper()}")


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="inference.proto", package="inference", syntax="proto3")
    values = [{"name": f"TYPE_{name}", "number": number} for number, name in enumerate(_DATA_TYPES)]
    file.enum_type.add(name="DataType", value=values)
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for field in filter(None, fields.split(",")):
            _add_field(message, *field.split())
        if name == "Parameter":
            message.oneof_decl.add(name="choice")
            for choice in message.field:
                choice.oneof_index = 0
    classes = message_factory.GetMessages([file], descriptor_pool.DescriptorPool())
    return {name: classes[f"inference.{name}"] for name in _MESSAGES}


MESSAGES = _build()
