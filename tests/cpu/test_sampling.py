import itertools

import numpy as np
import pytest

from oarlock.errors import InputError
from oarlock.ops.regions import RoiAlign
from oarlock.ops.sampling import DeformableColumns, GridSample
from tests.cpu.support import Case, run

WILD = np.array([np.nan, np.inf, -np.inf, 3e38, -1e9], np.float32)


def places(case, scale, *shapes):
    arrays = [case.random(*shape) * scale for shape in shapes]
    for array in arrays:
        array.flat[1:16:3] = WILD[: len(array.flat[1:16:3])]
    return case.given(*arrays)


def test_grid_sample():
    case = Case()
    maps = case.picture(19, (2, 5, 7), (1, 1, 2), (0, 3, 3), gap=2)
    grid = places(case, 1.2, (2, 30, 9, 2), (1, 4, 3, 2), (0, 1, 1, 2))
    settings = itertools.product((False, True), ("zeros", "border", "reflection"), (False, True))
    case.check(*(case.emit(GridSample(*each), maps, grid) for each in settings))


def test_deformable_columns():
    case = Case()
    maps = case.picture(34, (2, 9, 6), (1, 1, 3), gap=3)
    offsets, mask = places(case, 2, (2, 24, 5, 4), (1, 24, 1, 1)), case.floats((2, 12, 5, 4), (1, 12, 1, 1))
    columns = DeformableColumns((3, 2), (2, 1), (1, 0), (1, 2), groups=2)
    case.check(case.emit(columns, maps, offsets), case.emit(columns, maps, offsets, mask))


@pytest.mark.parametrize(("channels", "scale"), [(1, 8), (19, 300), (530, 8)])
def test_roi_align(channels, scale):
    case = Case()
    maps = case.picture(channels, (3, 9, 7), (1, 1, 1), (1, 4, 4), gap=1)
    boxes = case.given(*(case.random(count, 4) * scale + np.float32([0, 0, 9, 9]) for count in (300, 5, 0)))
    counts = case.given(*(np.array(each, np.int32) for each in ([100, 0, 200], [5], [0])))
    settings = itertools.product((0, 3), (False, True))
    case.check(*(case.emit(RoiAlign((2, 3), 0.5, *each), maps, boxes, counts) for each in settings), tolerance=1e-4)


def test_roi_align_of_wild_boxes_and_counts():
    case = Case()
    inputs = case.floats((2, 3, 5, 4)), case.floats((1, 4)), case.given(np.array([1, 0]))
    executor = case.executor(*(case.emit(RoiAlign((2, 2), 1.0, samples, True), *inputs) for samples in (0, 2)))
    boxes = np.array(list(itertools.product([*WILD, 1], repeat=4)), np.float32)
    request = {"input0": np.ones((2, 3, 5, 4), np.float32), "input1": boxes}
    for pooled in run(executor, {**request, "input2": np.array([0, len(boxes)])}):
        assert ((pooled >= 0) & (pooled <= 1.001)).all()
    for counts in ([-1, len(boxes) + 1], [1, 1], [2**63 - 1, 2**63 - 1]):
        with pytest.raises(InputError, match="lengths"):
            run(executor, {**request, "input2": np.array(counts)})
