"""Long scans, fairness and the text layer, through a document pipeline of trained models. For an idle machine.

    .venv/bin/python -m benchmarks.pictures.documents

Scans are A4 at 200 dpi. CPU time and memory include the server's child processes.
"""

import io
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import pypdfium2 as pdfium
from PIL import Image

from benchmarks.harness.cases import new_parser
from benchmarks.harness.contest import describe_machine
from benchmarks.harness.cost import Cost, measured
from benchmarks.paddlex import cases
from tests.pictures.files.pdfs import Pdf, text
from tests.support.server import Server

_ROUTE = "/v1/models/document/document"
_LINE = "Line {} of the harbour report says that the north wall was mended before the spring fleet came in."
_WIDTH, _HEIGHT = 595, 842


def born_digital(lines: int) -> bytes:
    content = "".join(text(_LINE.format(at), 40, _HEIGHT - 70 - 14 * at, 11) for at in range(lines))
    return bytes(Pdf().page(content, (_WIDTH, _HEIGHT)).bytes())


def drawn(pdf: bytes) -> Image.Image:
    with pdfium.PdfDocument(pdf) as document:
        picture: Image.Image = document[0].render(200 / 72).to_pil().convert("L")
    return picture


def scanned(pdf: bytes, pages: int = 1) -> bytes:
    """Each page has a JPEG of its own."""
    picture, file = drawn(pdf), io.BytesIO()
    picture.save(file, "PDF", resolution=200, save_all=True, append_images=[picture] * (pages - 1))
    return file.getvalue()


def convert(server: Server, data: bytes) -> Cost:
    with measured(server.process.pid) as cost:
        reply = server.http.post(_ROUTE, content=data, params={"format": "text"}, timeout=900).raise_for_status()
    assert all("harbour" in page for page in reply.text.split("\f")), "a page has lost its text"
    return cost


def long_scans(serve: Callable[[], Server], page: bytes, pages: int) -> None:
    costs = []
    for count in (pages, 10 * pages):
        with serve() as server:
            costs.append(cost := convert(server, scanned(page, count)))
        busy = cost.cpu_seconds / cost.seconds
        print(f"{count} scanned pages: {cost.seconds:.1f} s, {busy:.2f} cores busy, peak {cost.peak_mib:.0f} MiB")
    print(f"ratios: time {costs[1].seconds / costs[0].seconds:.1f}, peak {costs[1].peak_mib / costs[0].peak_mib:.2f}")


def fairness(server: Server) -> None:
    page, small = born_digital(12), io.BytesIO()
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
    page = born_digital(48)
    own, scan = convert(server, page).cpu_seconds, convert(server, scanned(page)).cpu_seconds
    print(f"a page of 48 lines: {own:.2f} CPU s born-digital, {scan:.2f} scanned, ratio {own / scan:.3f}")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--pages", type=int, default=20, help="of the short scan; the long one has ten times as many")
    parser.add_argument("--lines", type=int, default=6, help="on each page of those scans")
    args = parser.parse_args()
    print(describe_machine(args.threads), end="\n\n")
    with tempfile.TemporaryDirectory() as folder:
        cases.document(args.data.resolve(), models := Path(folder))
        serve = partial(Server, models, "--workers", args.threads, "--threads", args.threads)
        long_scans(serve, born_digital(args.lines), args.pages)
        with serve() as server:
            fairness(server)
            text_layer(server)


if __name__ == "__main__":
    main()
