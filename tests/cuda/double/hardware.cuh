// Stands in for the kernels' hardware.cuh, and for CUDA's built-ins, so that a C++ compiler can build them.
#pragma once

#include <stdint.h>

#include "emulator.h"

// Constant, as far as any one thread can tell.
EXPORT const Index threadIdx, blockIdx, blockDim, gridDim;
extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

// The C library's header would take longer to read than the kernels.
extern "C" {
float acosf(float), asinf(float), atanf(float), atan2f(float, float), ceilf(float), cosf(float), coshf(float),
    erff(float), expf(float), expm1f(float), fabsf(float), floorf(float), fmaf(float, float, float),
    fmaxf(float, float), fminf(float, float), fmodf(float, float), logf(float), log1pf(float), log2f(float),
    log10f(float), powf(float, float), rintf(float), roundf(float), sinf(float), sinhf(float), sqrtf(float),
    tanf(float), tanhf(float), truncf(float), copysignf(float, float);
double floor(double), ceil(double);
}

#define DEVICE inline __attribute__((always_inline))
#define __shared__ static
#define __syncthreads() emulate_barrier(__LINE__)
#define KERNEL(name, Arguments, threads)                                              \
  static void name(const Arguments&);                                                 \
  EXPORT const KernelDescription name##_description = {                               \
      #Arguments, sizeof(Arguments), threads, (void*)name, __bss_start, _end};        \
  static void name(const Arguments& a)

DEVICE float __expf(float x) { return expf(x); }
DEVICE float __fdividef(float x, float y) { return x / y; }
DEVICE uint64_t __umul64hi(uint64_t x, uint64_t y) { return (unsigned __int128)x * y >> 64; }
DEVICE unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
DEVICE float __int_as_float(int bits) { return __builtin_bit_cast(float, bits); }

// A call, so that it is never fused with an addition.
inline __attribute__((noinline)) float __fmul_rn(float x, float y) { return x * y; }

struct half {
  _Float16 value;

  half() = default;
  DEVICE half(float from) : value(from) {}
  DEVICE operator float() const { return value; }
};

template <class Wide>
DEVICE Wide& wide_at(const void* address) {
  if (reinterpret_cast<uintptr_t>(address) % sizeof(Wide)) emulate_misaligned();
  return *static_cast<Wide*>(const_cast<void*>(address));
}

template <class T>
DEVICE T __shfl_xor_sync(unsigned, T value, int distance) {
  LaneOperands operands;
  __builtin_memcpy(&operands.shuffled, &value, sizeof(T));
  operands.a[0] = distance;
  emulate_collective(SHUFFLE_XOR, &operands);
  __builtin_memcpy(&value, &operands.shuffled, sizeof(T));
  return value;
}

DEVICE void copy_async(void* shared, const void* global, bool valid) { emulate_copy(shared, global, valid); }
DEVICE void commit_copies() { emulate_commit(); }
template <int PENDING>
DEVICE void wait_for_copies() {
  emulate_wait(PENDING);
}

// These touch registers only, which need no checking.
#define UNCHECKED inline __attribute__((noinline, no_sanitize("thread")))

UNCHECKED void load_matrices(unsigned (&to)[4], const half* row, Collective collective = LOAD_MATRICES) {
  LaneOperands operands{row};
  emulate_collective(collective, &operands);
  for (int i = 0; i < 4; ++i) to[i] = operands.a[i];
}

DEVICE void load_matrices_transposed(unsigned (&to)[4], const half* row) {
  load_matrices(to, row, LOAD_MATRICES_TRANSPOSED);
}

UNCHECKED void mma_16x8x16(float (&sum)[4], const unsigned (&a)[4], unsigned b0, unsigned b1,
                           Collective collective = MMA_K16) {
  LaneOperands operands{nullptr, 0, {a[0], a[1], a[2], a[3]}, {b0, b1}, {sum[0], sum[1], sum[2], sum[3]}};
  emulate_collective(collective, &operands);
  for (int i = 0; i < 4; ++i) sum[i] = operands.sum[i];
}

UNCHECKED void mma_16x8x8(float (&sum)[4], unsigned a0, unsigned a1, unsigned b0) {
  mma_16x8x16(sum, {a0, a1}, b0, 0, MMA_K8);
}

// Fibres take turns, so this is atomic. Hiding it from the checks keeps it from counting as a race.
UNCHECKED int atomicAdd(int* counter, int amount) { return (*counter += amount) - amount; }
