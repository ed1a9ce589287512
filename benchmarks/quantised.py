"""A detector that PaddleSlim quantised: its answers beside Paddle's, and its speed beside FP32 and the peers.

    make .venv-bench/installed .venv-bench/slim/installed
    .venv/bin/python -m benchmarks.quantised --prepare    # once: quantising takes a minute or two
    .venv/bin/python -m benchmarks.quantised

One value that rounds the other way changes later layers, and a large picture always has one. So answers are compared on
many tiny pictures, beside Paddle's own with its input moved by 1e-6. The exit status is 1 if Oarlock gives Paddle's
answers on fewer than half as many as that does, or on none.
The peers run the same quantised file, ONNX Runtime after Paddle2ONNX. A time is the median at the model's fixed shape.
"""

import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from contextlib import closing
from pathlib import Path

import numpy as np

import oarlock
from benchmarks.harness.cases import CASES, Case, new_parser
from benchmarks.harness.contest import PAUSE, Contest, describe_machine, within
from benchmarks.harness.preparation import PEERS, converted

PEER_TITLES = {"onnxruntime": "ONNX Runtime", "openvino": "OpenVINO", "openvino-default": "OpenVINO as it comes"}
CALIBRATION, CALIBRATION_SIZE = 2, (320, 320)
SAMPLES, SAMPLE_SIZE = 40, (32, 32)


def quantised(case: Case, source: Path, form: str) -> Path:
    folder = PEERS / "quantised" / f"{source.name}-{form}"
    if not (folder / f"answers-{SAMPLES - 1}.npz").exists():
        folder.mkdir(parents=True, exist_ok=True)
        rng = np.random.default_rng(0)
        for kind, count, size in (("calibration", CALIBRATION, CALIBRATION_SIZE), ("inputs", SAMPLES, SAMPLE_SIZE)):
            for index in range(count):
                np.savez(folder / f"{kind}-{index}.npz", **case.inputs(size, rng))
        script = Path(__file__).with_name("harness") / "slim.py"
        subprocess.run([PEERS / "slim/bin/python", script, source, folder, form], check=True)
    return folder


def agree(expected: Mapping[str, np.ndarray], actual: Mapping[str, np.ndarray]) -> bool:
    return all(np.abs(actual[name] - want).max() <= 1e-4 * np.abs(want).max() for name, want in expected.items())


def agreements(folder: Path) -> tuple[int, int]:
    """On how many samples Paddle's answers are given: by Oarlock, and by Paddle on the nudged inputs."""
    inputs, answers, nudged = (
        [dict(np.load(folder / f"{kind}-{index}.npz")) for index in range(SAMPLES)]
        for kind in ("inputs", "answers", "nudged")
    )
    with tempfile.TemporaryDirectory() as cut:
        for path in folder.glob("model.*"):
            Path(cut, path.name).symlink_to(path.resolve())
        Path(cut, "oarlock.yaml").write_text(f"outputs: {json.dumps(list(answers[0]))}")
        with closing(oarlock.load(cut, device="cpu")) as model:
            ours = [model.run(each) for each in inputs]
    return sum(map(agree, answers, ours)), sum(map(agree, answers, nudged))


def milliseconds(case: Case, source: Path, folder: Path, peers: list[str], threads: int, seconds: float) -> list[float]:
    """Of the float model, and then of the quantised one on Oarlock and on each peer."""
    inputs = case.inputs(case.fixed, np.random.default_rng(0))
    with (
        Contest(["oarlock"], source, threads, PAUSE) as floats,
        Contest(["oarlock", *peers], folder, threads, PAUSE) as integers,
    ):
        rounds = [
            [*floats.round(inputs).values(), *integers.round(inputs).values()] for _ in within(seconds, range(1000))
        ]
    if errors := {turn.error for turns in rounds for turn in turns if turn.error}:
        sys.exit(f"An engine failed: {errors}")
    return [1e3 * statistics.median(turn.seconds for turn in turns) for turns in zip(*rounds[1:], strict=True)]


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--model", choices=["ppyoloe-s", "ppocrv4-det"], default="ppyoloe-s")
    parser.add_argument("--format", choices=["linear", "fake"], default="linear", help="the peers run only the first")
    parser.add_argument("--seconds", type=float, default=15)
    parser.add_argument("--prepare", action="store_true", help="only quantise, convert and compare the answers")
    args = parser.parse_args()
    case, peers = CASES[args.model], list(PEER_TITLES) if args.format == "linear" else []
    folder = quantised(case, source := args.data / case.folder, args.format)
    ours, paddles = agreements(folder)
    print(f"Paddle's answers on {SAMPLES} pictures: Oarlock {ours}, Paddle with its input nudged {paddles}", flush=True)
    if peers:
        converted(folder)
    if not args.prepare:
        print(describe_machine(args.threads), end="\n\n")
        times = milliseconds(case, source, folder, peers, args.threads, args.seconds)
        print(f"| {args.model} | ms | time over Oarlock's in INT8 |\n|---|--:|--:|")
        for title, time in zip(["Oarlock, FP32", "Oarlock", *map(PEER_TITLES.get, peers)], times, strict=True):
            print(f"| {title} | {time:.1f} | {time / times[1]:.2f}x |")
    if ours < max(paddles / 2, 1):
        sys.exit("Oarlock's answers differ from Paddle's.")


if __name__ == "__main__":
    main()
