"""Records the case table with real Paddle. Run it from the repository's root, once with each version's Python
(paddlepaddle 1.8.5, 2.6.2 and 3.3.1):

    python -m tests.cases.record [FAMILY ...] [--only PATTERN]

Each family becomes one archive, holding for each case the files that Paddle saved, and its answers to some inputs.
"""

import argparse
import fnmatch
import importlib
import io
import json
import sys
import tarfile
import tempfile
import traceback
from pathlib import Path

import numpy as np
import paddle

from tests.cases import language
from tests.cases.language import PADDLE

HERE = Path(__file__).parent
fluid = paddle.fluid if PADDLE == 1 else paddle.base
CPU = fluid.CPUPlace()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("families", nargs="*", metavar="FAMILY", help="modules of tests/cases/table (default: all)")
    parser.add_argument("--only", default="*", metavar="PATTERN", help="record these cases and keep the others")
    arguments = parser.parse_args()
    modules = sorted(path.stem for path in (HERE / "table").glob("*.py"))
    # Paddle 1 shares no functions with its successors, so it has families of its own.
    families = [name for name in arguments.families or modules if name.startswith("fluid") == (PADDLE == 1)]
    failures = [name for family in families for name in record_family(family, arguments.only)]
    if failures:
        sys.exit(f"Paddle could not record: {', '.join(failures)}")


def record_family(family, pattern):
    """Write the family's archive, and return the cases that failed."""
    language.CASES.clear()
    importlib.import_module(f"tests.cases.table.{family}")
    archive = HERE / "recorded" / f"{family}.paddle{PADDLE}.tar.xz"
    earlier = read_archive(archive) if archive.exists() else {}
    files, failures = {}, []
    for name, case in language.CASES.items():
        if not fnmatch.fnmatch(name, pattern):
            files.update({path: data for path, data in earlier.items() if path.startswith(f"{name}/")})
            continue
        try:
            files.update({f"{name}/{path}": data for path, data in record_case(family, name, case).items()})
        except Exception:
            print(f"--- {family}/{name}\n{traceback.format_exc()[-1200:]}", file=sys.stderr)
            failures.append(f"{family}/{name}")
    if files:
        write_archive(archive, files)
        print(f"{archive.name}: {len(language.CASES) - len(failures)} cases, {archive.stat().st_size} bytes")
    return failures


def record_case(family, name, case):
    seed = language.reseed(name)
    with tempfile.TemporaryDirectory() as scratch, fluid.unique_name.guard():
        folder = Path(scratch)
        earlier = recorded_by_paddle_2(family, name) if case.translated and PADDLE == 3 else None
        if earlier:
            translate(earlier, folder)
        else:
            (export if case.exported else save_static)(case, folder, seed)
        for path in [*folder.glob("*.pdmodel"), *folder.glob("__model__")]:
            remove_call_stacks(path)
        files = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix != ".info"}
        files = {f"model/{path}": data for path, data in files.items()}
        for run in range(case.runs):
            files[f"{run}.npz"] = earlier[f"{run}.npz"] if earlier and case.keeps_answers else answer(case, folder, run)
    return {**files, "case.json": json.dumps({"tolerance": case.tolerance}).encode()}


def save_static(case, folder, seed):
    if PADDLE > 1:
        paddle.enable_static()
        paddle.seed(seed)
    static = fluid if PADDLE == 1 else paddle.static
    program, startup, executor = static.Program(), static.Program(), static.Executor(CPU)
    with static.scope_guard(fluid.core.Scope()), static.program_guard(program, startup):
        feeds = [
            static.data(name, given.declared, given.dtype, **({"lod_level": 1} if given.lod else {}))
            for name, given in case.inputs.items()
        ]
        fetches = flatten(case.build(*feeds))
        executor.run(startup)
        if PADDLE == 1:
            fluid.io.save_inference_model(str(folder), list(case.inputs), fetches, executor, program)
        else:
            static.save_inference_model(str(folder / "model"), feeds, fetches, executor, program=program)


def export(case, folder, seed):
    paddle.disable_static()
    paddle.seed(seed)
    layer = case.build()
    layer.eval()
    specs = [paddle.static.InputSpec(given.declared, given.dtype, name) for name, given in case.inputs.items()]
    paddle.jit.save(paddle.jit.to_static(layer, input_spec=specs, full_graph=True), str(folder / "model"))
    paddle.enable_static()


def recorded_by_paddle_2(family, name):
    files = read_archive(HERE / "recorded" / f"{family}.paddle2.tar.xz")
    return {path.partition("/")[2]: data for path, data in files.items() if path.startswith(f"{name}/")}


def translate(saved, folder):
    paddle.enable_static()
    with paddle.pir_utils.OldIrGuard():
        legacy = paddle.static.Program.parse_from_string(saved["model/model.pdmodel"])
    program = paddle.pir.translate_to_pir(legacy.desc)
    fluid.core.serialize_pir_program(
        program, str(folder / "model.json"), overwrite=True, readable=False, trainable=True
    )
    if "model/model.pdiparams" in saved:
        (folder / "model.pdiparams").write_bytes(saved["model/model.pdiparams"])


def answer(case, folder, run):
    """Run the saved files, rather than the program in memory, and return the inputs and outputs as an .npz file."""
    arrays, feed = {}, {}
    for name, given in case.inputs.items():
        arrays[f"in:{name}"] = array = given.sample(run)
        feed[name] = tensor = fluid.core.DenseTensor() if PADDLE == 3 else fluid.core.LoDTensor()
        tensor.set(array.copy(), CPU)
        if given.lod:
            arrays[f"in:{name}.lod"] = offsets = np.array(given.lod[run % len(given.lod)], "int64")
            tensor.set_lod([offsets.tolist()])
    executor = fluid.Executor(CPU)
    with fluid.scope_guard(fluid.core.Scope()):
        if PADDLE == 1:
            program, names, fetches = fluid.io.load_inference_model(str(folder), executor)
        else:
            program, names, fetches = paddle.static.load_inference_model(str(folder / "model"), executor)
        if set(feed) != set(names):
            raise ValueError(f"the saved program takes only {names}")
        outputs = executor.run(program, feed=feed, fetch_list=fetches, return_numpy=False)
        arrays.update({f"out:{index}": np.array(output) for index, output in enumerate(outputs)})
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def remove_call_stacks(path):
    program = importlib.import_module(f"{fluid.__name__}.proto.framework_pb2").ProgramDesc.FromString(path.read_bytes())
    for op in (op for block in program.blocks for op in block.ops):
        kept = sorted((item for item in op.attrs if item.name != "op_callstack"), key=lambda item: item.name)
        del op.attrs[:]
        op.attrs.extend(kept)
    path.write_bytes(program.SerializeToString())


def flatten(results):
    return [item for part in results for item in flatten(part)] if isinstance(results, (list, tuple)) else [results]


def read_archive(path):
    with tarfile.open(path) as archive:
        return {member.name: archive.extractfile(member).read() for member in archive}


def write_archive(path, files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:xz", format=tarfile.GNU_FORMAT) as archive:
        for name, data in sorted(files.items()):
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    path.write_bytes(buffer.getvalue())


if __name__ == "__main__":
    main()
