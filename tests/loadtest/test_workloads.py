"""What is sent, and the mistakes that are refused before anything is."""

import shutil
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from oarlock_service.loadtest import workloads
from oarlock_service.loadtest.queries import DTYPES
from oarlock_service.loadtest.shapes import DeclaredInput
from tests.loadtest.fake_server import PICTURE, FakeServer
from tests.support.server import LENGTH_HEADER

ENCODINGS = pytest.mark.parametrize("encoding", ["binary", "json"])


def tensor(name, datatype, *shape):
    return {"name": name, "datatype": datatype, "shape": shape}


def test_ranges_are_covered_with_both_ends_and_the_seed_decides_the_order(loadtest):
    def sent(seed):
        with FakeServer() as server:
            assert loadtest(server, f"--shape x=1,3,4:12:4,5:6 --requests 60 --warmup 0 --seed {seed}").status == 0
            return server.shapes, [inputs["x"].sum() for inputs in server.received]

    shapes, sums = sent(1)
    assert set(shapes) == {(1, 3, height, width) for height in (4, 8, 12) for width in (5, 6)}
    assert len(set(sums)) == 60
    assert sent(1) == (shapes, sums)
    assert sent(2)[0] != shapes


@ENCODINGS
def test_a_detectors_other_inputs_are_filled_to_fit(loadtest, encoding):
    inputs = [
        tensor("im_shape", "FP32", -1, 2),
        tensor("image", "FP32", -1, 3, -1, -1),
        tensor("scale_factor", "FP32", -1, -1),
        tensor("im_size", "INT32", -1, 2),
        tensor("im_info", "FP32", -1, 3),
    ]
    with FakeServer(inputs) as server:
        assert loadtest(server, f"--shape 1:3,3,90:200,210:300 --requests 4 --encoding {encoding}").status == 0
    for sent in server.received:
        batch, _, height, width = sent["image"].shape
        assert sent["im_shape"].tolist() == sent["im_size"].tolist() == [[height, width]] * batch
        assert sent["im_info"].tolist() == [[height, width, 1]] * batch
        assert sent["scale_factor"].tolist() == [[1, 1]] * batch
        assert 0 <= sent["image"].min() < 0.01 < 0.99 < sent["image"].max() <= 1


@ENCODINGS
def test_every_type_can_be_generated_and_open_axes_follow_the_given_input(loadtest, encoding):
    with FakeServer([tensor(name, name, -1, -1) for name in DTYPES]) as server:
        assert loadtest(server, f"--shape FP32=2,40:50 --requests 5 --encoding {encoding}").status == 0
    for sent in server.received:
        assert {name: array.dtype for name, array in sent.items()} == DTYPES
        assert {array.shape for array in sent.values()} == {sent["FP32"].shape}
        assert set(sent["INT64"].ravel()) == set(sent["BOOL"].ravel()) == {0, 1}


def test_a_ragged_input_is_one_sequence(loadtest):
    with FakeServer([tensor("words", "INT64", -1, 1), tensor("words.lod", "INT64", -1)]) as server:
        assert loadtest(server, "--shape words=1:30,1 --requests 5").status == 0
    assert all(sent["words.lod"].tolist() == [0, len(sent["words"])] for sent in server.received)


def test_a_model_of_fixed_size_needs_no_shape(loadtest):
    with FakeServer([tensor("x", "FP32", -1, 3, 8, 9)]) as server:
        assert loadtest(server, "--requests 2").status == 0
    assert set(server.shapes) == {(1, 3, 8, 9)}


def test_a_server_that_announces_nothing_gets_fp32_json_under_the_given_name(loadtest):
    with FakeServer([], extensions=()) as server:
        assert loadtest(server, "--shape in=2,3 --requests 1").result["encoding"] == "json"
    assert server.received[-1]["in"].dtype == np.float32
    assert LENGTH_HEADER not in server.headers[-1]


def test_a_file_is_replayed_in_order_however_it_was_saved(loadtest):
    Path("shapes.txt").write_bytes(b"\xef\xbb\xbfx=1,3,4,5\r\n\r\n# a note\r\n[1, 3, 9, 8] # big\r\n1x3x6x7")
    with FakeServer() as server:
        assert loadtest(server, "--shapes-file shapes.txt --warmup 1").level["requests"] == 3
        loadtest(server, "--shapes-file shapes.txt --warmup 0 --requests 4")
    assert [shape[2] for shape in server.shapes] == [9, 4, 9, 6, 4, 9, 6, 4]


def test_a_line_may_hold_several_inputs(loadtest):
    Path("shapes.txt").write_text("a=1, 2 b=3,4\n")
    with FakeServer([tensor("a", "FP32", -1, -1), tensor("b", "FP32", -1, -1)]) as server:
        loadtest(server, "--shapes-file shapes.txt")
    assert [array.shape for array in server.received[-1].values()] == [(1, 2), (3, 4)]


def test_pictures_go_to_the_image_route_as_they_are(loadtest):
    Path("photos/more").mkdir(parents=True)
    files = [Path("photos/a.JPG"), Path("photos/more/b.png")]
    for file, side in zip(files, (8, 200), strict=True):
        Image.fromarray(np.random.default_rng(0).integers(256, size=(side, side), dtype=np.uint8)).save(file)
    Path("photos/.thumbnails").mkdir()
    for clutter in ("notes.txt", "._a.JPG", ".thumbnails/a.jpg"):
        Path("photos", clutter).write_text("no picture")
    with FakeServer() as server:
        outcome = loadtest(server, "--pictures photos --requests 30 --verify")
    assert set(server.received) == {file.read_bytes() for file in files}
    assert [band["at"] for band in outcome.level["by_size"]] == [64, 40_000]
    assert outcome.said("answers")[0][0] == "ok"


