"""Nothing is supported without a recorded case, and the manual lists what is supported."""

import importlib
import pkgutil
from pathlib import Path

import oarlock.ops
from oarlock.formats import read_program
from oarlock.formats.lowering.registry import ENTRIES
from oarlock.formats.pir import parse_pir
from oarlock.formats.program_desc import parse_program_desc
from oarlock.program.operator import Operator
from tests.cases import manual
from tests.cases.recordings import recordings

# By whether the format is PIR, and the op's name.
UNRECORDABLE = {
    (False, "assert"): "Paddle prunes it when saving; see tests/formats",
    (True, "assert"): "Paddle prunes it when saving; see tests/formats",
    (True, "fake_channel_wise_quantize_abs_max"): "Paddle 3 cannot run it once it is saved",
    (True, "builtin.slice"): "no Python function writes it; see tests/formats",
    (False, "sync_batch_norm"): "Paddle has no CPU kernel; it shares the entry of batch_norm",
    (True, "sync_batch_norm"): "Paddle has no CPU kernel; it shares the entry of batch_norm",
}


def paddle_ops_in(recording):
    for path, content in recording.files.items():
        if path.endswith(("model.json", ".pdmodel", "__model__")):
            program = (parse_pir if path.endswith(".json") else parse_program_desc)(Path(path), content)
            for op in program.body.walk():
                is_own_entry = (program.is_pir, op.type) in ENTRIES
                yield program.is_pir, op.type if is_own_entry else op.type.removesuffix("_")


def test_every_paddle_op_has_a_case():
    recorded = {key for recording in recordings().values() for key in paddle_ops_in(recording)}
    assert sorted(ENTRIES.keys() - recorded) == sorted(UNRECORDABLE)


def test_every_operator_has_a_case(tmp_path):
    modules = [
        importlib.import_module(f"oarlock.ops.{found.name}") for found in pkgutil.iter_modules(oarlock.ops.__path__)
    ]
    classes = (item for module in modules for item in vars(module).values() if isinstance(item, type))
    missing = {item for item in classes if issubclass(item, Operator) and item.__module__.startswith("oarlock.ops.")}
    for name, recording in recordings().items():
        if name.endswith("paddle3"):  # PIR lowers to the same operators.
            continue
        for op in read_program(recording.write_model(tmp_path / name)).body.walk():
            missing -= set(type(op.operator).__mro__)
    # Passes and tasks' edits make all but Unsupported, which only ever refuses a model. See tests/passes.
    unrecorded = "SqueezeOnes Unsupported Attention ElementwiseChain AddLayerNorm PyramidConv ChannelGate GatedConv"
    unrecorded += " GatedResize Normalise NormalisedConv Likeliest"
    assert sorted(item.__name__ for item in missing) == sorted(unrecorded.split())


def test_the_manual_is_current():
    page = manual.PAGE.read_text()
    assert page == manual.updated(page), "run python -m tests.cases.manual"
