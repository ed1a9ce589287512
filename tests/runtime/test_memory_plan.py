import itertools

import numpy as np
import pytest

from oarlock.planning.launching import Buffer
from oarlock.planning.memory_plan import pack
from oarlock.program.evaluation import Evaluator
from oarlock.program.sizes import Symbol
from oarlock.runtime.memory import ALIGNMENT, Space

H, W = Symbol("h", 640), Symbol("w", 640)


@pytest.mark.parametrize("seed", range(10))
def test_buffers_alive_together_never_overlap_however_far_from_the_typical_sizes(seed):
    rng = np.random.default_rng(seed)
    buffers = []
    for start in range(40):
        size = int(rng.integers(1, 9)) * [H.size * W.size, H.size // 4, W.size, 5000][rng.integers(4)]
        buffers.append(Buffer(Space.HOST, size, first_use=start, last_use=start + rng.integers(8)))
    offsets, total = pack(buffers)
    evaluate = Evaluator([total, *(size for each in buffers for size in (offsets[each], each.size))])
    for h, w in [(640, 640), (1, 1), (0, 7), (3, 100_000), (100_000, 1)]:
        arena, *spans = evaluate({H: h, W: w})
        placed = list(zip(buffers, spans[::2], spans[1::2], strict=True))
        assert all(offset % ALIGNMENT == 0 and offset + size <= arena for _, offset, size in placed)
        for (a, a_start, a_size), (b, b_start, b_size) in itertools.combinations(placed, 2):
            if b.first_use <= a.last_use:
                assert a_start + a_size <= b_start or b_start + b_size <= a_start


def test_a_chain_needs_room_for_two():
    size = 64 * H.size
    assert pack([Buffer(Space.HOST, size, first_use=step, last_use=step + 1) for step in range(50)])[1] == 2 * size


def test_buffers_that_are_all_alive_together_are_stacked():
    size = 64 * H.size
    assert pack([Buffer(Space.HOST, size, first_use=step, last_use=300) for step in range(300)])[1] == 300 * size


def test_the_example_in_the_manual():
    n = Symbol("n", 64)
    sizes = (2048 * n.size, 512 * n.size, 4 * n.size * n.size)
    a, b, c = (Buffer(Space.HOST, size, first_use=op, last_use=op + 1) for op, size in enumerate(sizes, 1))
    offsets, total = pack([a, b, c])
    evaluate = Evaluator([offsets[a], offsets[b], offsets[c], total])
    assert evaluate({n: 64}) == (0, 128 << 10, 0, 160 << 10)
    assert evaluate({n: 1024}) == (0, 4096 << 10, 0, 4608 << 10)
