"""The same requests to `paddlex --serve` and to Oarlock, with the same models, on loopback.

    make .venv-paddlex/installed
    .venv/bin/python -m benchmarks.paddlex [--only ocr object-detection]
    .venv/bin/python -m benchmarks.paddlex --speed

Keys and types must be equal, and values within the bounds of comparing.py; otherwise the exit status is 1. --speed
prints throughput and memory instead. Only one server runs at a time, with one route's models and its default settings.
"""

import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import httpx

from benchmarks.harness.cases import new_parser
from benchmarks.harness.contest import describe_machine
from benchmarks.paddlex.cases import CASES, Case
from benchmarks.paddlex.comparing import Comparison
from benchmarks.paddlex.servers import SERVERS, Running

_TIMED = ["ocr", "object-detection", "image-classification", "semantic-segmentation"]
_CLIENTS = 4


def compare(route: str, case: Case, folder: Path, threads: int) -> bool:
    replies: list[dict[str, Any]] = []
    for start in SERVERS.values():
        with start(case, folder, threads) as server:
            answers = {name: server.http.post(f"/{route}", json=body) for name, body in case.requests.items()}
            answers["/health"] = server.http.get("/health")
            replies.append({name: {"status": each.status_code, **each.json()} for name, each in answers.items()})
    theirs, ours = replies
    agrees = True
    for name in theirs:
        comparison = Comparison(theirs[name], ours[name], case.requests.get(name, {}))
        print(f"| /{route} | {name} | {theirs[name]['status']} | {comparison} |", flush=True)
        agrees &= not comparison.faults
    return agrees


def measure(route: str, case: Case, folder: Path, threads: int, seconds: float) -> None:
    body, figures = next(iter(case.requests.values())), []
    for start in SERVERS.values():
        with start(case, folder, threads) as server:
            figures.append((_throughput(server, route, body, seconds), server.peak_bytes() / 2**20))
    (their_rate, their_memory), (rate, memory) = figures
    print(
        f"| /{route} | {their_rate:.1f} | {rate:.1f} | {rate / their_rate:.1f}x | {their_memory:.0f} | {memory:.0f} |",
        flush=True,
    )


def _throughput(server: Running, route: str, body: dict[str, Any], seconds: float) -> float:
    request = server.http.build_request("POST", f"/{route}", json=body)

    def send_until(end: float) -> int:
        count = 0
        with httpx.Client(trust_env=False, timeout=120) as client:
            while not count or time.monotonic() < end:
                client.send(request).raise_for_status()
                count += 1
        return count

    send_until(time.monotonic() + seconds / 5)
    started = time.monotonic()
    with ThreadPoolExecutor(_CLIENTS) as pool:
        return sum(pool.map(send_until, [started + seconds] * _CLIENTS)) / (time.monotonic() - started)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CASES)
    parser.add_argument("--speed", action="store_true")
    parser.add_argument("--seconds", type=float, default=5, help="of load on each server, with --speed")
    args = parser.parse_args()

    print(describe_machine(args.threads), end="\n\n")
    if args.speed:
        print("| route | PaddleX, req/s | Oarlock, req/s | ratio | PaddleX, peak MiB | Oarlock, peak MiB |")
        print("|---|--:|--:|--:|--:|--:|")
    else:
        print("| route | request | status | largest differences |\n|---|---|--:|---|")
    agrees = True
    for route in args.only or (_TIMED if args.speed else CASES):
        with tempfile.TemporaryDirectory() as name:
            case = CASES[route](args.data.resolve(), Path(name) / "models")
            if args.speed:
                measure(route, case, Path(name), args.threads, args.seconds)
            else:
                agrees &= compare(route, case, Path(name), args.threads)
    sys.exit(not agrees)


if __name__ == "__main__":
    main()
