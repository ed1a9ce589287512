import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import numpy as np
import pytest
from PIL import Image

from oarlock_service.pictures.pages import parse_pages
from tests.pictures.pages import coloured_lines, saved
from tests.support.server import ROOT

SAMPLE = ROOT / "models/sample.png"


def predict(*arguments, stderr=subprocess.PIPE):
    command = [sys.executable, "-m", "oarlock_service", "predict", "--device", "cpu", *map(str, arguments)]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=stderr, text=True, env={**os.environ, "TERM": "xterm"}
    )
    return done.returncode, [json.loads(line) for line in done.stdout.splitlines()], done.stderr


def test_each_picture_gets_a_line_and_a_drawing_and_a_bad_one_stops_nothing(toy_models, tmp_path):
    copy, damaged = tmp_path / "sample.png", tmp_path / "damaged.png"
    copy.write_bytes(SAMPLE.read_bytes())
    damaged.write_bytes(SAMPLE.read_bytes()[:500])
    status, replies, errors = predict(
        toy_models / "shapes", SAMPLE, damaged, tmp_path / "gone", copy, "--draw", tmp_path
    )
    assert status == 1
    assert [(reply["file"], len(reply["results"])) for reply in replies] == [(str(SAMPLE), 3), (str(copy), 3)]
    assert [line.split(": ")[2] for line in errors.splitlines()] == [
        "the picture is damaged",
        "No such file or directory",
    ]
    assert copy.read_bytes() == SAMPLE.read_bytes()
    for name in ("sample-2.png", "sample-3.png"):
        changed = (np.asarray(Image.open(tmp_path / name)) != Image.open(SAMPLE)).any(axis=2)
        x1, _, _, y2 = map(int, replies[0]["results"][0]["box"])
        assert changed[y2, x1]
        assert changed.mean() < 0.2


@pytest.mark.parametrize("path", ["ocr", pytest.param(".", marks=pytest.mark.slow)])
def test_a_pipeline_finds_its_models_beside_it_and_a_terminal_gets_a_progress_bar(toy_models, tmp_path, path):
    coloured_lines().save(picture := tmp_path / "lines.png")
    ours, theirs = pty.openpty()
    status, replies, _ = predict(toy_models / path, picture, picture, stderr=theirs)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # noqa: PTH123
        while chunk := terminal.read(4096):
            shown += chunk
    assert (status, [[line["text"] for line in reply["results"]] for reply in replies]) == (0, [["<b>R</b>", "BB"]] * 2)
    assert b"100%" in shown


def test_every_page_of_every_file_in_a_folder_is_read(toy_models, tmp_path):
    lines, blank = coloured_lines(), Image.new("RGB", (64, 64), "white")
    (tmp_path / "in/deeper").mkdir(parents=True)
    (tmp_path / "in/a.TIF").write_bytes(saved(lines, "TIFF", save_all=True, append_images=[blank, lines]))
    for name in ("deeper/b.png", "._b.png", "notes.txt"):
        (tmp_path / "in" / name).write_bytes(saved(lines))
    status, replies, _ = predict(toy_models / "ocr", tmp_path / "in", "--draw", tmp_path / "out")
    assert status == 0
    assert [(reply.get("page"), len(reply["results"])) for reply in replies] == [(1, 2), (2, 0), (3, 2), (None, 2)]
    assert {file.stem for file in (tmp_path / "out").iterdir()} == {"a-page-1", "a-page-2", "a-page-3", "b"}


@pytest.mark.slow
@pytest.mark.parametrize(("option", "pages"), [("--page=2", [2]), ("--pages=3-9,1", [1, 3]), ("--pages=4", [])])
def test_pages_can_be_chosen(toy_models, tmp_path, option, pages):
    coloured_lines().save(file := tmp_path / "a.pdf", save_all=True, append_images=[coloured_lines()] * 2)
    status, replies, errors = predict(toy_models / "ocr", file, option)
    assert (status, [reply["page"] for reply in replies], "no page 4" in errors) == (int(not pages), pages, not pages)


@pytest.mark.parametrize(("text", "pages"), [("1-3,7", [1, 2, 3, 7]), (" 7- , 2-3,3", [2, 3, 7, 8]), ("8-99", [8])])
def test_ranges_give_each_page_once_and_in_order(text, pages):
    assert parse_pages(text, ValueError).of(8) == pages


@pytest.mark.parametrize("text", ["", "0", "3-1", "-2", "1,,2", "1.5", "a", "9" * 5000, "1," * 2000 + "1"], ids=len)
def test_anything_else_is_no_range(text):
    with pytest.raises(ValueError, match="such as 1-3,7"):
        parse_pages(text, ValueError)


@pytest.mark.slow
def test_a_model_that_takes_no_pictures_is_one_message(toy_models):
    status, replies, errors = predict(toy_models / "tensors", SAMPLE)
    assert (status, replies, errors.count("\n")) == (1, [], 1)
    assert "takes tensors but no pictures" in errors
