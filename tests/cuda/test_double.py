"""The double agrees with the installed CuPy, and each of its checks fires."""

import ctypes
import inspect
import re
import threading

import numpy as np
import pytest

from oarlock.backends.cuda.compiler import sources
from oarlock.runtime.control import Control
from oarlock.runtime.native import library
from tests.cuda.double.machine import Machine, Violation
from tests.cuda.double.nvrtc import Nvrtc

FAULTY = """
#include "common.cuh"
struct Probe {
  float* data;
  int64_t count;
  double factor;
};
KERNEL(scale, Probe, 64) { if (threadIdx.x < a.count) a.data[threadIdx.x] *= a.factor; }
KERNEL(misaligned, Probe, 64) { wide_at<Pack<float, 4>>(a.data + 1) = {}; }
KERNEL(racing, Probe, 64) {
  __shared__ float cells[64];
  cells[threadIdx.x] = 0.0f;
  __syncthreads();
  cells[threadIdx.x] = a.data[threadIdx.x];
  a.data[threadIdx.x] = cells[63 - threadIdx.x];
}
KERNEL(unwritten, Probe, 64) {
  __shared__ float cells[64];
  if (threadIdx.x) cells[threadIdx.x] = a.factor;
  __syncthreads();
  a.data[threadIdx.x] = cells[63 - threadIdx.x];
}
KERNEL(divergent, Probe, 64) { if (threadIdx.x < 32) __syncthreads(); }
KERNEL(impatient, Probe, 64) {
  __shared__ Pack<float, 4> cells[64];
  copy_async(&cells[threadIdx.x], a.data, true);
  commit_copies();
  __syncthreads();
  a.data[threadIdx.x] = cells[63 - threadIdx.x].at[0];
  wait_for_copies<0>();
}
KERNEL(last_wins, Probe, 64) { a.data[0] = blockIdx.x * 64 + threadIdx.x; }
"""
COUNT = 64


class Bench:
    """A stream, with 64 floats on the device and 64 in pinned memory."""

    def __init__(self, machine):
        self.machine = machine
        machine.setDevice(0)
        headers = {name.encode(): text.encode() for name, text in sources().items() if not name.endswith(".cu")}
        program = machine.nvrtc.createProgram(FAULTY, "faulty.cu", list(headers.values()), list(headers))
        machine.nvrtc.compileProgram(program, ["--gpu-architecture=sm_86", "-DREAL=float"])
        self.module = machine.moduleLoadData(machine.nvrtc.getCUBIN(program))
        self.stream = machine.streamCreateWithFlags(machine.streamNonBlocking)
        self.device, self.pinned = machine.malloc(4 * COUNT), machine.hostAlloc(4 * COUNT, 0)
        self.host = np.frombuffer((ctypes.c_float * COUNT).from_address(self.pinned), np.float32)
        self.host[:] = np.arange(COUNT)
        self.upload()
        self.synchronize()

    def upload(self):
        self.machine.memcpyAsync(self.device, self.pinned, 4 * COUNT, Machine.memcpyHostToDevice, self.stream)

    def download(self):
        self.machine.memcpyAsync(self.pinned, self.device, 4 * COUNT, Machine.memcpyDeviceToHost, self.stream)

    def synchronize(self):
        self.machine.streamSynchronize(self.stream)

    def launch(self, name, arguments=None, grid=(1, 1, 1), threads=64, shared_bytes=0, stream=None):
        arguments = arguments or [self.device, COUNT, bits(2.0)]
        function = self.machine.moduleGetFunction(self.module, name)
        words = np.array([function, *grid, threads, 1, 1, shared_bytes, len(arguments), *arguments])
        return library().oarlock_run(words.ctypes.data, 1, self.machine.launch_kernel, stream or self.stream, Control())

    def result(self):
        self.download()
        self.synchronize()
        return self.host.copy()


def bits(number):
    return int(np.float64(number).view(np.int64))


@pytest.fixture
def bench(machine):
    return Bench(machine)


def expect(machine, words):
    assert len(machine.violations) == 1
    assert words in machine.violations.pop()


