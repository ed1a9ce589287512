"""The first run on a GPU machine: build, test, measure, and write one report, within ten minutes.

    make gpu-report
    make gpu-report ARGS=--emulator      # a rehearsal without a GPU, at tiny sizes; its times mean nothing

It reads nothing but the checkout and gpu-pack/. A step that fails or runs out of time does not stop the others, and the
report is written again after each. The exit status is 1 unless every step passed.
"""

import argparse
import os
import signal
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
DATA = "build/gpu-data"
_MOST_LINES = 120  # Of a step's output.


@dataclass(frozen=True)
class Step:
    title: str
    seconds: int
    command: list[str]


def stages(gpu: int, emulator: bool) -> list[list[Step]]:
    """A stage's steps run side by side, so a timed step has a stage to itself. The limits add up to 570 seconds."""
    python = [sys.executable, "-m"]
    script = [*python, "tests.cuda.emulated"] if emulator else python

    def tests(title: str, *files: str, chosen: str = "", rehearsed: str) -> Step:
        options = ["-q", "--tb=short", "-p", "no:cacheprovider", "-k", rehearsed if emulator else chosen]
        return Step(title, 190, [*python, "pytest", *options, *(f"tests/cuda/test_{name}.py" for name in files)])

    def timed(title: str, seconds: int, module: str, options: str, rehearsed: str) -> list[Step]:
        arguments = [f"--gpu={gpu}", f"--data={DATA}", *options.split(), *(rehearsed.split() if emulator else [])]
        return [Step(title, seconds, [*script, f"benchmarks.gpu.{module}", *arguments])]

    tiny = "--side 64 --shapes 2 --requests 2 --repeats 1 --torch-device cpu"
    kernels = ("kernels", "tensor_core_layouts", "random_layouts")
    build = ["make", "--silent", "bare", DATA, "build/gpu-wheels", f"PYTHON={sys.executable}"]
    return [
        [Step("The machine", 10, ["uname", "-a"] if emulator else ["nvidia-smi"]), Step("Build", 100, build)],
        [
            tests("Kernels", *kernels, rehearsed="layouts and not random or references and sm_86-forwards"),
            tests("Paddle's ops", "op_table", rehearsed="sm_86 and pool"),
            tests("The executor", "executor", "residence", rehearsed="own_answer or loop"),
            tests("Real models in FP32", "corpus", chosen="not fp16", rehearsed="fp32 and (bert or rtdetr)"),
            tests("Real models in FP16", "corpus", chosen="fp16", rehearsed="fp16 and (bert or yolov3)"),
        ],
        timed("An OCR page", 55, "ocr", "", "--lines 1 --size 480 96 --repeats 1"),
        timed("ppocrv4-det", 75, "speed", "--models ppocrv4-det", tiny),
        timed("picodet-s", 75, "speed", "--models picodet-s", f"{tiny} --precisions fp32"),
        timed("ppyoloe-s", 75, "speed", "--models ppyoloe-s", f"{tiny} --precisions fp16"),
    ]


def run(step: Step, environment: dict[str, str], patience: int) -> tuple[str, float, str]:
    """The verdict, the seconds that it took, and what it printed."""
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            options = {"cwd": ROOT, "env": environment, "stdout": log, "stderr": log, "start_new_session": True}
            process = subprocess.Popen(step.command, **options)
            verdict = "FAILED" if process.wait(step.seconds * patience) else "passed"
        except OSError as error:
            return "FAILED", 0.0, str(error)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
            verdict = "OUT OF TIME"
        log.seek(0)
        return verdict, time.monotonic() - start, "".join(log.readlines()[-_MOST_LINES:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--gpu", type=int, default=0)
    parser.add_argument("--emulator", action="store_true")
    parser.add_argument("--output", type=Path, default=ROOT / "build/gpu-report.md")
    args = parser.parse_args()
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join(["build/bare", "service", "build/gpu-wheels"]),
        "PYTHONUNBUFFERED": "1",
        "OARLOCK_TEST_DATA": DATA,
        "OARLOCK_TEST_GPU": "" if args.emulator else str(args.gpu),
    }
    # The emulator is slow, and has only the machine's cores.
    patience, side_by_side = (10, 1) if args.emulator else (1, 8)
    title = "# Oarlock on the emulator: no time here is a GPU's" if args.emulator else "# Oarlock on a GPU"
    rows, sections = [], []
    args.output.parent.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(side_by_side) as threads:
        for stage in stages(args.gpu, args.emulator):
            outcomes = threads.map(lambda step: run(step, environment, patience), stage)
            for step, (verdict, seconds, output) in zip(stage, outcomes, strict=True):
                rows.append(f"| {step.title} | {verdict} | {seconds:.0f} |")
                sections.append(f"\n## {step.title}\n\n```\n{output.strip()}\n```")
                print(rows[-1], flush=True)
                table = ["", "| Step | Result | Seconds |", "|---|---|--:|", *rows]
                args.output.write_text("\n".join([title, *table, *sections, ""]))
    print(f"The report is {args.output}")
    return int(not all("| passed |" in row for row in rows))


if __name__ == "__main__":
    sys.exit(main())
