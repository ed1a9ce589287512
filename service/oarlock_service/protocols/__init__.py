"""The codecs: a protocol's messages to tensors, pictures and options, and back. None of them knows a transport.

v2, v1         the Open Inference Protocol and `:predict`, with `metadata`; `v2_pictures` reads their BYTES tensors
picture        Oarlock's own protocol for pictures, with `upload`
paddlex/       PaddleX's routes;  `paddlehub` is its forerunner's
"""
