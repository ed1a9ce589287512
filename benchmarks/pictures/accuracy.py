"""What an OCR pipeline that sets nothing reads: awkward files, and pages whose text is known.

    .venv/bin/python -m benchmarks.pictures.accuracy [--checks inputs pages growth]

inputs   each file of the data folder's inputs/, against its expected.json
pages    documents/score.py's exact lines, with the server's CPU seconds and peak memory
growth   the CPU time of ten times the pixels, and of ten times the lines

It serves the corpus's PP-OCRv5 pair, and exits with 1 if a check misses its target.
"""

import io
import json
import re
import runpy
import sys
import tempfile
import unicodedata
from collections.abc import Callable
from pathlib import Path
from typing import Any

import httpx
import psutil
from PIL import Image, ImageDraw, ImageFont

from benchmarks.harness.cases import new_parser
from benchmarks.harness.contest import describe_machine
from tests.support.server import Server

ROUTE = "/v1/models/ocr/image"
PADDLEX_LINES, MAX_MIB, MAX_GROWTH = 563, 500, 12


def letters(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).casefold().split())


def fault(reply: httpx.Response, expected: dict[str, Any]) -> str:
    """What is wrong with the reply; empty if nothing is."""
    if reply.is_client_error and "error" in expected and expected["error"].lower() in reply.text.lower():
        return ""
    if not reply.is_success or "lines" not in expected:
        return f"{reply.status_code} {reply.text[:200]}"
    page = reply.json()
    texts = [result["text"] for result in page["results"]]
    if letters("".join(texts)) != letters("".join(line["text"] for line in expected["lines"])):
        return f"read {texts}"
    for line in expected["lines"]:
        x, y = line["at"][0] * page["width"], line["at"][1] * page["height"]
        if not any(x1 <= x <= x2 and y1 <= y <= y2 for x1, y1, x2, y2 in (each["box"] for each in page["results"])):
            return f"no box covers {line['text']!r}"
    return ""


def cpu_seconds(server: Server) -> float:
    return sum(psutil.Process(server.process.pid).cpu_times()[:4])  # with the children that drew PDFs


def inputs(server: Server, data: Path) -> bool:
    cases, right = json.loads((data / "inputs/expected.json").read_text("utf-8")), 0
    for name, expected in cases.items():
        reply = server.http.post(expected.get("route", ROUTE), content=(data / "inputs" / name).read_bytes())
        if wrong := fault(reply, expected):
            print(f"{name}: {wrong}")
        right += not wrong
    print(f"inputs: {right} of {len(cases)} are right")
    return right == len(cases)


def pages(server: Server, data: Path) -> bool:
    output, before = io.StringIO(), cpu_seconds(server)
    scorer = runpy.run_path(str(data / "documents/score.py"), {"print": lambda line, **_: print(line, file=output)})
    scorer["score_ocr"](server.url, data / "documents/pages", native=True)
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    exact, peak = (
        int(re.findall(*each)[0]) for each in ((r"lines (\d+)", output.getvalue()), (r"HWM:\s*(\d+)", status))
    )
    print(f"{output.getvalue()}pages: {cpu_seconds(server) - before:.1f} CPU seconds, peak {peak >> 10} MiB")
    return exact >= PADDLEX_LINES and peak >> 10 < MAX_MIB


def drawn(side: int, lines: int) -> bytes:
    """Its lines are spread evenly, in type so small that the page cannot be shrunk."""
    page, file = Image.new("L", (side, side), "white"), io.BytesIO()
    pen, font, columns = ImageDraw.Draw(page), ImageFont.load_default(14), side // 250
    rows = -(-lines // columns)
    for number in range(lines):
        corner = 20 + number % columns * 250, 20 + number // columns * (side - 40) // rows
        pen.text(corner, f"Parcel {10_000 + 37 * number}", font=font)
    page.save(file, "PNG")
    return file.getvalue()


def growth(server: Server, _: Path) -> bool:
    def cost(side: int, lines: int) -> float:
        content, before = drawn(side, lines), cpu_seconds(server)
        found = server.http.post(ROUTE, content=content).raise_for_status().json()["results"]
        if len(found) != lines:
            sys.exit(f"{len(found)} of {lines} lines were read")
        return cpu_seconds(server) - before

    cost(1400, 2)
    ratios = {"pixels": cost(4427, 2) / cost(1400, 2), "lines": cost(2000, 500) / cost(2000, 50)}
    print("growth:", ", ".join(f"10 times the {name} costs {ratio:.1f} times" for name, ratio in ratios.items()))
    return max(ratios.values()) <= MAX_GROWTH


CHECKS: dict[str, Callable[[Server, Path], bool]] = {"inputs": inputs, "pages": pages, "growth": growth}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--checks", nargs="+", choices=CHECKS, default=list(CHECKS))
    args = parser.parse_args()
    print(describe_machine(args.threads), end="\n\n")
    models, passed = [args.data / f"corpus/models/ppocrv5-{role}" for role in ("det", "rec")], []
    with tempfile.TemporaryDirectory() as scratch:
        (pipeline := Path(scratch, "ocr")).mkdir()
        (pipeline / "oarlock.yaml").write_text("task: ocr\ndetector: ppocrv5-det\nrecognizer: ppocrv5-rec")
        for name in args.checks:
            with Server(pipeline, *models, "--threads", args.threads) as server:
                passed.append(CHECKS[name](server, args.data))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