def test_a_folder_may_hold_whatever_the_server_reads(loadtest):
    files = [Path("a.avif"), Path("b.jp2"), Path("c.pgm")]
    for file in files:
        Image.new("L", (16, 16)).save(file)
    files.append(Path(shutil.copy(Path(__file__).parents[1] / "pictures/files/turned.heic", ".")))
    with FakeServer() as server:
        loadtest(server, "--pictures . --requests 20")
    assert set(server.received) == {file.read_bytes() for file in files}


@pytest.mark.parametrize("name", ["scan.pdf", "scan.tiff"])
@pytest.mark.parametrize("place", [".", "FILE"])
def test_each_page_of_a_document_is_a_request(loadtest, name, place):
    first, second = Image.new("L", (100, 50)), Image.new("L", (200, 400))
    first.save(name, save_all=True, append_images=[second], resolution=200)
    with FakeServer() as server:
        outcome = loadtest(server, f"--pictures {place.replace('FILE', name)} --requests 30 --warmup 1")
    assert set(server.received) == {Path(name).read_bytes()}
    assert (server.pages[0], set(server.pages)) == ("2", {None, "2"})
    assert [band["at"] for band in outcome.level["by_size"]] == [5000, 80_000]


def test_the_warm_up_has_both_a_pdf_and_a_picture(loadtest):
    Image.new("L", (10, 10)).save("small.pdf")
    Image.new("L", (500, 500)).save("large.png")
    with FakeServer() as server:
        loadtest(server, "--pictures . --requests 1")
    assert len(set(server.received[:3])) == 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("", "--shape x=1,3,64:320:32,64:320:32"),
        ("--shape y=1,3,8,8", "no input 'y'; its inputs are x [-1, 3, -1, -1]"),
        ("--shape x=1,3,8", "3 axes are given"),
        ("--shape 1,3,8", "no input with 3 axes"),
        ("--shape x=1,3:4,8,8", "axis 1 must be 3"),
        ("--shape x=1,3,8,-1", "'-1' in the shape"),
        ("--shape x=1,3,8,0", "sizes and a step from 1 up"),
        ("--shape x=1,3,8,9:8", "LOW at most HIGH"),
        ("--shape x=1,3,8,8:16:0", "a step from 1 up"),
        ("--shape x=1,3,99999,99999", "over the limit"),
        ("--shape x=1,3,8,8 --shape x=1,3,9,9", "two shapes"),
        ("--shape x=1,3,8,8 --shape 1,3,9,9", "two shapes"),
        ("--shapes-file late-mistake.txt", "late-mistake.txt, line 3: input 'x'"),
        ("--shapes-file ranges.txt", "ranges go in --shape"),
        ("--shapes-file utf16.txt", "save it as UTF-8"),
        ("--shapes-file empty.txt", "holds no shapes"),
        ("--shapes-file missing.txt", "does not exist"),
        ("--pictures no-pictures", "holds no pictures"),
        ("--pictures .", "broken.png cannot be read as a picture"),
        ("--pictures cut.pdf", "cut.pdf cannot be read as a picture"),
        ("--pictures . --drawn-pictures", "only one of --pictures and --drawn-pictures"),
        ("--target-rate 0", "not a number"),
        ("--shape x=1,3,8,8 --pictures .", "only one of --shape and --pictures"),
        ("--concurrency 2 --rate 5", "only one of --concurrency and --rate"),
        ("--requests 2 --duration 5", "only one of --requests and --duration"),
        ("--concurrency 1.5", "whole numbers"),
        ("--concurrency 1,0", "not a number from 1"),
        ("--rate nan", "not a number"),
        ("--max-error-rate 5", "not a number from 0 to 1"),
        ("--max-memory-growth 5", "a size with its unit"),
        ("--shape x=1,3,8,8 --max-memory-growth 5%", "needs process_resident_memory_bytes"),
        ("--shape x=1,3,8,8 --report nowhere/report.html", "cannot write"),
        ("--shapes-file ranges.txt --report ranges.txt", "would be overwritten"),
        ("--shape x=1,3,8,8 --compare empty.txt", "empty.txt is not a result"),
        ("--shape x=1,3,8,8 --model other", "cannot read the metadata of model 'other': HTTP 404"),
    ],
)
def test_a_mistake_is_reported_before_any_load(loadtest, options, message):
    Path("late-mistake.txt").write_text("1,3,8,8\n\n1,4,8,8\n")
    Path("ranges.txt").write_text("1,3,8:9,8\n")
    Path("utf16.txt").write_text("1,3,8,8\n", "utf-16")
    Path("empty.txt").write_text("# nothing\n")
    Path("broken.png").write_text("no picture")
    Path("cut.pdf").write_text("%PDF-1.7")
    Path("no-pictures").mkdir()
    with FakeServer() as server:
        outcome = loadtest(server, options)
    assert (outcome.status, outcome.result, server.received) == (2, None, [])
    assert message in outcome.output


@pytest.mark.parametrize("binary", [True, False])
def test_new_shapes_leave_nothing_behind(binary):
    requests = workloads.from_ranges(["x=1,3,100:999,100:999"], [DeclaredInput(**PICTURE)], binary, seed=0).queries
    tracemalloc.start()
    try:
        sent = sum(len(piece) for _ in range(1000) for piece in next(requests).tensors[0].pieces)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sent > 2**30
    assert peak < 2**19
