"""Oarlock beside ONNX Runtime and OpenVINO, on one fixed shape and on unseen ones, for small and full-size models.

    make bench ARGS=--prepare                          # once: build and convert the models
    make bench                                         # about four minutes
    make bench ARGS="--models picodet-s --seconds 20"  # one model, more closely

A time runs from NumPy arrays in to NumPy arrays out. `fixed` is the median of the runs of one shape, after a warm-up.
`unseen` is the mean over shapes drawn at random, each run once. A lead is the best peer's figure over Oarlock's. The
exit status is 1 if an answer of Oarlock's in FP32 is wrong. A full-size model is held to Paddle's recorded answers,
since Paddle2ONNX changes those of some. A small one is held to Paddle or, without that engine, to ONNX Runtime.
"""

import argparse
import json
import statistics
import sys
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path

import numpy as np

from benchmarks.harness.cases import CASES, FULL_SIZE_CASES, Case, Size, conformance, new_parser
from benchmarks.harness.contest import PAUSE, Contest, Turn, describe_machine, is_ours, within
from benchmarks.harness.preparation import converted, zoo_model, zoo_samples

ENGINES = {
    "oarlock": "Oarlock",
    "onnxruntime": "ONNX Runtime",
    "openvino": "OpenVINO",
    "paddle": "Paddle Inference",
    "oarlock-onnxruntime": "Oarlock with engine onnxruntime",
    "oarlock-bf16": "Oarlock in bf16",
    "openvino-default": "OpenVINO as it comes",
}
FP32_ENGINES = ["oarlock", "onnxruntime", "openvino"]
BF16_ENGINES = ["oarlock-bf16", "openvino-default"]
MOST_UNSEEN_SHAPES = 200


@dataclass
class Figures:
    version: str
    fixed_ms: float
    unseen_ms: list[float] = field(default_factory=list)
    resident_mib: list[float] = field(default_factory=list)  # before the unseen shapes, and after each
    peak_mib: float = 0
    failures: int = 0  # runs that raised, whose time counts all the same, and restarts after an abort


Results = dict[str, dict[str, Figures]]  # by model, and then by engine

MEASURES: dict[str, Callable[[Figures], float | None]] = {
    "fixed, ms": lambda figures: figures.fixed_ms,
    "unseen, ms": lambda figures: statistics.mean(figures.unseen_ms) if figures.unseen_ms else None,
    "peak memory, MiB": lambda figures: figures.peak_mib,
}


def measure(
    case: Case, folder: Path, engines: list[str], args: argparse.Namespace
) -> tuple[dict[str, Figures], list[str]]:
    """Each engine's figures, and the ways in which Oarlock's answers were wrong."""
    rng = np.random.default_rng(args.seed)
    sizes = case.unseen(MOST_UNSEEN_SHAPES, rng)
    checker, is_recorded = conformance(args.data), folder.name in FULL_SIZE_CASES
    differences = checker["differences"]

    def disagreements(size: Size, turns: dict[str, Turn]) -> list[str]:
        # The converted detectors choose other boxes than Paddle among equal scores, which random weights give.
        has_boxes = any(rule["rule"] == "boxes" for rule in case.rules)
        judge = turns.get("paddle") or (None if has_boxes else turns.get("onnxruntime"))
        if is_recorded or not judge or judge.error or "oarlock" not in turns:
            return []
        found = differences(case.rules, judge.outputs, turns["oarlock"].outputs)
        return [f"{folder.name} at {size}: {text}" for text in found]

    with Contest(engines, folder, args.threads, args.pause) as contest:
        turns = contest.repeated(case.inputs(case.fixed, rng), args.seconds)
        wrong = disagreements(case.fixed, turns)
        figures = {
            name: Figures(engine.version, turns[name].seconds * 1e3, resident_mib=[engine.resident_mib])
            for name, engine in contest.engines.items()
        }
        for size in within(args.seconds, sizes):
            turns = contest.round(case.inputs(size, rng))
            wrong += disagreements(size, turns)
            for name, turn in turns.items():
                figures[name].unseen_ms.append(turn.seconds * 1e3)
                figures[name].resident_mib.append(contest.engines[name].resident_mib)
                figures[name].failures += turn.error is not None
        for name, engine in contest.engines.items():
            figures[name].peak_mib = engine.peak_mib
            figures[name].failures += engine.restarts
        if is_recorded and (ours := contest.engines.get("oarlock")):
            for sample, inputs, expected in checker["samples"](zoo_samples(folder.name)):
                found = differences(case.rules, expected, ours.run(inputs).outputs)
                wrong += [f"{folder.name}, sample {sample}: {text}" for text in found]
    return figures, wrong


