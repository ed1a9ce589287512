"""BF16 on the CPU. The portable and AVX2 builds imitate its instructions, so these tests run on any processor."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import oarlock
from oarlock import agreement, backends
from oarlock.backends.cpu import library, packing
from oarlock.backends.cpu.backend import CpuBackend
from oarlock.comparison import compare_with_reference
from oarlock.executor import Executor
from oarlock.loading import optimize
from oarlock.ops.convolution import Conv
from oarlock.ops.linear import MatMul
from oarlock.program.values import constant
from oarlock_service.cli import app
from tests.cpu.support import Case

DEMO = Path(__file__).parents[2] / "models/shapes"
SIZES = [(2, 9, 14), (1, 1, 1), (0, 3, 3)]


@pytest.fixture
def bfloat16_kernels(instruction_set, three_threads):
    if library.instruction_set() == "avx512" and not library.has_bfloat16():
        pytest.skip("this processor has AVX-512 without BF16")


def rounded(floats):
    """To 8 significant bits, ties to even, worked out without the bit tricks that the product uses."""
    fraction, exponent = np.frexp(floats)
    return np.ldexp(np.rint(fraction * 256) / 256, exponent).astype(np.float32)


def answers(case, result, precision, threads=None):
    backend = CpuBackend(precision)
    return case.answers(Executor(optimize(case.program([result]), backend), backend, threads))


def check_rounds_its_operands(case, operator, x, weights):
    got = answers(case, case.emit(operator, x, weights), "bf16")
    alone = answers(case, case.emit(operator, x, weights), "bf16", threads=1)
    case.requests = {name: list(map(rounded, arrays)) for name, arrays in case.requests.items()}
    wanted = case.expected(case.program([case.emit(operator, x, constant(rounded(weights.data)))]))
    for each, again, want in zip(got, alone, wanted, strict=True):
        assert each.tobytes() == again.tobytes()
        np.testing.assert_allclose(each, want, 2e-5, 2e-5)


@pytest.mark.usefixtures("bfloat16_kernels")
@pytest.mark.parametrize(
    ("inputs", "outputs", "size", "stride", "groups"),
    [(33, 88, 1, 1, 1), (64, 32, 1, 1, 1), (51, 40, 1, 2, 1), (9, 35, 3, 2, 1), (70, 66, 1, 1, 2)],
)
def test_a_convolution_rounds_its_operands_and_nothing_else(inputs, outputs, size, stride, groups):
    case = Case()
    conv = Conv((stride,) * 2, ((size // 2,) * 2,) * 2, (1, 1), groups, epilogue=case.epilogue(outputs))
    weights = case.weights(outputs, inputs // groups, size, size)
    check_rounds_its_operands(case, conv, case.picture(inputs, *SIZES, gap=3), weights)


@pytest.mark.usefixtures("bfloat16_kernels")
def test_a_product_rounds_ties_to_even_and_keeps_what_is_not_finite():
    case = Case()
    rows = case.random(6, 47)
    rows[0], rows[1], rows[2, 46], rows[3, 5] = 1 + 2**-8, 1 + 3 * 2**-8, np.inf, np.nan
    rows[4, 0] = np.uint32(0x7FFFFFFF).view(np.float32)  # a NaN that rounding by addition would turn into zero
    check_rounds_its_operands(case, MatMul(), case.given(rows, rows[:1]), case.weights(47, 130))


def test_weights_are_rounded_as_rows_are():
    floats = np.array([1 + 2**-8, 1 + 3 * 2**-8, -0.3, 0, -np.inf, np.uint32(0xFFFFFFFF).view("f")], np.float32)
    np.testing.assert_array_equal((packing.to_bfloat16(floats) << 16).view(np.float32), rounded(floats))


@pytest.mark.usefixtures("bfloat16_kernels")
@pytest.mark.parametrize(
    ("inputs", "outputs", "options"),
    [(3, 32, {"size": 7, "stride": 2}), (40, 1, {}), (32, 32, {"size": 3}), (32, 32, {"size": 7, "groups": 32})],
    ids=["first layer", "expectation over bins", "Winograd", "depthwise"],
)
def test_layers_that_stay_in_fp32(inputs, outputs, options):
    case = Case()
    y = case.conv(case.picture(inputs, (1, 6, 7)), inputs, outputs, **options)
    np.testing.assert_array_equal(answers(case, y, "bf16"), answers(case, y, "fp32"))


@pytest.fixture
def processor(monkeypatch):
    """Call it to say whether the processor has BF16."""
    monkeypatch.setenv(library.FORCING_VARIABLE, "portable")
    backends._cpu_in_bfloat16.cache_clear()
    yield lambda has_bfloat16: monkeypatch.setattr(library, "has_bfloat16", lambda: has_bfloat16)
    backends._cpu_in_bfloat16.cache_clear()


@pytest.fixture
def folder(tmp_path):
    shutil.copytree(DEMO, folder := tmp_path / "model")
    with (folder / "oarlock.yaml").open("a") as settings:
        settings.write("precision: bf16\n")
    return folder


def kernels_planned(monkeypatch):
    """The names of the kernels that are planned from now on."""
    names = set()
    monkeypatch.setattr(library, "address", lambda name, found=library.address: names.add(name) or found(name))
    return names


def test_a_model_names_its_precision_and_a_caller_may_overrule_it(processor, folder, monkeypatch):
    processor(has_bfloat16=True)
    kernels = kernels_planned(monkeypatch)
    oarlock.load(folder, "cpu", precision="fp32")
    assert "conv_bfloat16" not in kernels
    oarlock.load(folder, "cpu")
    assert "conv_bfloat16" in kernels


def test_without_bf16_a_model_runs_in_fp32_and_says_so(processor, folder, monkeypatch, caplog):
    processor(has_bfloat16=False)
    kernels = kernels_planned(monkeypatch)
    oarlock.load(folder, "cpu")
    assert "conv" in kernels and "conv_bfloat16" not in kernels
    assert f"{folder} runs in fp32" in caplog.text


def test_a_model_that_is_too_far_from_its_fp32_self_does_not_load(processor, folder, monkeypatch):
    processor(has_bfloat16=True)
    monkeypatch.setitem(agreement.TOLERANCES, "bf16", (1e-5, 0.0))
    with pytest.raises(oarlock.ModelError, match="in bf16 on cpu it disagrees with FP32"):
        oarlock.load(folder, "cpu")


def test_a_check_reports_the_error(processor, folder):
    processor(has_bfloat16=True)
    trial = next(compare_with_reference(folder, backends.select_backend("cpu", "bf16")))
    assert trial.verdict != "differs"
    assert 1e-5 < float(trial.detail.split()[-1]) < 0.1


@pytest.mark.slow
def test_the_check_command_takes_the_models_precision_or_the_one_given(processor, folder):
    processor(has_bfloat16=True)
    own, given = (CliRunner().invoke(app, ["check", str(folder), *more]) for more in ([], ["--precision=fp32"]))
    assert own.exit_code == given.exit_code == 0
    assert "On cpu in bf16," in own.output and "On cpu," in given.output
