"""Pages whose text is known, read by `paddlex --serve` and by Oarlock with the same models. For an idle machine.

    make .venv-paddlex/installed
    .venv/bin/python -m benchmarks.paddlex.pages [--only ocr documents] [--threads 1]

The data folder's documents/score.py sends one page at a time and scores the replies. Only one server runs at a time.
CPU time and memory include a server's child processes, and leave out its start.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.harness.cases import new_parser
from benchmarks.harness.contest import describe_machine
from benchmarks.harness.cost import measured
from benchmarks.paddlex.cases import document, plain_ocr
from benchmarks.paddlex.servers import SERVERS

_KINDS = {"ocr": plain_ocr, "documents": document}


def compare(kind: str, data: Path, folder: Path, threads: int) -> None:
    case, cpu_seconds = _KINDS[kind](data, folder / "models"), {}
    for name, start in SERVERS.items():
        with start(case, folder, threads) as server, measured(server.pid) as cost:
            command = [sys.executable, str(data / "documents/score.py"), str(server.http.base_url), f"--{kind}"]
            score = subprocess.check_output(command + ["--native"] * (name == "Oarlock"), text=True).splitlines()[-1]
        cpu_seconds[name] = cost.cpu_seconds
        figures = f"{cost.seconds:.1f} | {cost.cpu_seconds:.1f} | {cost.peak_mib:.0f}"
        print(f"| {kind} | {name} | {score} | {figures} |", flush=True)
    print(f"| {kind} | ratio | | | {cpu_seconds['Oarlock'] / cpu_seconds['PaddleX']:.2f} | |", flush=True)


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=_KINDS, default=list(_KINDS))
    args = parser.parse_args()
    print(describe_machine(args.threads), end="\n\n")
    print("| pages | server | score | seconds | CPU seconds | peak MiB |\n|---|---|---|--:|--:|--:|")
    for kind in args.only:
        with tempfile.TemporaryDirectory() as folder:
            compare(kind, args.data.resolve(), Path(folder), args.threads)


if __name__ == "__main__":
    main()
