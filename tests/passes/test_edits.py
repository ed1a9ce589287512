"""A task's first and last steps give, inside the program, what NumPy makes of the model's own outputs."""

import mmap
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest

import oarlock
from oarlock.errors import OarlockError
from oarlock.model import POOL, edits
from tests.support.programs import ProgramBuilder

MEAN, STD = (0.4, 0.5, 0.6), (0.2, 0.3, 0.4)
TAKE = edits.TakePixels("x", MEAN, STD, bgr=True)
rng = np.random.default_rng(0)


@pytest.fixture(params=["cpu", "reference"])
def load(request, tmp_path):
    return lambda program, *outputs, **options: oarlock.load(program.save(tmp_path, *outputs), request.param, **options)


def convolve(program, x, outputs, inputs=3, **attributes):
    weights = rng.standard_normal((outputs, inputs, 3, 3), np.float32) / inputs
    return program.op("conv2d", {"Input": x, "Filter": weights}, "Output", paddings=[1, 1], **attributes)


def network(outputs):
    program = ProgramBuilder()
    return program, convolve(program, program.input("x", [-1, 3, -1, -1]), outputs)


def pixels(*size):
    return rng.integers(256, size=(*size, 3), dtype=np.uint8)


def normalised(picture):
    return ((picture[..., ::-1] / 255 - MEAN) / STD).astype(np.float32).transpose(0, 3, 1, 2)


def test_a_picture_is_padded_after_it_is_normalised(load):
    model, picture = load(*network(4)), pixels(2, 5, 9)
    padded = normalised(picture)
    padded[0, :, :, 6:] = padded[1, :, :1] = 0
    edited = model.edited(edits.TakePixels("x", MEAN, STD, bgr=True, fill=(0, 0, 0)))
    got = edited.run({"x": picture, "window": [(0, 0, 6, 5), (0, 1, 9, 5)]})
    np.testing.assert_allclose(*got.values(), *model.run({"x": padded}).values(), atol=1e-5)
    assert edited.rows_are_independent and model.inputs[0].dtype == np.float32


def test_a_network_with_its_channels_last_takes_pixels(load):
    program = ProgramBuilder()
    x = program.op("transpose2", program.input("x", [-1, 5, 9, 3]), axis=[0, 3, 1, 2])
    model, picture = load(program, convolve(program, x, 4)), pixels(1, 5, 9)
    got = model.edited(edits.TakePixels("x", MEAN, STD, bgr=True, channels_last=True)).run({"x": picture})
    expected = model.run({"x": normalised(picture).transpose(0, 2, 3, 1)})
    np.testing.assert_allclose(*got.values(), *expected.values(), atol=1e-5)


@pytest.mark.parametrize("ending", ["softmax", "hidden softmax", "none"])
def test_characters_are_read_with_their_probabilities(load, ending):
    program, y = network(40)
    y = program.op("transpose2", program.op("reduce_mean", y, dim=[2]), axis=[0, 2, 1])
    y = y if ending == "none" else program.op("softmax", y, axis=-1)
    model, picture = load(program, program.op("abs", y) if ending == "hidden softmax" else y), pixels(2, 4, 11)
    (scores,) = model.run({"x": normalised(picture)}).values()
    if ending == "none":
        scores = np.exp(scores) / np.exp(scores).sum(2, keepdims=True)
    edited = model.edited(TAKE, edits.read_characters)
    got = edited.run({"x": picture})
    assert (got["classes"].tolist(), got["class_count"].tolist()) == (scores.argmax(2).tolist(), [40, 40])
    np.testing.assert_allclose(got["scores"], scores.max(2), atol=1e-5)
    assert edited.rows_are_independent


def test_a_maps_levels_give_its_mask_and_its_probabilities(load):
    program = ProgramBuilder()
    model = load(program, program.op("abs", program.input("x", [-1, -1, -1, -1])))
    threshold = np.float32(0.3)
    near = [0, 1, threshold, np.nextafter(threshold, 1), np.nextafter(threshold, 0)]
    maps = np.concatenate([near, rng.random(115)]).astype(np.float32).reshape(1, 2, 6, 10)
    levels = model.edited(edits.threshold_map).run({"x": maps, "threshold": [threshold]})["levels"]
    assert levels.dtype == np.int8 and ((levels > 0) == (maps[:, 0] > threshold)).all()
    np.testing.assert_allclose(edits.probability_of(levels, threshold), maps[:, 0], atol=0.004)


