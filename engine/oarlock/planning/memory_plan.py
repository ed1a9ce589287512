"""The memory plan: an offset in the arena for each buffer, valid at every size."""

from collections.abc import Sequence

from oarlock.planning.launching import Buffer
from oarlock.program.sizes import Size, ceildiv, hint, maximum
from oarlock.runtime.memory import ALIGNMENT


def pack(buffers: Sequence[Buffer]) -> tuple[dict[Buffer, Size], Size]:
    """Each buffer's offset, and the arena's size.

    The buffers are packed as numbers once, at typical sizes. Only the outcome's order is kept: of two buffers that are
    alive together, which lies above the other. Resting each on those below it then never overlaps, whatever the sizes.
    """
    sizes = {buffer: ceildiv(buffer.size, ALIGNMENT) * ALIGNMENT for buffer in buffers}
    neighbours = _alive_together(buffers)
    typical = _pack_numbers({buffer: max(hint(size), 1) for buffer, size in sizes.items()}, neighbours)
    offsets: dict[Buffer, Size] = {}
    ends: dict[Buffer, Size] = {}
    under: dict[Buffer, set[Buffer]] = {}

    def top_of(group: list[Buffer]) -> Size:
        covered = set().union(*(under[buffer] for buffer in group))
        return maximum(0, *(ends[buffer] for buffer in group if buffer not in covered))

    for buffer in sorted(buffers, key=typical.__getitem__):
        below = [other for other in neighbours[buffer] if other in ends]
        offsets[buffer] = top_of(below)
        ends[buffer] = offsets[buffer] + sizes[buffer]
        under[buffer] = set(below)
    return offsets, top_of(list(buffers))


def _alive_together(buffers: Sequence[Buffer]) -> dict[Buffer, list[Buffer]]:
    neighbours: dict[Buffer, list[Buffer]] = {}
    alive: list[Buffer] = []
    for buffer in sorted(buffers, key=lambda buffer: buffer.first_use):
        alive = [other for other in alive if other.last_use >= buffer.first_use]
        neighbours[buffer] = alive.copy()
        for other in alive:
            neighbours[other].append(buffer)
        alive.append(buffer)
    return neighbours


def _pack_numbers(sizes: dict[Buffer, int], neighbours: dict[Buffer, list[Buffer]]) -> dict[Buffer, int]:
    """Largest first, each in the lowest gap that holds it."""
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(sizes, key=lambda buffer: -sizes[buffer]):
        offset = 0
        for start, size in sorted((offsets[other], sizes[other]) for other in neighbours[buffer] if other in offsets):
            if start - offset >= sizes[buffer]:
                break
            offset = max(offset, start + size)
        offsets[buffer] = offset
    return offsets
