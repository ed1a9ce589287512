"""The backend under the executor: transfers, threads, memory and faults."""

import ctypes
import gc
import itertools
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from oarlock import backends
from oarlock.backends import select_backend
from oarlock.backends.cuda import gpu as gpu_module
from oarlock.backends.cuda.backend import CudaBackend
from oarlock.backends.cuda.gpu import Gpu
from oarlock.backends.cuda.memory import DeviceAllocator
from oarlock.errors import BusyError, DeviceError, ModelError, TooLargeError
from oarlock.loading import load_executor
from oarlock.runtime.pool import POOL
from oarlock.runtime.steps import HostCall
from tests.cuda.double.machine import ILLEGAL_ADDRESS
from tests.cuda.support import REAL_GPU, answer, picture, steps_of, write_model_with_a_host_op
from tests.support.programs import ProgramBuilder


@pytest.fixture
def folder(tmp_path):
    return write_model_with_a_host_op(tmp_path)


@pytest.fixture
def executor(folder, backend):
    return load_executor(folder, backend)


@pytest.fixture
def check(folder):
    reference = load_executor(folder, select_backend("reference"))
    return lambda inputs, outputs: np.testing.assert_allclose(outputs[0], answer(reference, inputs)[0], 1e-4, 1e-4)


def on_a_new_thread(function, *arguments):
    with ThreadPoolExecutor(1) as thread:
        return thread.submit(function, *arguments).result()


def test_each_request_gets_its_own_answer_through_a_host_op(executor, check):
    assert any(isinstance(step, HostCall) for step in steps_of(executor))
    a, b = picture(9, 7, seed=1), picture(9, 7, seed=2)
    for inputs in (a, b, a):
        check(inputs, on_a_new_thread(answer, executor, inputs))


def test_concurrent_requests_get_exactly_their_serial_answers(executor):
    requests = [picture(3 + seed % 7, 4 + seed % 5, seed) for seed in range(48)]
    serial = [answer(executor, inputs)[0] for inputs in requests]
    with ThreadPoolExecutor(8) as threads:
        concurrent = threads.map(lambda inputs: answer(executor, inputs)[0], requests)
        assert all(map(np.array_equal, serial, concurrent))


def test_a_thousand_new_threads_and_shapes_allocate_nothing(request, executor, check):
    machine = None if REAL_GPU else request.getfixturevalue("machine")

    def allocations():
        made = ("malloc", "hostAlloc", "streamCreateWithFlags", "eventCreateWithFlags", "moduleLoadData")
        return POOL.stats().allocations, machine and [machine.calls[name] for name in made]

    if machine:
        machine.races = False
    answer(executor, picture(32, 32))
    before = allocations()
    for height, width in itertools.islice(itertools.product(range(1, 33), repeat=2), 1000):
        outputs = on_a_new_thread(answer, executor, inputs := picture(height, width))
    check(inputs, outputs)
    assert allocations() == before


def test_a_run_reports_its_traffic_and_device_time(executor):
    result = executor.execute(executor.prepare(picture(5, 6)))
    assert result.transferred_bytes == 4 * 5 * 6 * (3 + 8 + 8 + 2)
    assert result.device_seconds > 0
    assert min(POOL.stats().device_bytes, POOL.stats().pinned_bytes, POOL.stats().reserved_device_bytes) > 0


def test_it_waits_only_to_read_a_result(machine, executor):
    machine.calls.clear()
    answer(executor, picture(5, 6))
    assert machine.calls["waits"] == machine.calls["eventSynchronize"] == 2


def test_everything_is_given_back(machine, gpu, folder):
    def held():
        POOL.trim()
        gc.collect()
        return machine.allocated(0), machine.allocated(None)

    before = held()
    executor = load_executor(folder, CudaBackend(gpu))
    answer(executor, picture(5, 6))
    assert machine.allocated(0) > before[0]
    executor.close()
    assert held() == before
    assert machine.calls["streamDestroy"] >= machine.calls["streamCreateWithFlags"]


def test_out_of_memory_spares_the_next_request(machine, executor, check):
    machine.capacity = machine.allocated(0) + (1 << 20)
    with pytest.raises(BusyError, match="GPU 0 is out of memory"):
        answer(executor, picture(400, 400))
    check(picture(6, 6), answer(executor, picture(6, 6)))
    assert executor.backend.fault is None


def test_the_limit_bounds_what_is_taken_of_the_device(machine, executor):
    POOL.set_limits(device=POOL.stats().reserved_device_bytes + (1 << 20))
    with pytest.raises(TooLargeError, match="device memory"):
        answer(executor, picture(400, 400))
    assert POOL.stats().device_bytes <= 1 << 20


