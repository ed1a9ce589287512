"""Pictures from Python, with no server."""

import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import oarlock
from oarlock import InputError, ModelError, TooLargeError
from oarlock_service.predictor import Predictor
from tests.pictures.pages import coloured_lines, saved
from tests.support.server import wait_until

PAGE = saved(coloured_lines(), "PNG")


@pytest.fixture(scope="module")
def ocr(toy_models):
    with Predictor(toy_models / "ocr", device="cpu") as predictor:
        yield predictor


def texts(reply):
    return [line["text"] for line in reply["results"]]


def test_a_path_bytes_and_an_array_get_the_same_answer(ocr, tmp_path):
    (path := tmp_path / "page.png").write_bytes(PAGE)
    reply, array = ocr.predict(PAGE), np.asarray(coloured_lines())
    assert texts(reply) == ["<b>R</b>", "BB"]
    for picture in (path, str(path), bytearray(PAGE), array, np.asfortranarray(array)):
        assert ocr.predict(picture) == reply
    grey = coloured_lines().convert("L")
    assert ocr.predict(np.asarray(grey), threshold=0) == ocr.predict(saved(grey, "PNG"), threshold=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ocr", "channels", "shapes"])
def test_the_answer_is_the_routes(toy_models, server, name):
    pdf = saved(coloured_lines(), "PDF", save_all=True, append_images=[coloured_lines()], resolution=200)
    with Predictor(toy_models / name, device="cpu") as predictor:
        assert predictor.predict(pdf, page=2) == server.http.post(f"/v1/models/{name}/image?page=2", content=pdf).json()


def test_a_document_comes_in_the_type_of_its_format(ocr):
    assert ocr.document(PAGE)["pages"][0]["results"] == ocr.predict(PAGE)["results"]
    assert ocr.document(PAGE, format="text").split() == ["<b>R</b>", "BB"]
    assert ocr.document(PAGE, format="pdf").startswith(b"%PDF-")


def test_it_answers_in_any_thread_and_inside_an_event_loop(ocr):
    async def inside():
        return ocr.predict(PAGE)

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(ocr.predict, [PAGE] * 3)) == [asyncio.run(inside())] * 3


@pytest.mark.parametrize(
    ("picture", "options", "error", "words"),
    [
        ("absent.png", {}, InputError, "absent.png: No such file"),
        (b"", {}, InputError, "empty"),
        ([1, 2], {}, InputError, "not a list"),
        (np.zeros((8, 8, 3)), {}, InputError, "must be uint8"),
        (np.zeros((3, 8, 8), np.uint8), {}, InputError, r"shape \(3, 8, 8\)"),
        (np.zeros((0, 8), np.uint8), {}, InputError, r"shape \(0, 8\)"),
        (np.broadcast_to(np.uint8(0), (1, 40_000)), {}, TooLargeError, "limit"),
        (np.zeros((8, 8), np.uint8), {"page": 2}, InputError, "no page 2"),
        (PAGE, {"treshold": 1}, InputError, "threshold"),
    ],
    ids=range(9),
)
def test_bad_input_is_refused_with_its_cause(ocr, picture, options, error, words):
    with pytest.raises(error, match=words):
        ocr.predict(picture, **options)


@pytest.mark.parametrize("closed", [True, False])
def test_its_threads_end_once_it_is_closed_or_forgotten(toy_models, closed):
    before = set(threading.enumerate())
    predictor = Predictor(toy_models / "ink", device="cpu")
    assert len(predictor.predict(PAGE)["results"]) == 2
    if closed:
        predictor.close()
        predictor.close()
        with pytest.raises(ModelError, match="closed"):
            predictor.predict(PAGE)
    else:
        del predictor
        gc.collect()
    wait_until(lambda: set(threading.enumerate()) <= before)


def test_the_engine_points_a_pipeline_here(toy_models):
    with pytest.raises(ModelError, match=r"oarlock_service\.predictor\.Predictor"):
        oarlock.load(toy_models / "ocr")


@pytest.mark.slow
def test_it_leaves_its_process_alone(toy_models, tmp_path):
    (tmp_path / "page.png").write_bytes(PAGE)
    script = """
import cv2, logging, os, resource, signal, sys, prometheus_client
from PIL import Image, PngImagePlugin

def state():
    return (
        cv2.getNumThreads(), Image.MAX_IMAGE_PIXELS, PngImagePlugin.MAX_TEXT_CHUNK, logging.root.handlers[:],
        sys.getswitchinterval(), resource.getrlimit(resource.RLIMIT_NOFILE), signal.getsignal(signal.SIGINT),
        [family.name for family in prometheus_client.REGISTRY.collect()], prometheus_client.metrics._use_created,
    )

cv2.setNumThreads(3)
before = state()
from oarlock_service.predictor import Predictor
assert Predictor(sys.argv[1], "cpu").predict("page.png")["results"]
assert state() == before, (state(), before)
"""
    subprocess.run([sys.executable, "-c", script, toy_models / "ocr"], cwd=tmp_path, check=True, timeout=300)