def test_a_segmenters_scores_come_back_only_for_a_map_that_will_be_resized(load):
    model, picture = load(*network(5)), pixels(1, 6, 7)
    (scores,) = model.run({"x": normalised(picture)}).values()
    edited = model.edited(TAKE, edits.choose_classes)
    same, other = (edited.run({"x": picture, "size": size}) for size in ([6, 7], [12, 14]))
    assert same["classes"].tolist() == other["classes"].tolist() == scores.argmax(1).tolist()
    assert same["scores"].size == 0
    np.testing.assert_allclose(other["scores"], scores, atol=1e-5)


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("multiclass_nms3", {"nms_threshold": 0.3, "nms_eta": 1.0, "background_label": 0}),
        ("multiclass_nms3", {"nms_threshold": 0.7, "nms_eta": 0.9, "background_label": -1}),
        ("matrix_nms", {"post_threshold": 0.05, "use_gaussian": False, "gaussian_sigma": 2.0, "background_label": -1}),
    ],
)
def test_filtering_candidates_keeps_the_detections_above_the_threshold(tmp_path, kind, options):
    program = ProgramBuilder()
    inputs = {"BBoxes": program.input("boxes", [-1, -1, 4]), "Scores": program.input("scores", [-1, 3, -1])}
    options |= {"score_threshold": 0.05, "nms_top_k": 60, "keep_top_k": 40, "normalized": True}
    folder = program.save(tmp_path, program.op(kind, inputs, "Out Index", **options)[0])
    model, on_cpu = oarlock.load(folder, "reference"), oarlock.load(folder, "cpu")
    assert on_cpu.edited(edits.keep_candidates).inputs == on_cpu.inputs
    corners = rng.random((1, 200, 2), np.float32)
    request = {"boxes": np.concatenate([corners, corners + 0.3], 2), "scores": rng.random((1, 3, 200), np.float32) ** 6}
    (everything,), edited = model.run(request).values(), model.edited(edits.keep_candidates)
    for threshold in (0, 0.6, 0.9):
        (rows,) = edited.run(request | {"threshold": [threshold]}).values()
        assert rows[rows[:, 1] >= threshold].tolist() == everything[everything[:, 1] >= threshold].tolist() != []
    assert len(rows) < len(everything)
    assert not edited.run(request | {"threshold": [1.0]}).popitem()[1].size


@pytest.mark.parametrize(
    "edit", [edits.read_characters, edits.threshold_map, edits.choose_classes, edits.keep_candidates]
)
def test_an_output_of_another_kind_is_left(load, edit):
    program = ProgramBuilder()
    model = load(program, program.op("relu", program.input("x", [-1, 4])))
    edited = model.edited(edit)
    assert (edited.inputs, edited.outputs) == (model.inputs, model.outputs)


def heavy_network():
    program, y = network(128)
    return program, convolve(program, program.op("relu", y), 512, 128, strides=[2, 2])


@pytest.mark.parametrize("engine", ["native", "onnxruntime"])
def test_an_edited_model_shares_the_weights_and_closes_with_them(tmp_path, engine):
    if engine != "native":
        pytest.importorskip(engine)
    program, y = heavy_network()
    (program.save(tmp_path, y) / "oarlock.yaml").write_text("min_subgraph_size: 1")
    model, picture = oarlock.load(tmp_path, "cpu", engine=engine), pixels(1, 4, 4)
    held = POOL.stats().reserved_host_bytes
    edited = model.edited(TAKE)
    assert POOL.stats().reserved_host_bytes - held < 1 << 20
    np.testing.assert_allclose(
        *edited.run({"x": picture}).values(), *model.run({"x": normalised(picture)}).values(), atol=1e-4
    )
    edited.close()
    edited = model.edited(TAKE)
    model.run({"x": normalised(picture)})
    model.close()
    with pytest.raises(oarlock.ModelError, match="closed"):
        edited.run({"x": picture})


def with_a_second_head(folder):
    """Gives the model, an input and its answers. `choose_classes` keeps only the first output."""
    program, y = heavy_network()
    model = oarlock.load(program.save(folder, y, convolve(program, y, 64, 512)), "cpu")
    feeds = {"x": normalised(pixels(1, 4, 4))}
    return model, feeds, model.run(feeds)


@pytest.mark.parametrize("listed", [[TAKE], [TAKE, edits.choose_classes], [edits.TakePixels("absent", MEAN, STD)]])
def test_a_model_answers_as_before_whatever_its_edit_keeps_of_the_weights(tmp_path, listed):
    held = POOL.stats().lasting_host_bytes
    model, feeds, before = with_a_second_head(tmp_path)
    with suppress(oarlock.ModelError):
        model.edited(*listed)
    np.testing.assert_equal(model.run(feeds), before)
    model.close()
    assert POOL.stats().lasting_host_bytes <= held


def test_a_model_that_cannot_get_its_weights_back_is_closed(tmp_path):
    model, feeds, _ = with_a_second_head(tmp_path)
    next(tmp_path.glob("*.pdiparams")).write_bytes(b"")
    with pytest.raises(OarlockError, match="changed while it loaded"):
        model.edited(TAKE)
    with pytest.raises(oarlock.ModelError, match="closed"):
        model.run(feeds)


def test_the_packed_weights_make_room_for_the_second_reading(tmp_path):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE

    program = ProgramBuilder()
    y = program.op("matmul_v2", {"X": program.input("x", [-1, 4096]), "Y": rng.random((4096, 4096), np.float32)})
    model, seen = oarlock.load(program.save(tmp_path, y), "cpu"), []
    before = resident()
    model.edited(lambda read: seen.append(resident()) or read)
    assert seen[0] - before < 32 << 20
