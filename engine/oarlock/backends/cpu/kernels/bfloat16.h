// BF16 operands: the upper halves of floats. They are handled in pairs, and a pair takes the room of one float.
//
// The AVX-512 build uses the instructions of AVX512_BF16, so its BF16 kernels run only on a processor that has them.
// They are written as assembly, which spares compiling every kernel for one more instruction set. The other builds
// do the same arithmetic with ordinary instructions, so that it can be tested anywhere.
#pragma once

#include "simd.h"

namespace oarlock::OARLOCK_ISA {

#if defined(__AVX512F__)

INLINE Vec round_to_pairs(Vec low, Vec high) {
  Vec pairs;
  asm("vcvtne2ps2bf16 %1, %2, %0" : "=v"(pairs) : "v"(low), "v"(high));
  return pairs;
}

INLINE Vec multiply_pairs(Vec a, Vec b, Vec sum) {
  asm("vdpbf16ps %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

#else

using Bits = uint32_t __attribute__((vector_size(sizeof(Vec))));

// Rounds the numbers of `low` and then of `high` to the nearest BF16, ties to even.
INLINE Vec round_to_pairs(Vec low, Vec high) {
  const auto rounded = [](Vec x) INLINE_LAMBDA {
    constexpr uint32_t kQuietNan = 1 << 22;
    return (x == x ? Bits(x) + 0x7fff + (Bits(x) >> 16 & 1) : Bits(x) | kQuietNan) >> 16;
  };
  const IntVec even = lane_numbers() * 2;
  return Vec(rounded(shuffle(low, high, even)) | rounded(shuffle(low, high, even + 1)) << 16);
}

// Adds the products of both halves of each pair to `sum`, in FP32.
INLINE Vec multiply_pairs(Vec a, Vec b, Vec sum) {
  sum = fma(Vec(Bits(a) & 0xffff0000), Vec(Bits(b) & 0xffff0000), sum);
  return fma(Vec(Bits(a) << 16), Vec(Bits(b) << 16), sum);
}

#endif

// Rounds `count` floats to pairs, padded with zeros to a whole vector. The target may be the source.
INLINE void round_row(float* target, const float* source, int64_t count) {
  for (; count >= 2 * kLanes; count -= 2 * kLanes, source += 2 * kLanes, target += kLanes)
    store(target, round_to_pairs(load(source), load(source + kLanes)));
  if (count == 0) return;
  const Vec high = count > kLanes ? load(source + kLanes, Lanes(count - kLanes)) : Vec{};
  store(target, round_to_pairs(load(source, Lanes(count)), high));
}

}  // namespace oarlock::OARLOCK_ISA
