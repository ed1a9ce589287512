"""Guard bytes round every tensor of a plan, which the emulator lets no kernel read or write."""

from dataclasses import dataclass

import numpy as np

from oarlock.backends.cuda.memory import DeviceAllocator
from oarlock.planning import assembly
from oarlock.planning.launching import View
from oarlock.program.layout import Layout
from oarlock.program.sizes import ceildiv
from oarlock.runtime.located import Traffic
from oarlock.runtime.memory import ALIGNMENT, Space
from tests.cuda.double.memory import POISON

GUARD = 512


@dataclass(frozen=True)
class Fence:
    """The first step of a segment. It also fills the tensors with NaN, to expose what no kernel writes."""

    memory: object
    places: list

    def run(self, context):
        for place in self.places:
            address, size = place.address(context), context.table[place.start + 1]
            self.memory.fence(address - GUARD, 0, GUARD)
            self.memory.fence(address, size, GUARD)
            self.memory.bytes(address, size)[:] = POISON


def add_guards(monkeypatch, memory):
    assemble, write, take = assembly.Assembler.assemble, DeviceAllocator.write, Traffic.take

    def spread_out(buffers):
        offsets, end = {}, GUARD
        for buffer in buffers:
            offsets[buffer], end = end, end + ceildiv(buffer.size, ALIGNMENT) * ALIGNMENT + GUARD
        return offsets, end

    def assemble_with_fences(assembler, drafts, *rest):
        on_device = (buffer for buffer in assembler._offsets if buffer.space is Space.DEVICE)
        views = [View(buffer, np.dtype("uint8"), Layout.dense((buffer.size,))) for buffer in on_device]
        return assemble(assembler, [lambda _: Fence(memory, [*map(assembler.place, views)]), *drafts], *rest)

    def write_with_fence(allocator, region, data):
        memory.fence(region.address, data.size, ALIGNMENT)
        write(allocator, region, data)

    def take_with_fence(traffic, arenas, on_device, nbytes):
        """Memory between two stages belongs to no plan, and may lie where an earlier run had its guards."""
        region = take(traffic, arenas, on_device, nbytes)
        if on_device:
            memory.fence(region.address, nbytes, 0)
        return region

    monkeypatch.setattr(Traffic, "take", take_with_fence)
    monkeypatch.setattr(assembly, "pack", spread_out)
    monkeypatch.setattr(assembly.Assembler, "assemble", assemble_with_fences)
    monkeypatch.setattr(DeviceAllocator, "write", write_with_fence)
