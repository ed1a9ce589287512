// The vector abstraction. Every kernel is compiled once for each instruction set, in a namespace named OARLOCK_ISA.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

#if defined(__AVX2__)
#pragma GCC diagnostic push  // GCC 12 warns about its own intrinsics
#pragma GCC diagnostic ignored "-Wuninitialized"
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "../../launch.h"
#include "team.h"

#define INLINE inline __attribute__((always_inline))
#define INLINE_LAMBDA __attribute__((always_inline))
#define NOINLINE __attribute__((noinline))
// Arrays of vectors stay in registers only if every loop over them is unrolled. With a sanitizer's checks in each copy,
// that would take minutes to compile.
#if defined(__SANITIZE_ADDRESS__)
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

// Exports a function as oarlock_<instruction set>_<name>, by which Python finds it.
#define EXPORTED_NAME(name) EXPORTED_NAME_FOR(OARLOCK_ISA, name)
#define EXPORTED_NAME_FOR(isa, name) EXPORTED_NAME_PASTE(isa, name)
#define EXPORTED_NAME_PASTE(isa, name) oarlock_##isa##_##name
#define EXPORT_KERNEL(name, Arguments) \
  OARLOCK_EXPORT void EXPORTED_NAME(name)(const Arguments& arguments, Team& team) { name(arguments, team); }

namespace oarlock::OARLOCK_ISA {

#if defined(__AVX512F__)
constexpr int kLanes = 16;
constexpr int kRegisters = 32;
#elif defined(__AVX2__)
constexpr int kLanes = 8;
constexpr int kRegisters = 16;
#else
constexpr int kLanes = 4;
constexpr int kRegisters = 16;
#endif

using Vec = float __attribute__((vector_size(kLanes * sizeof(float))));
using IntVec = int32_t __attribute__((vector_size(sizeof(Vec))));

INLINE Vec splat(float value) { return value - Vec{}; }

INLINE Vec load(const float* source) {
  Vec value;
  std::memcpy(&value, source, sizeof value);
  return value;
}

INLINE void store(float* target, Vec value) {
  using Unaligned = float __attribute__((vector_size(sizeof(Vec)), aligned(alignof(float))));
  *reinterpret_cast<Unaligned*>(target) = value;
}

// `Lanes(n)` selects the first min(n, kLanes) lanes, for n >= 0. Other lanes load as zero and touch no memory.
// `max` and `min` return their second operand if either is NaN.
#if defined(__AVX512F__)

struct Lanes {
  explicit Lanes(int64_t count) : mask(count >= kLanes ? 0xffff : (1u << count) - 1) {}
  __mmask16 mask;
};
INLINE Vec load(const float* source, Lanes lanes) { return _mm512_maskz_loadu_ps(lanes.mask, source); }
INLINE void store(float* target, Vec value, Lanes lanes) { _mm512_mask_storeu_ps(target, lanes.mask, value); }
INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm512_fmadd_ps(a, b, c); }
INLINE Vec max(Vec a, Vec b) { return _mm512_max_ps(a, b); }
INLINE Vec min(Vec a, Vec b) { return _mm512_min_ps(a, b); }
INLINE Vec sqrt(Vec a) { return _mm512_sqrt_ps(a); }

#elif defined(__AVX2__)

struct Lanes {
  explicit Lanes(int64_t wanted) : count(std::min<int64_t>(wanted, kLanes)) {}
  __m256i mask() const { return __m256i(IntVec{0, 1, 2, 3, 4, 5, 6, 7} < count); }
  int count;
};
INLINE Vec load(const float* source, Lanes lanes) {
  return lanes.count == kLanes ? load(source) : Vec(_mm256_maskload_ps(source, lanes.mask()));
}
INLINE void store(float* target, Vec value, Lanes lanes) {
  if (lanes.count == kLanes) return store(target, value);  // a masked store is slow on AMD's processors
  _mm256_maskstore_ps(target, lanes.mask(), value);
}
INLINE Vec fma(Vec a, Vec b, Vec c) { return _mm256_fmadd_ps(a, b, c); }
INLINE Vec max(Vec a, Vec b) { return _mm256_max_ps(a, b); }
INLINE Vec min(Vec a, Vec b) { return _mm256_min_ps(a, b); }
INLINE Vec sqrt(Vec a) { return _mm256_sqrt_ps(a); }

#else

