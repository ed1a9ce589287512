"""Each op's measured time, beside what the machine could do."""

from collections import Counter, defaultdict
from statistics import median

from oarlock.executor import Call, Executor
from oarlock.loading import example_inputs
from oarlock.program.evaluation import Evaluator
from oarlock.runtime.steps import Label
from oarlock_service.inspection.tables import print_table

_RUNS = 9


def print_profile(executor: Executor, shapes: dict[str, tuple[int, ...]], threads: int | None) -> None:
    call = executor.prepare(example_inputs(executor, shapes))
    whole = median(executor.execute(call).compute_seconds for _ in range(_RUNS))
    runs = [_timed_run(executor, call) for _ in range(_RUNS)]
    peaks = _peaks(executor, threads)
    ops: list[tuple[Label, list[float]]] = []
    for label, (count, _) in runs[0].items():
        seconds = median(run[label][1] for run in runs)
        ops.append((label, [seconds, *(count * each for each in _work(label, call))]))
    kinds: defaultdict[str, list[list[float]]] = defaultdict(list)
    for label, figures in ops:
        kinds[label.kind + " (NumPy)" * (not label.native)].append(figures)
    total = sum(figures[0] for _, figures in ops)

    def cells(*group: list[float]) -> list[str]:
        seconds, flops, nbytes = map(sum, zip(*group, strict=True))
        floor = sum(max(each[1] / peaks[0], each[2] / peaks[1]) for each in group) if peaks else 0
        rates = (f"{amount / seconds / 1e9:.1f}" if amount else "" for amount in (flops, nbytes))
        return [f"{seconds * 1e3:.3f}", f"{seconds / total:.1%}", *rates, f"{floor / seconds:.0%}" if floor else ""]

    columns = [">ms", ">share", ">GFLOP/s", ">GB/s", ">of roofline"]
    rows = [(label.origin, label.kind, *cells(figures)) for label, figures in ops]
    print_table(f"Profile (the median of {_RUNS} runs, one launch at a time)", ["from", "op", *columns], rows)
    groups = sorted(kinds.items(), key=lambda item: -sum(figures[0] for figures in item[1]))
    groups += [("all", [figures for _, figures in ops])] * bool(ops)
    print_table("By kind", ["op", ">count", *columns], [(kind, len(group), *cells(*group)) for kind, group in groups])
    summary = [("a whole run", f"{whole * 1e3:.3f} ms")]
    if peaks:
        summary.append(("this machine's peaks", f"{peaks[0] / 1e9:.0f} GFLOP/s, {peaks[1] / 1e9:.0f} GB/s"))
    print_table("Measured", ["", ""], summary)


def _timed_run(executor: Executor, call: Call) -> dict[Label, tuple[int, float]]:
    """How often each op ran, and for how long in all. An op's launches follow each other under one label."""
    counts: Counter[Label] = Counter()
    seconds: defaultdict[Label, float] = defaultdict(float)
    previous = None

    def observe(label: Label, elapsed: float) -> None:
        nonlocal previous
        counts[label] += label is not previous
        seconds[label] += elapsed
        previous = label

    executor.execute(call, observer=observe)
    return {label: (count, seconds[label]) for label, count in counts.items()}


def _work(label: Label, call: Call) -> tuple[int, ...]:
    """FLOPs and bytes, or zeros if they depend on the data."""
    evaluate = Evaluator([label.flops, label.nbytes])
    return evaluate(call.sizes) if set(evaluate.symbols) <= call.sizes.keys() else (0, 0)


def _peaks(executor: Executor, threads: int | None) -> tuple[float, float] | None:
    """FLOPs and bytes a second."""
    if executor.backend.name != "cpu":
        return None
    from oarlock.backends.cpu.peaks import measure_peaks

    peaks = measure_peaks(threads)
    return peaks.gflops * 1e9, peaks.gigabytes_per_second * 1e9
