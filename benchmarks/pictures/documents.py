"""Long scans, fairness, the text layer and, given a scorer, accuracy beside PaddleX. For an idle machine.

    python -m benchmarks.pictures.documents MODELS

MODELS holds a pipeline named `document`, and the models that it names. Each figure comes from a fresh server with two
workers. CPU time and memory include the server's child processes.
"""

import argparse
import io
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event

import psutil
import pypdfium2 as pdfium
from PIL import Image

from tests.pictures.files.pdfs import Pdf, text
from tests.support.server import Server

_ROUTE = "/v1/models/document/document"
_LINE = "Line {} of the harbour report says that the north wall was mended before the spring fleet came in."
_A4, _A6 = (595, 842), (298, 420)


@dataclass
class Cost:
    seconds: float = 0
    cpu_seconds: float = 0
    peak_mib: float = 0


def born_digital(lines: int, size: tuple[int, int], pages: int = 1) -> bytes:
    content = "".join(text(_LINE.format(at)[: size[0] // 6], 40, size[1] - 70 - 14 * at, 11) for at in range(lines))
    return bytes(Pdf().page(content, size).again(pages - 1).bytes())


def drawn(pdf: bytes) -> Image.Image:
    with pdfium.PdfDocument(pdf) as document:
        picture: Image.Image = document[0].render(200 / 72).to_pil().convert("L")
    return picture


def scanned(pdf: bytes, pages: int = 1) -> bytes:
    """Each page has a JPEG of its own."""
    picture, file = drawn(pdf), io.BytesIO()
    picture.save(file, "PDF", resolution=200, save_all=True, append_images=[picture] * (pages - 1))
    return file.getvalue()


@contextmanager
def measured(pid: int) -> Iterator[Cost]:
    process, cost, done = psutil.Process(pid), Cost(), Event()

    def watch() -> None:
        while not done.wait(0.02):
            with suppress(psutil.NoSuchProcess):
                resident = sum(each.memory_info().rss for each in [process, *process.children()])
                cost.peak_mib = max(cost.peak_mib, resident / 2**20)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        started, cpu_seconds = time.monotonic(), sum(process.cpu_times()[:4])
        try:
            yield cost
        finally:
            cost.seconds, cost.cpu_seconds = time.monotonic() - started, sum(process.cpu_times()[:4]) - cpu_seconds
            done.set()


def convert(server: Server, data: bytes) -> Cost:
    with measured(server.process.pid) as cost:
        reply = server.http.post(_ROUTE, content=data, params={"format": "text"}, timeout=900).raise_for_status()
    assert all("harbour" in page for page in reply.text.split("\f")), "a page has lost its text"
    return cost


def long_scans(models: Path, pages: int) -> None:
    page, costs = born_digital(2, _A6), []
    for count in (pages, 10 * pages):
        with Server(models, "--workers", 2) as server:
            costs.append(cost := convert(server, scanned(page, count)))
        busy = cost.cpu_seconds / cost.seconds
        print(f"{count} scanned pages: {cost.seconds:.1f} s, {busy:.2f} cores busy, peak {cost.peak_mib:.0f} MiB")
    print(f"ratios: time {costs[1].seconds / costs[0].seconds:.1f}, peak {costs[1].peak_mib / costs[0].peak_mib:.2f}")


def fairness(server: Server) -> None:
    page, small = born_digital(12, _A4), io.BytesIO()
    drawn(page).crop((90, 150, 590, 205)).save(small, "PNG")

    def small_picture() -> float:
        reply = server.http.post("/v1/models/document/image", content=small.getvalue()).raise_for_status()
        return float(reply.elapsed.total_seconds())

    one_page, alone, waits = convert(server, scanned(page)), small_picture(), []
    with ThreadPoolExecutor(1) as pool:
        document = pool.submit(convert, server, scanned(page, 6))
        while not document.done():
            waits.append(small_picture() - alone)
        print(f"6 A4 scans of 12 lines: peak {document.result().peak_mib:.0f} MiB")
    print(f"a small picture meanwhile waits at most {max(waits):.2f} s; a page alone takes {one_page.seconds:.2f} s")


def text_layer(server: Server) -> None:
    page = born_digital(48, _A4)
    own, scan = convert(server, page).cpu_seconds, convert(server, scanned(page)).cpu_seconds
    print(f"a page of 48 lines: {own:.2f} CPU s born-digital, {scan:.2f} scanned, ratio {own / scan:.3f}")


def score(scorer: Path, name: str, url: str, pid: int) -> None:
    with measured(pid) as cost:
        lines = subprocess.check_output([sys.executable, scorer, url, "--documents"], text=True).splitlines()
    print(f"{name}: {lines[-1]}, {cost.cpu_seconds:.1f} CPU s, peak {cost.peak_mib:.0f} MiB")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("models", type=Path)
    parser.add_argument("--pages", type=int, default=20, help="of the short scan; the long one has ten times as many")
    parser.add_argument("--scorer", type=Path, help="a script that is run with a server's URL and --documents")
    parser.add_argument("--paddlex", nargs=2, metavar=("URL", "PID"), help="a running PaddleX, to be scored too")
    arguments = parser.parse_args()
    models = arguments.models.resolve()
    long_scans(models, arguments.pages)
    with Server(models, "--workers", 2) as server:
        fairness(server)
        text_layer(server)
        if arguments.scorer:
            score(arguments.scorer, "Oarlock", server.url, server.process.pid)
    if arguments.scorer and arguments.paddlex:
        score(arguments.scorer, "PaddleX", arguments.paddlex[0], int(arguments.paddlex[1]))


if __name__ == "__main__":
    main()