def test_the_double_has_cupys_signatures_and_constants():
    cuda = pytest.importorskip("cupy").cuda
    own = {"reset", "require", "check_touches", "allocated", "cuLaunchKernel"}
    for double, modules in [(Machine, [cuda.runtime, cuda.driver]), (Nvrtc, [cuda.nvrtc])]:
        for name, member in vars(double).items():
            if name.startswith("_") or name in own:
                continue
            real = next(getattr(module, name) for module in modules if hasattr(module, name))
            if inspect.isfunction(member):
                # Cython writes a function's signature at the head of its docstring.
                parameters = re.findall(r"(\w+)(?:=\w+)?[,)]", real.__doc__.splitlines()[0])
                assert list(inspect.signature(member).parameters)[1:] == parameters, name
            else:
                assert issubclass(real, RuntimeError) if isinstance(member, type) else member == real, name
    assert cuda.runtime.CUDARuntimeError(2).status == 2
    assert str(cuda.runtime.CUDARuntimeError(2)).startswith(str(Machine.CUDARuntimeError(2)))


def test_correct_use_passes(bench):
    assert bench.launch("scale") == 0
    assert np.array_equal(bench.result(), 2 * np.arange(COUNT))


@pytest.mark.parametrize(("reverse", "last"), [(False, 127), (True, 0)])
def test_threads_and_blocks_run_in_either_order(machine, bench, reverse, last):
    machine.reverse = reverse
    bench.launch("last_wins", grid=(2, 1, 1))
    assert bench.result()[0] == last


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (lambda bench: [bench.device, COUNT], "takes 3 words, not 2"),
        (lambda bench: [bench.device, COUNT, 2], "a.factor"),
        (lambda bench: [bench.device, bits(64.0), bits(2.0)], "a.count"),
        (lambda bench: [id(bench), COUNT, bits(2.0)], "a.data"),
        (lambda bench: [bench.device + 4, COUNT, bits(2.0)], "out of bounds"),
        (lambda bench: [bench.device - 4, COUNT, bits(2.0)], "out of bounds"),
        (lambda bench: [0, COUNT, bits(2.0)], "outside device memory"),
    ],
)
def test_wrong_arguments_fail(machine, bench, arguments, words):
    assert bench.launch("scale", arguments(bench)) != 0
    expect(machine, words)


@pytest.mark.parametrize(
    "launch", [{"grid": (2**31, 1, 1)}, {"grid": (1, 65536, 1)}, {"threads": 128}, {"shared_bytes": 49153}]
)
def test_a_launch_beyond_the_limits_fails(machine, bench, launch):
    assert bench.launch("scale", **launch) != 0
    expect(machine, "beyond the device's limits")


@pytest.mark.parametrize("reverse", [False, True])
@pytest.mark.parametrize(
    ("kernel", "words"),
    [
        ("misaligned", "misaligned"),
        ("racing", "race on shared memory"),
        ("unwritten", "nothing wrote"),
        ("divergent", "diverges"),
    ],
)
def test_a_faulty_kernel_fails(machine, bench, kernel, words, reverse):
    machine.reverse = reverse
    assert bench.launch(kernel) != 0
    expect(machine, words)


def test_an_asynchronous_copy_arrives_only_when_waited_for(machine, bench):
    machine.races = False
    bench.launch("impatient")
    assert np.isnan(bench.result()).any()


def test_a_host_read_of_device_memory_fails(machine, bench):
    ctypes.string_at(bench.device, 4)
    with pytest.raises(Violation):
        bench.synchronize()
    expect(machine, "the host touched device memory")


def test_a_read_before_synchronising_fails(machine, bench):
    bench.download()
    assert np.isnan(bench.host[3])
    with pytest.raises(Violation):
        bench.synchronize()
    expect(machine, "before its stream was synchronised")


def test_rewriting_pinned_memory_in_flight_fails(machine, bench):
    bench.upload()
    bench.host[5] = -1
    with pytest.raises(Violation):
        bench.synchronize()
    expect(machine, "rewritten while in flight")


def test_using_another_streams_upload_too_early_fails(machine, bench):
    bench.upload()
    assert bench.launch("scale", stream=machine.streamCreateWithFlags(machine.streamNonBlocking)) != 0
    expect(machine, "used by another stream")


def test_freeing_memory_in_flight_fails(machine, bench):
    bench.launch("scale")
    with pytest.raises(Violation):
        machine.free(bench.device)
    expect(machine, "freed in flight")


def test_a_call_from_a_thread_without_a_context_fails(machine, bench):
    thread = threading.Thread(target=pytest.raises, args=(Violation, bench.synchronize))
    thread.start()
    thread.join()
    expect(machine, "no device is current")
