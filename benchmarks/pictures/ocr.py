"""The OCR route beside RapidOCR on ONNX Runtime, with the same PP-OCRv4 models, size limits and thresholds.

    make .venv-bench/rapidocr/installed
    .venv/bin/python -m benchmarks.pictures.ocr [--pages 20]

The engines take turns on drawn JPEG pages, no two of one size. Oarlock's time is a whole HTTP request; RapidOCR's is a
call inside its process. RapidOCR runs twice: with its default batches of 6 lines, and with 1, which spares it padding.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from benchmarks.harness.cases import new_parser
from benchmarks.harness.contest import PAUSE, describe_machine
from benchmarks.harness.preparation import PEERS
from tests.support.server import Server

Reader = Callable[[Path], tuple[float, list[str]]]

MIN_SIDE, MAX_SIDE = 736, 2000  # RapidOCR's defaults
CONFIGS = {
    "ppocrv4-det": "task: text-detection",
    "ppocrv4-rec": "task: text-recognition\ndictionary: ppocr_keys_v1.txt",
    "ocr": f"task: ocr\ndetector: ppocrv4-det\nrecognizer: ppocrv4-rec\nmin_side: {MIN_SIDE}\nmax_side: {MAX_SIDE}",
}
RAPID_OPTIONS = {
    "use_cls": False,
    "text_score": 0,
    "max_side_len": MAX_SIDE,
    "det_limit_type": "min",
    "det_limit_side_len": MIN_SIDE,
    "det_mean": [0.485, 0.456, 0.406],
    "det_std": [0.229, 0.224, 0.225],
    "det_box_thresh": 0.6,
    "det_unclip_ratio": 1.5,
    "det_use_dilation": False,
}
GAP = "  "  # one space of Pillow's font is too narrow for PP-OCRv4 to read
WORDS = "amount before customer date delivery from number order payment price received service the total under with"


def draw_page(rng: np.random.Generator, path: Path) -> list[str]:
    width, height = rng.integers(480, 1601, 2).tolist()
    page, lines, top = Image.new("RGB", (width, height), (250, 248, 242)), [], 30
    while top < height - 80:
        font, room = ImageFont.load_default(int(rng.integers(20, 37))), rng.uniform(0.3, 1) * (width - 80)
        words = [rng.choice(WORDS.split()).title()]
        while font.getlength(GAP.join([*words, word := rng.choice([*WORDS.split(), rng.integers(2, 9999)])])) < room:
            words.append(word)
        lines.append(" ".join(words))
        ImageDraw.Draw(page).text((40, top), GAP.join(words), (20, 20, 30), font)
        top += round(font.size * rng.uniform(1.8, 3))
    page.save(path, quality=90)
    return lines


@contextmanager
def oarlock(data: Path, scratch: Path, threads: int, stages: Counter[str]) -> Iterator[Reader]:
    for name, config in CONFIGS.items():
        (scratch / name).mkdir()
        (scratch / name / "oarlock.yaml").write_text(config)
        for file in (data / "corpus/models" / name).glob("*"):
            (scratch / name / file.name).symlink_to(file.resolve())

    def read(page: Path) -> tuple[float, list[str]]:
        content, start = page.read_bytes(), time.perf_counter()
        reply = server.http.post("/v1/models/ocr/image", content=content).raise_for_status()
        lines, seconds = [result["text"] for result in reply.json()["results"]], time.perf_counter() - start
        timings = (part.split(";dur=") for part in reply.headers["server-timing"].split(", "))
        stages.update({stage: float(milliseconds) for stage, milliseconds in timings})
        return seconds, lines

    with Server(scratch, "--threads", threads) as server:
        yield read


@contextmanager
def rapidocr(threads: int, batch: int) -> Iterator[tuple[str, Reader]]:
    python = PEERS / "rapidocr/bin/python"
    if not python.exists():
        sys.exit("RapidOCR is not installed. Run: make .venv-bench/rapidocr/installed")
    options = {**RAPID_OPTIONS, "intra_op_num_threads": threads, "rec_batch_num": batch}
    command = [python, "-P", Path(__file__).with_name("rapid_worker.py"), json.dumps(options)]
    environment = {**os.environ, "ORT_DISABLE_TELEMETRY": "1"}
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=environment) as worker:

        def read(page: Path) -> tuple[float, list[str]]:
            print(page, file=worker.stdin, flush=True)
            return tuple(json.loads(worker.stdout.readline()))

        yield f"{json.loads(worker.stdout.readline())}, batches of {batch}", read


def shared_lines(pages: list[list[str]], others: list[list[str]], ignore: str = "") -> int:
    def bag(lines: list[str]) -> Counter[str]:
        return Counter(line.strip().replace(ignore, "") for line in lines)

    return sum((bag(lines) & bag(other)).total() for lines, other in zip(pages, others, strict=True))


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--pages", type=int, default=20)
    args = parser.parse_args()
    print(describe_machine(args.threads), end="\n\n")
    rng, stages, truth = np.random.default_rng(0), Counter(), []
    seconds, texts = defaultdict(float), defaultdict(list)
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        readers = {"Oarlock, over HTTP": stack.enter_context(oarlock(args.data, scratch, args.threads, stages))}
        readers.update(stack.enter_context(rapidocr(args.threads, batch)) for batch in (6, 1))
        page = scratch / "page.jpg"
        draw_page(rng, page)
        for read in readers.values():
            read(page)
        stages.clear()
        for _ in range(args.pages):
            truth.append(draw_page(rng, page))
            for name, read in readers.items():
                time.sleep(PAUSE)
                spent, lines = read(page)
                seconds[name] += spent
                texts[name].append(lines)

    ours = next(iter(readers))
    print(f"{args.pages} pages, {sum(map(len, truth))} lines. In brackets: when spaces are ignored.\n")
    print("| engine | ms a page | Oarlock's lead | lines as drawn | lines as Oarlock's |\n|---|--:|--:|--:|--:|")
    for name, pages in texts.items():
        counts = (
            f"{shared_lines(pages, other)} ({shared_lines(pages, other, ' ')}) |" for other in (truth, texts[ours])
        )
        print(f"| {name} | {seconds[name] / args.pages * 1e3:.0f} | {seconds[name] / seconds[ours]:.2f}x |", *counts)
    print("\nOarlock's stages, ms a page:", ", ".join(f"{name} {ms / args.pages:.1f}" for name, ms in stages.items()))


if __name__ == "__main__":
    main()