struct Lanes {
  explicit Lanes(int64_t wanted) : count(std::min<int64_t>(wanted, kLanes)) {}
  int count;
};
NOINLINE inline Vec load_some(const float* source, int count) {
  Vec value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = source[lane];
  return value;
}
NOINLINE inline void store_some(float* target, Vec value, int count) {
  for (int lane = 0; lane < count; ++lane) target[lane] = value[lane];
}
INLINE Vec load(const float* source, Lanes lanes) {
  return lanes.count == kLanes ? load(source) : load_some(source, lanes.count);
}
INLINE void store(float* target, Vec value, Lanes lanes) {
  lanes.count == kLanes ? store(target, value) : store_some(target, value, lanes.count);
}
INLINE Vec fma(Vec a, Vec b, Vec c) {
#if defined(__aarch64__)
  return vfmaq_f32(c, a, b);
#else
  return a * b + c;
#endif
}
INLINE Vec max(Vec a, Vec b) { return a > b ? a : b; }
INLINE Vec min(Vec a, Vec b) { return a < b ? a : b; }
INLINE Vec sqrt(Vec a) {
  UNROLL for (int lane = 0; lane < kLanes; ++lane)
    a[lane] = __builtin_sqrtf(a[lane]);
  return a;
}

#endif

// Stops the compiler from loading a value again for each of its uses.
INLINE void keep_in_register([[maybe_unused]] Vec& value) {
#if defined(__AVX2__)
  asm("" : "+v"(value));
#endif
}

// Moves a pointer, and hides its new value from the compiler. The compiler would otherwise work out every address of
// an unrolled loop in advance, and run out of registers to hold them.
template <class T>
INLINE void advance(T*& pointer, int64_t step) {
  pointer = reinterpret_cast<T*>(reinterpret_cast<uintptr_t>(pointer) + step * sizeof(T));
  asm("" : "+r"(pointer));
}

// Starts to load a cache line. The empty statement stops the compiler from dropping a loop that only prefetches.
INLINE void prefetch(const void* address) {
  __builtin_prefetch(address, 0, 2);
  asm volatile("");
}

// {0, 1, 2, ...}
INLINE IntVec lane_numbers() {
  IntVec numbers{};
  UNROLL for (int lane = 0; lane < kLanes; ++lane)
    numbers[lane] = lane;
  return numbers;
}

// Lane i of the result is lane indices[i] of `low` followed by `high`.
INLINE Vec shuffle(Vec low, Vec high, IntVec indices) {
#if defined(__clang__)
  Vec result;
  UNROLL for (int i = 0; i < kLanes; ++i)
    result[i] = indices[i] < kLanes ? low[indices[i]] : high[indices[i] - kLanes];
  return result;
#else
  return __builtin_shuffle(low, high, indices);
#endif
}

// Bit i is set if lane i is greater than `bound`.
INLINE unsigned lanes_above(Vec value, float bound) {
#if defined(__AVX512F__)
  return _mm512_cmp_ps_mask(value, splat(bound), _CMP_GT_OQ);
#elif defined(__AVX2__)
  return _mm256_movemask_ps(Vec(value > bound));
#else
  return (value[0] > bound) | (value[1] > bound) << 1 | (value[2] > bound) << 2 | (value[3] > bound) << 3;
#endif
}

// Combines all lanes of a vector.
template <class Combine>
INLINE float fold(Vec value, Combine combine) {
  UNROLL for (int half = kLanes / 2; half > 0; half /= 2) {
    value = combine(value, shuffle(value, value, lane_numbers() ^ half));
  }
  return value[0];
}
INLINE float sum_lanes(Vec value) {
  return fold(value, [](Vec a, Vec b) { return a + b; });
}

// Calls body(offset, lanes) for each vector of `count` floats. Only the last call pays for a mask.
template <class Body>
INLINE void for_vectors(int64_t count, const Body& body) {
  int64_t offset = 0;
  for (; offset + kLanes <= count; offset += kLanes) body(offset, Lanes(kLanes));
  if (offset < count) body(offset, Lanes(count - offset));
}

INLINE void copy_floats(float* target, const float* source, int64_t count) {
  for_vectors(count, [&](int64_t i, Lanes lanes) INLINE_LAMBDA { store(target + i, load(source + i, lanes), lanes); });
}

INLINE void fill_floats(float* target, float value, int64_t count) {
  for_vectors(count, [&](int64_t i, Lanes lanes) INLINE_LAMBDA { store(target + i, splat(value), lanes); });
}

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return divide_up(value, multiple) * multiple; }

// About how many elements make a task of a few microseconds, for a kernel that only streams memory.
constexpr int64_t kTaskElements = 8192;

}  // namespace oarlock::OARLOCK_ISA
