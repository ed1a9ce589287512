"""The real NVRTC, which needs no GPU."""

import re

import pytest

from oarlock.backends.cuda import compiler
from oarlock.backends.cuda.compiler import Module, cached_image, compile_module, signatures
from oarlock.errors import DeviceError

nvrtc = pytest.importorskip("cupy").cuda.nvrtc

FILES = sorted({signature.file for signature in signatures().values()})
CAPABILITIES = [pytest.param(each, marks=[pytest.mark.slow] * (each != 86)) for each in (75, 80, 86, 89, 90)]
SMALL = Module("sampling.cu")
# CUDA's sine and cosine keep a table on the stack, for huge angles.
MAY_USE_THE_STACK = {"map_floats_slowly"}
REPORT = (
    r"Function properties for (\w+)\n.*?(\d+) bytes stack frame, (\d+) bytes spill stores.*\n"
    r".*Used \d+ registers(?:.*?(\d+) bytes smem)?"
)


@pytest.mark.parametrize("capability", CAPABILITIES)
@pytest.mark.parametrize("real", ["half", pytest.param("float", marks=pytest.mark.slow)])
@pytest.mark.parametrize("file", FILES)
def test_every_kernel_compiles_without_spills_or_warnings(file, real, capability):
    # NVRTC's own cache would answer without a report.
    options = ["--ptxas-options=-v", *["--no-cache"] * (nvrtc.getVersion() >= (12, 9))]
    image, log = compile_module(nvrtc, Module(file, real), capability, *options)
    assert image.startswith(b"\x7fELF")
    assert "warning" not in log
    reports = re.findall(REPORT, log)
    assert {name for name, *_ in reports} == {name for name, each in signatures().items() if each.file == file}
    for name, stack, spilled, shared in reports:
        assert int(spilled) == 0, name
        assert int(stack) == 0 or name in MAY_USE_THE_STACK, name
        assert int(shared or 0) <= 48 * 1024, name


def test_a_gpu_newer_than_the_compiler_gets_ptx():
    image, _ = compile_module(nvrtc, SMALL, 990)
    assert b".entry roi_align" in image


def test_a_source_that_does_not_compile_is_explained():
    with pytest.raises(DeviceError, match=r"(?s)sampling\.cu does not compile for sm_75.*no_such_type"):
        compile_module(nvrtc, Module(SMALL.file, "no_such_type"), 75)


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """What has been compiled, in a test of the cache."""
    modules = []

    def compile_quickly(nvrtc, module, capability):
        modules.append((module, capability))
        return repr(modules[-1]).encode(), ""

    monkeypatch.setattr(compiler, "compile_module", compile_quickly)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return modules


def test_the_cache_is_by_module_chip_and_source(compiled, monkeypatch):
    requests = [(SMALL, 75), (SMALL, 80), (Module(SMALL.file, "half"), 80)]
    images = [cached_image(nvrtc, *request) for request in requests * 2]
    assert compiled == requests
    assert images[:3] == images[3:]
    monkeypatch.setattr(compiler, "sources", lambda: {"common.cuh": "changed"})
    cached_image(nvrtc, SMALL, 75)
    assert len(compiled) == 4


def test_a_damaged_cache_entry_is_compiled_again(compiled, tmp_path):
    image = cached_image(nvrtc, SMALL, 75)
    (entry,) = (tmp_path / "cache/oarlock/kernels").iterdir()
    entry.write_bytes(entry.read_bytes()[:-1])
    assert cached_image(nvrtc, SMALL, 75) == cached_image(nvrtc, SMALL, 75) == image
    assert len(compiled) == 2


def test_a_home_that_cannot_be_written_only_costs_time(compiled, tmp_path):
    (tmp_path / "cache").write_text("not a folder")
    assert cached_image(nvrtc, SMALL, 75) == cached_image(nvrtc, SMALL, 75)
    assert len(compiled) == 2
