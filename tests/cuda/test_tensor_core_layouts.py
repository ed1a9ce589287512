"""`mma` and `ldmatrix` place each element where CUTLASS's CuTe says that the hardware does.

The layouts are those of CUTLASS 4.2, in cute/atom/mma_traits_sm80.hpp and copy_traits_sm75.hpp. They are a second
source beside the PTX manual, from which both the kernels and the emulator were written.
"""

import numpy as np
import pytest

from oarlock.backends.cuda import compiler
from oarlock.backends.cuda.memory import PinnedAllocator
from oarlock.backends.cuda.stream import CudaStream
from oarlock.runtime.control import Control

SOURCE = """
#include "common.cuh"
struct Fragments {
  void* words;
};
// Each lane has 16 words: four of A, two of B, two unused, four sums, and four that it loads.
#define FRAGMENTS                                                       \\
  unsigned* own = static_cast<unsigned*>(a.words) + 16 * threadIdx.x;   \\
  unsigned left[4] = {own[0], own[1], own[2], own[3]};                  \\
  float(&sums)[4] = *reinterpret_cast<float(*)[4]>(own + 8);
KERNEL(mma_8, Fragments, 32) { FRAGMENTS mma_16x8x8(sums, left[0], left[1], own[4]); }
#if __CUDA_ARCH__ >= 800
KERNEL(mma_16, Fragments, 32) { FRAGMENTS mma_16x8x16(sums, left, own[4], own[5]); }
#endif
#define LOAD(instruction)                                                       \\
  __shared__ Pack<unsigned, 4> rows[32];                                        \\
  unsigned* own = static_cast<unsigned*>(a.words) + 16 * threadIdx.x;           \\
  rows[threadIdx.x] = wide_at<Pack<unsigned, 4>>(own);                          \\
  __syncthreads();                                                              \\
  instruction(*reinterpret_cast<unsigned(*)[4]>(own + 12), reinterpret_cast<half*>(rows + threadIdx.x));
KERNEL(load, Fragments, 32) { LOAD(load_matrices) }
KERNEL(load_transposed, Fragments, 32) { LOAD(load_matrices_transposed) }
"""


def layout(threads, values):
    """[thread][value] -> index. Each of the two is a list of (size, stride), the fastest first."""

    def offsets(modes):
        found = np.zeros(1, int)
        for size, stride in modes:
            found = (np.arange(size)[:, None] * stride + found).ravel()
        return found

    return offsets(threads)[:, None] + offsets(values)


# They index column-major matrices: A is M x K, B is N x K, and C is M x N.
C = layout([(4, 32), (8, 1)], [(2, 16), (2, 8)])
A = {8: C, 16: layout([(4, 32), (8, 1)], [(2, 16), (2, 8), (2, 128)])}
B = {8: layout([(4, 16), (8, 1)], [(2, 8)]), 16: layout([(4, 16), (8, 1)], [(2, 8), (2, 64)])}
# These index bits, of which each lane's row supplies 128.
LOADED = {
    "load": layout([(32, 32)], [(32, 1), (4, 1024)]),
    "load_transposed": layout([(4, 256), (8, 16)], [(16, 1), (2, 128), (4, 1024)]),
}


@pytest.fixture
def launch(gpu, monkeypatch):
    """Runs a warp over the lanes' words, which lie in pinned memory, and returns them."""
    sources = {**compiler.sources(), "fragments.cu": SOURCE}
    monkeypatch.setattr(compiler, "sources", lambda: sources)
    image, _ = compiler.compile_module(gpu._nvrtc, compiler.Module("fragments.cu"), gpu.capability)
    allocator, stream = PinnedAllocator(gpu), CudaStream(gpu)
    chunk = allocator.allocate(32 * 64)
    stream.begin(None, Control())

    def run(name, words):
        chunk.array[:] = words.view(np.uint8).ravel()
        with gpu.current():
            function = gpu.driver.moduleGetFunction(gpu.driver.moduleLoadData(image), name)
        record = np.array([function, 1, 1, 1, 32, 1, 1, 0, 1, chunk.address])
        stream.launch(record.ctypes.data, 1)
        stream.end()
        return chunk.array.view(np.uint32).reshape(32, 16).copy()

    yield run
    allocator.free(chunk)


@pytest.mark.parametrize("depth", [8, 16])
def test_mma(gpu, launch, depth):
    if depth == 16 and gpu.capability < 80:
        pytest.skip("it needs sm_80")
    rng, words = np.random.default_rng(0), np.zeros((32, 16), np.uint32)
    a, b, c = (rng.integers(-9, 9, shape) for shape in ((16, depth), (8, depth), (16, 8)))
    words.view(np.float16)[:, : depth // 2] = a.ravel("F")[A[depth]]
    words.view(np.float16)[:, 8 : 8 + depth // 4] = b.ravel("F")[B[depth]]
    words.view(np.float32)[:, 8:12] = c.ravel("F")[C]
    sums = launch(f"mma_{depth}", words).view(np.float32)[:, 8:12]
    assert np.array_equal(sums, (a @ b.T + c).ravel("F")[C])


@pytest.mark.parametrize("name", LOADED)
def test_ldmatrix(launch, name):
    words = np.zeros((32, 16), np.uint32)
    words.view(np.uint16)[:, :8] = np.arange(256).reshape(32, 8)
    assert np.array_equal(launch(name, words).view(np.uint16)[:, 24:], LOADED[name][:, ::16] // 16)
