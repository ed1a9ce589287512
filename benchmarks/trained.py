"""Oarlock beside Paddle Inference, with oneDNN and without, on the samples of every trained model of the corpus.

    make .venv-bench/installed
    .venv/bin/python -m benchmarks.trained [--models slanet-plus lac-seg]

A time is the median of the runs after a warm-up. The lead is the faster Paddle's time over Oarlock's. Paddle 3 runs
the models that Paddle 2 cannot load. The exit status is 1 if Oarlock's answer is not the recorded one.
"""

import json
import sys

from benchmarks.harness.cases import conformance, new_parser
from benchmarks.harness.contest import PAUSE, Contest, describe_machine, lead

ENGINES = {"oarlock": "Oarlock", "paddle": "Paddle with oneDNN", "paddle-plain": "Paddle without"}


def main() -> None:
    parser = new_parser(__doc__)
    parser.add_argument("--models", nargs="+", help="names of corpus models; every trained one by default")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, default=list(ENGINES))
    parser.add_argument("--samples", type=int, help="only this many samples of each model")
    parser.add_argument("--seconds", type=float, default=6, help="for each sample")
    parser.add_argument("--pause", type=float, default=PAUSE, help="seconds between turns")
    args = parser.parse_args()
    checker = conformance(args.data)
    corpus = args.data / "corpus"
    cases = {path.parent.name: json.loads(path.read_text()) for path in sorted(corpus.glob("samples/*/case.json"))}

    print(describe_machine(args.threads), end="\n\n")
    print("| model | input |", *(f"{ENGINES[name]}, ms |" for name in args.engines), "lead |")
    print("|---|---|" + "--:|" * (len(args.engines) + 1))
    wrong = []
    for model in args.models or [name for name, case in cases.items() if case["group"] == "trained"]:
        with Contest(args.engines, corpus / "models" / model, args.threads, args.pause) as contest:
            for sample, inputs, expected in list(checker["samples"](corpus / "samples" / model))[: args.samples]:
                turns = contest.repeated(inputs, args.seconds)
                times = {name: turn.seconds * 1e3 for name, turn in turns.items() if not turn.error}
                shape = "x".join(map(str, max(inputs.values(), key=lambda array: array.size).shape))
                cells = (f"{times[name]:.2f} |" if name in times else "fails |" for name in args.engines)
                print(f"| {model} | {shape} |", *cells, f"{lead(times):.2f}x |", flush=True)
                if "oarlock" in turns:
                    found = checker["differences"](cases[model]["compare"], expected, turns["oarlock"].outputs)
                    wrong += [f"{model}, sample {sample}: {text}" for text in found]
    if wrong:
        sys.exit("\n".join(["Oarlock's answers differ from the recorded ones:", *wrong]))


if __name__ == "__main__":
    main()
