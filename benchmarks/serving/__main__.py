"""What the server does with many shapes, too many requests, new versions and SIGTERM, and what HTTP costs.

    .venv/bin/python -m benchmarks.serving [--only overload kserve] [--scale 0.2]

Each check starts a server of its own on loopback. The exit status is 1 if a result misses its target.
"""

import sys
from dataclasses import replace

from benchmarks.harness.cases import new_parser
from benchmarks.harness.contest import describe_machine
from benchmarks.serving import endurance, memory, speed, stress
from benchmarks.serving.traffic import Bench

CHECKS = {
    "overhead": speed.overhead,
    "grpc": speed.grpc_cost,
    "kserve": speed.beside_kserve,
    "shapes": memory.many_shapes,
    "soak": memory.soak,
    "replacement": memory.replacement,
    "clients": stress.concurrent_clients,
    "overload": stress.binary_overload,
    "json": stress.json_overload,
    "sigterm": stress.sigterm,
    "endurance": endurance.endurance,
}
OVER_GRPC_TOO = ("replacement", "overload", "sigterm")


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=CHECKS, default=list(CHECKS))
    parser.add_argument("--scale", type=float, default=1, help="multiplies the counts; below 1 for a short run")
    args = parser.parse_args()
    bench = Bench(args.data / "corpus/models", args.threads, args.scale)

    print(describe_machine(args.threads), end="\n\n")
    print("| measurement | result | target |\n|---|--:|--:|")
    missed = False
    for name in args.only:
        for over_grpc in {False, name in OVER_GRPC_TOO}:
            for row in CHECKS[name](replace(bench, over_grpc=over_grpc)):
                target = row.target + ("" if row.met else ", MISSED")
                print(f"| {'gRPC: ' * over_grpc}{row.what} | {row.result} | {target} |", flush=True)
                missed |= not row.met
    sys.exit(missed)


if __name__ == "__main__":
    main()