def test_a_sticky_error_is_a_lasting_fault(machine, folder):
    executor = load_executor(folder, CudaBackend(Gpu(0)))
    machine.coming_error = ILLEGAL_ADDRESS
    for _ in range(2):
        with pytest.raises(DeviceError, match="must be restarted: cudaErrorIllegalAddress"):
            answer(executor, picture(4, 4))
    assert "GPU 0 has failed" in executor.backend.fault
    assert POOL.stats().leased == 0


@pytest.mark.parametrize(("precision", "remedy"), [("fp32", "--device cpu"), ("fp16", "--precision fp32")])
def test_a_model_that_disagrees_with_the_cpu_does_not_load(gpu, folder, monkeypatch, precision, remedy):
    load_executor(folder, CudaBackend(gpu, precision))
    write = DeviceAllocator.write
    monkeypatch.setattr(DeviceAllocator, "write", lambda self, region, data: write(self, region, np.roll(data, 4)))
    with pytest.raises(ModelError, match=f"disagrees with FP32 on the CPU.*{remedy}"):
        load_executor(folder, CudaBackend(gpu, precision))


def lookup(folder, indices=None):
    program = ProgramBuilder()
    table = program.binary("elementwise_add", program.input("x", [1, 40]), np.arange(40, dtype="float32"))
    picked = program.input("ids", [20], "int64") if indices is None else indices
    return program.save(folder, program.op("gather", {"X": table, "Index": picked}))


def test_a_model_that_refuses_ones_is_compared_on_zeros(gpu, tmp_path, monkeypatch):
    write = DeviceAllocator.write
    monkeypatch.setattr(DeviceAllocator, "write", lambda self, region, data: write(self, region, np.roll(data, 4)))
    with pytest.raises(ModelError, match="disagrees"):
        load_executor(lookup(tmp_path), CudaBackend(gpu))


def test_a_gpu_that_refuses_what_the_cpu_answers_does_not_load(gpu, tmp_path, monkeypatch):
    write = DeviceAllocator.write
    monkeypatch.setattr(DeviceAllocator, "write", lambda self, region, data: write(self, region, data + 1))
    with pytest.raises(ModelError, match="refuses inputs that are valid"):
        load_executor(lookup(tmp_path, np.zeros(20, "int64")), CudaBackend(gpu))


def test_a_model_that_could_not_be_compared_says_so(backend, tmp_path, caplog):
    load_executor(lookup(tmp_path, np.full(20, 9)), backend)
    assert "was not compared with FP32 on the CPU: it refuses the made-up input" in caplog.text


@pytest.fixture
def unchosen():
    """Backends are chosen once for the process."""
    for forget in (caches := (backends._auto.cache_clear, backends._cuda.cache_clear)):
        forget()
    yield
    for forget in caches:
        forget()


@pytest.mark.slow
def test_the_device_is_chosen_by_number(machine, unchosen, folder, check):
    before = machine.allocated(1)
    select_backend("cuda:1").takes_small_work = True
    executor = load_executor(folder, select_backend("cuda:1"))
    check(picture(4, 5), on_a_new_thread(answer, executor, picture(4, 5)))
    assert machine.allocated(1) > before
    assert executor.backend.description.startswith("cuda:1 (Emulated GPU, sm_75")
    assert select_backend("auto") is select_backend("cuda")
    with pytest.raises(DeviceError, match="there is no GPU 2: choose one from cuda:0 to cuda:1"):
        select_backend("cuda:2")


def test_auto_says_why_it_chose_the_cpu(machine, unchosen, monkeypatch):
    monkeypatch.setattr(machine, "capabilities", [61])
    assert select_backend("auto").name != "cuda"
    assert "compute capability 6.1" in select_backend("auto").note


@pytest.mark.skipif(REAL_GPU, reason="there is a driver")
def test_a_missing_driver_is_explained(monkeypatch):
    def no_library(name):
        raise OSError(name)

    monkeypatch.setattr(ctypes, "CDLL", no_library)
    with pytest.raises(DeviceError, match=r"no NVIDIA driver was found.*--device cpu"):
        Gpu(0)


def test_the_launch_function_is_taken_from_the_driver_and_cupys_refusal_explained(monkeypatch):
    cupy = pytest.importorskip("cupy")
    if cupy.cuda.is_available():
        pytest.skip("there is a GPU")
    stand_in = ctypes.CDLL(None)
    stand_in.cuLaunchKernel = stand_in.getpid
    monkeypatch.setattr(ctypes, "CDLL", lambda name: {"libcuda.so.1": stand_in}[name])
    assert gpu_module.open_cuda() == (cupy.cuda, ctypes.cast(stand_in.getpid, ctypes.c_void_p).value)
    with pytest.raises(DeviceError, match=r"GPU 0 cannot be used \(cudaError"):
        Gpu(0)
