"""Ten minutes of everything that has gone wrong before, beside good requests, with the options of a 1 GiB pod."""

import itertools
import os
import random
import resource
import shutil
import socket
import struct
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np
import psutil

from benchmarks.harness.cases import ROOT
from benchmarks.serving.traffic import MIB, Bench, Client, Row, below, only, picture, sampling
from tests.pictures.files.pdfs import Pdf, endless, ordinary, placed
from tests.pictures.pages import draw_page, saved
from tests.support.server import Server, binary_request, wait_until

SECONDS, POD_MIB = 600, 1024
OCR = "/v1/models/ocr/image"


class Post(NamedTuple):
    path: str
    body: bytes
    headers: dict[str, str]

    def answer(self, port: int) -> tuple[int | str, int]:
        """The status, and a hash of the reply without the model's version, which comes first."""
        with closing(Client(port)) as client:
            try:
                client.request("POST", self.path, self.body, self.headers)
                reply = client.getresponse()
                content = reply.read(64).partition(b'"model_version":')[2].partition(b",")[2] + reply.read(4 * MIB)
                while reply.read(MIB):
                    pass
            except OSError as error:
                return type(error).__name__, 0
        return reply.status, hash(content)

    def begin(self, port: int) -> socket.socket:
        connection = socket.create_connection(("127.0.0.1", port), 120)
        headers = {"Host": "localhost", "Content-Length": len(self.body), **self.headers}
        lines = [f"POST {self.path} HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items()), "", ""]
        connection.sendall("\r\n".join(lines).encode() + self.body)
        return connection


def tensors(model: str, name: str, array: np.ndarray, **parameters: object) -> Post:
    return Post(f"/v2/models/{model}/infer", *binary_request({name: array}, **parameters))


def _line(width: int, **parameters: object) -> Post:
    """The recogniser answers each 8 columns with 72 KiB."""
    return tensors("rec", "x", np.zeros((1, 3, 48, width), np.float32), **parameters)


def _good_requests() -> tuple[list[Post], list[Post]]:
    """Small ones, and large ones."""
    page = draw_page()[0]
    small = [
        tensors("shapes", "image", picture((96, 160))),
        Post("/v1/models/shapes/image", (ROOT / "models/sample.png").read_bytes(), {}),
        Post(OCR, saved(draw_page(["Total 42"])[0].reduce(2)), {}),
        Post(OCR, Pdf().page("BT/F 12 Tf 20 60 Td(Invoice 48213)Tj ET").bytes(), {}),
    ]
    photo = saved(page.resize((4000, 3000)), "JPEG")
    return small, [tensors("det", "x", picture((960, 960))), Post(OCR, photo, {}), Post(OCR, ordinary(), {})]


def _troubles(server: Server, root: Path) -> list[Callable[[], object]]:
    port, process, versions = server.port, psutil.Process(server.process.pid), itertools.count(2)
    rectangles = Post(OCR, Pdf().page("9 9 1 1 re f " * 4_000_000).bytes(), {})
    pdf, samples = Pdf(), b"\x80" * (3 * 4000**2)
    photos = {f"I{n}": pdf.picture(4000, 4000, samples, "/ColorSpace/DeviceRGB") for n in range(16)}
    pdf.page("".join(placed(f"I{n}", n % 4 * 100, n // 4 * 100, 100, 100) for n in range(16)), (400, 400), **photos)
    album, slow_pdf, size = Post(OCR, pdf.bytes(), {}), Post(OCR, endless(), {}), struct.pack("<2H", 50_000, 50_000)
    gif = Post(OCR, b"GIF89a" + size + b"\0\0\0!\xf9\4\x08\0\0\0\0,\0\0\0\0" + size + b"\0\2\2D\1\0;", {})
    declared = Post(
        "/v2/models/det/infer", b"", {"Content-Length": str(200 * MIB), "Inference-Header-Content-Length": "9"}
    )
    moving = threading.Lock()

    def linger(post: Post, count: int, seconds: float, meanwhile: Callable[[], None] = lambda: None) -> None:
        with ExitStack() as stack:
            for _ in range(count):
                stack.enter_context(post.begin(port))
            time.sleep(seconds)
            meanwhile()

    def kill_renderers() -> None:
        for child in process.children():
            with suppress(psutil.NoSuchProcess):
                child.kill()

    def publish_a_version() -> None:
        with moving:
            shutil.copytree(ROOT / "models/shapes", root / ".staging").rename(root / f"shapes/{next(versions)}")
        time.sleep(2)

    def empty_the_volume() -> None:
        with moving:
            away = root.rename(root.with_name("away"))
            root.mkdir()
            time.sleep(2)
            away.replace(root)

    def take_the_descriptors() -> None:
        with moving:
            limits = process.rlimit(resource.RLIMIT_NOFILE)
            process.rlimit(resource.RLIMIT_NOFILE, (3, limits[1]))
            time.sleep(0.6)
            process.rlimit(resource.RLIMIT_NOFILE, limits)

    def costly_pdfs() -> None:
        with rectangles.begin(port):
            rectangles.answer(port)

    return [
        lambda: _line(25_000, binary_data_output=False).answer(port),
        lambda: linger(_line(12_000), 8, 10),
        lambda: linger(_line(2000, binary_data_output=False), 20, 2),
        lambda: _line(25_000, timeout=100_000).answer(port),
        lambda: linger(declared, 3, 3),
        lambda: linger(slow_pdf, 2, 3),
        lambda: linger(slow_pdf, 1, 1, kill_renderers),
        lambda: album.answer(port),
        lambda: gif.answer(port),
        *(costly_pdfs, publish_a_version, empty_the_volume, take_the_descriptors),
    ]


def _lay_out(models: Path, root: Path) -> None:
    for name in ("det", "rec"):
        shutil.copytree(models / f"ppocrv5-{name}", root / name)
    shutil.copytree(ROOT / "models/shapes", root / "shapes/1")
    shutil.copytree(ROOT / "models/shapes", root / os.fsdecode(b"caf\xe9"))
    (root / "ocr").mkdir()
    (root / "ocr/oarlock.yaml").write_text("task: ocr\ndetector: det\nrecognizer: rec\n")


def _tree_mib(process: psutil.Process) -> float:
    """Shared libraries are counted once for each process, so this errs upwards."""
    total, command = process.memory_info().rss, process.cmdline()
    for child in process.children():
        with suppress(psutil.NoSuchProcess):
            if child.cmdline() != command:  # Until its exec, a child reports its parent's memory as its own.
                total += child.memory_info().rss
    return total / MIB


def endurance(bench: Bench) -> Iterator[Row]:
    small, large = _good_requests()
    with tempfile.TemporaryDirectory() as folder:
        _lay_out(bench.models, root := Path(folder, "models"))
        with bench.serve(root, "--watch", "--memory-limit", POD_MIB * MIB * 2 // 3) as server:
            process, troubles = psutil.Process(server.process.pid), _troubles(server, root)
            serial = {post.body: post.answer(server.port) for post in (*small, *large)}
            assert {status for status, _ in serial.values()} == {200}, serial

            def at_rest() -> tuple[float, int, int]:
                time.sleep(2)
                return server.metric("oarlock_request_bytes"), process.num_fds(), process.num_threads()

            before, end = at_rest(), time.monotonic() + SECONDS * bench.scale

            def send(posts: list[Post], seed: int, pause: float) -> Counter[int | str]:
                dice, statuses = random.Random(seed), Counter[int | str]()
                while time.monotonic() < end:
                    status, content = (post := dice.choice(posts)).answer(server.port)
                    statuses["wrong answer" if status == 200 and content != serial[post.body][1] else status] += 1
                    time.sleep(dice.uniform(0, 2 * pause))
                return statuses

            def disturb(seed: int) -> int:
                dice, count = random.Random(seed), 0
                while True:
                    for trouble in dice.sample(troubles, len(troubles)):
                        if time.monotonic() > end:
                            return count
                        trouble()
                        count += 1

            with sampling(lambda: _tree_mib(process)) as readings, ThreadPoolExecutor(5) as threads:
                smalls = [threads.submit(send, small, seed, 0.1) for seed in (0, 1)]
                larges, disturbed = threads.submit(send, large, 2, 1), list(threads.map(disturb, (3, 4)))
            statuses = sum((each.result() for each in smalls), Counter[int | str]())
            wait_until(lambda: not server.metric("oarlock_requests_in_flight"))
            after = at_rest()
    what, served = f"{SECONDS * bench.scale:.0f} s with {sum(disturbed)} disturbances", statuses[200] / statuses.total()
    yield below(f"{what}: peak of the process tree", max(readings), POD_MIB, " MiB")
    yield only(f"{what}: small good requests", statuses, (200, 429, 503))
    yield only(f"{what}: large good requests", larges.result(), (200, 429, 503))
    yield Row(f"{what}: small good requests that were served", f"{served:.1%}", "at least 90%", served >= 0.9)
    counts = "{:.0f}, {}, {}".format
    yield Row(
        f"{what}: reserved bytes, descriptors and threads after it",
        counts(*after),
        counts(0, *before[1:]),
        after == (0, *before[1:]),
    )
