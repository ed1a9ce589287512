"""An OCR page on a GPU in both precisions, beside the CPU. The exit status is 1 if a GPU reads other text.

FP16 may tip a doubtful letter, so one line in fifty may differ there.
"""

import statistics
import sys
import time
from collections import Counter

from benchmarks.gpu.pages import draw_page, ocr_pipeline, reading
from benchmarks.harness.cases import new_parser
from oarlock_service.settings import Settings


def main() -> int:
    parser = new_parser(__doc__)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--lines", type=int, default=100)
    parser.add_argument("--size", type=int, nargs=2, default=(1240, 1754), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    page, expected, agrees = draw_page(args.lines, args.size), None, True
    print("| Device | ms a page | Lines | As on the CPU |\n|---|--:|--:|--:|")
    with ocr_pipeline(args.data, "v4") as folder:
        for device, precision in [("cpu", "fp32"), (f"cuda:{args.gpu}", "fp32"), (f"cuda:{args.gpu}", "fp16")]:
            with reading(folder, Settings(device=device, precision=precision)) as read:
                seconds = []
                for _ in range(args.repeats):
                    start, lines = time.perf_counter(), Counter(line["text"] for line in read(page))
                    seconds.append(time.perf_counter() - start)
            expected = lines if expected is None else expected
            same, spare = (lines & expected).total(), args.lines // 50 * (precision == "fp16")
            agrees &= same >= max(args.lines, lines.total(), expected.total()) - spare
            print(f"| {device}, {precision} | {statistics.median(seconds) * 1e3:.1f} | {lines.total()} | {same} |")
    return int(not agrees)


if __name__ == "__main__":
    sys.exit(main())