def leads(row: dict[str, float]) -> dict[str, float]:
    """In FP32 the peers are held to FP32 too. In bf16, any peer counts."""
    peers = {name: figure for name, figure in row.items() if not is_ours(name)}
    exact = [figure for name, figure in peers.items() if name not in BF16_ENGINES]
    contests = {"lead": ("oarlock", exact), "lead in bf16": ("oarlock-bf16", list(peers.values()))}
    return {title: min(theirs) / row[ours] for title, (ours, theirs) in contests.items() if ours in row and theirs}


def print_table(results: Results, measure: str) -> None:
    read = MEASURES[measure]
    rows = {
        model: row
        for model, figures in results.items()
        if (row := {name: figure for name, each in figures.items() if (figure := read(each)) is not None})
    }
    if not rows:
        return
    ratios = {model: leads(row) for model, row in rows.items()}
    engines, titles = (list(max(each.values(), key=len)) for each in (rows, ratios))
    digits = 0 if measure.endswith("MiB") else 1

    def print_row(cells: Iterable[str]) -> None:
        print("|", " | ".join(cells), "|")

    print_row([measure, *(ENGINES[name] for name in engines), *titles])
    print("|---|" + "--:|" * (len(engines) + len(titles)))
    for model, row in rows.items():
        figures = (f"{row[name]:.{digits}f}" if name in row else "fails" for name in engines)
        print_row([model, *figures, *(f"**{ratios[model][title]:.2f}x**" for title in titles)])
    medians = (statistics.median(each[title] for each in ratios.values()) for title in titles)
    print_row(["median", *[""] * len(engines), *(f"**{median:.2f}x**" for median in medians)])
    print()


def print_notes(results: Results) -> None:
    versions = {name: each.version for figures in results.values() for name, each in figures.items()}
    print("Versions:", ", ".join(f"{ENGINES[name]} {version}" for name, version in versions.items()) + ".")
    for model, figures in results.items():
        for name, each in figures.items():
            if each.failures:
                print(f"{ENGINES[name]} failed on {each.failures} of the {len(each.unseen_ms)} shapes of {model}.")


def plot(results: Results, path: Path) -> None:
    from matplotlib.figure import Figure
    from matplotlib.ticker import MaxNLocator

    figure = Figure(figsize=(10, 0.5 + 2.8 * len(results)), layout="constrained")
    for (model, figures), (latency, memory) in zip(
        results.items(), figure.subplots(len(results), 2, squeeze=False), strict=True
    ):
        for name, each in figures.items():
            style = {"color": f"C{list(ENGINES).index(name)}", "linewidth": 2.2 if name == "oarlock" else 1.1}
            latency.plot(range(1, len(each.unseen_ms) + 1), each.unseen_ms, label=ENGINES[name], **style)
            memory.plot(each.resident_mib, **style)
        for axes, title in ((latency, "latency, ms"), (memory, "resident memory, MiB")):
            axes.set(title=f"{model}: {title}", xlabel="new shapes seen", ylim=(0, None))
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
            axes.spines[["top", "right"]].set_visible(False)
    figure.legend(*latency.get_legend_handles_labels(), loc="outside upper center", ncols=len(ENGINES), frameon=False)
    figure.savefig(path, dpi=110)


def parse_arguments() -> argparse.Namespace:
    cases = CASES | FULL_SIZE_CASES
    parser = new_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=cases, default=list(cases), metavar="MODEL")
    parser.add_argument("--engines", nargs="+", choices=ENGINES, help="by default, bf16 runs on small models only")
    parser.add_argument(
        "--seconds", type=float, default=4, help="for a model's fixed shape, and again for its unseen ones"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--pause", type=float, default=PAUSE, help="seconds between turns")
    parser.add_argument("--prepare", action="store_true", help="only build and convert the models")
    parser.add_argument("--plot", type=Path, help="draw latency and memory over the unseen shapes (.png or .svg)")
    parser.add_argument("--json", type=Path, help="write every measurement")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    folders = {
        model: args.data / CASES[model].folder if model in CASES else zoo_model(args.data, model)
        for model in args.models
    }
    if args.prepare:
        for folder in folders.values():
            print(converted(folder), flush=True)
        return

    print(describe_machine(args.threads), end="\n\n")
    results: Results = {}
    wrong = []
    for cases, engines in ((CASES, FP32_ENGINES + BF16_ENGINES), (FULL_SIZE_CASES, FP32_ENGINES)):
        group: Results = {}
        for model in (model for model in args.models if model in cases):
            group[model], found = measure(cases[model], folders[model], args.engines or engines, args)
            wrong += found
        for each in MEASURES:
            print_table(group, each)
        sys.stdout.flush()
        results |= group
    print_notes(results)
    if args.json:
        args.json.write_text(json.dumps(results, default=asdict))
    if args.plot:
        plot(results, args.plot)
    if wrong:
        sys.exit("\n".join(["Oarlock's answers are wrong:", *wrong]))


if __name__ == "__main__":
    main()
