"""A pytest plugin for a process that runs under AddressSanitizer.

It loads the instrumented library, gives every buffer in an arena a place of its own, and poisons the gaps between them
while a segment runs. Without that, a kernel could overrun one tensor into the next unseen.
"""

import ctypes
import os

from oarlock.planning import assembly
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import ceildiv
from oarlock.runtime import native
from oarlock.runtime.plan import Segment
from oarlock.runtime.steps import Context

GAP = 512
_process = ctypes.CDLL(None)
_spans_of_segment, _spans_of_run, _spans_of_context = {}, {}, {}
_assemble, _evaluate, _enter, _run = assembly.Assembler.assemble, Segment.evaluate, Segment.enter, Context.run


def _mark(name, address, size):
    getattr(_process, f"__asan_{name}_memory_region")(ctypes.c_void_p(address), ctypes.c_size_t(size))


def pack(buffers):
    offsets, end = {}, GAP
    for buffer in buffers:
        offsets[buffer] = end
        end = end + ceildiv(buffer.size, GAP) * GAP + GAP
    return offsets, end


def assemble(self, *arguments):
    segment = _assemble(self, *arguments)
    spans = [size for buffer, offset in self._offsets.items() for size in (offset, buffer.size)]
    _spans_of_segment[segment] = Evaluator(spans)
    return segment


def evaluate(self, sizes):
    sized = _evaluate(self, sizes)
    _spans_of_run[id(sized)] = _spans_of_segment[self](sizes)
    return sized


def enter(self, sized, *arguments):
    context = _enter(self, sized, *arguments)
    _spans_of_context[id(context)] = _spans_of_run[id(sized)]
    return context


def run(context, steps):
    if not (spans := _spans_of_context[id(context)]):
        return _run(context, steps)
    start, size = context.bases[0].address, context.table[0]
    _mark("poison", start, size)
    for offset, length in zip(spans[::2], spans[1::2], strict=True):
        _mark("unpoison", start + offset, length)
    try:
        return _run(context, steps)
    finally:
        _mark("unpoison", start, size)


native._FILE_NAME = os.environ["SANITIZED_LIBRARY"]
assembly.pack, assembly.Assembler.assemble = pack, assemble
Segment.evaluate, Segment.enter, Context.run = evaluate, enter, run
