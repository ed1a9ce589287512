// Elementary functions and activations on vectors, good to about one part in a million. NaN stays NaN.
#pragma once

#include "arguments.h"
#include "simd.h"

namespace oarlock::OARLOCK_ISA {

INLINE Vec clip(Vec x, Vec low, Vec high) { return min(high, max(low, x)); }
INLINE Vec abs(Vec x) { return Vec(IntVec(x) & 0x7fffffff); }
INLINE Vec copy_sign(Vec magnitude, Vec sign) { return Vec(IntVec(magnitude) | (IntVec(sign) & INT32_MIN)); }

// Coefficients run from the constant term up.
template <class... Rest>
INLINE Vec polynomial(Vec x, float first, Rest... rest) {
  if constexpr (sizeof...(rest) == 0) {
    return splat(first);
  } else {
    return fma(polynomial(x, rest...), x, splat(first));
  }
}

// 2^x = 2^floor(x) * 2^fraction
INLINE Vec exp2(Vec x) {
  const auto power = [](Vec fraction) INLINE_LAMBDA {  // a minimax polynomial
    return polynomial(fraction, 1.f, 0.693151312f, 0.24016445f, 0.055799915f, 0.00901702776f, 0.00186713127f);
  };
#if defined(__AVX512F__)
  return _mm512_scalef_ps(power(_mm512_reduce_ps(x, _MM_FROUND_TO_NEG_INF | _MM_FROUND_NO_EXC)), x);
#else
  // The exponent fields 0 and 255 make zero and infinity.
  const Vec inside = clip(x, splat(-127.f), splat(128.f));
  IntVec whole = __builtin_convertvector(inside, IntVec);
  whole += __builtin_convertvector(whole, Vec) > inside;
  return power(inside - __builtin_convertvector(whole, Vec)) * Vec(((whole + 127) & 255) << 23);
#endif
}

constexpr float kLog2E = 1.44269504f;

INLINE Vec exp(Vec x) { return exp2(x * kLog2E); }
INLINE Vec sigmoid(Vec x) { return 1.f / (1.f + exp2(x * -kLog2E)); }
INLINE Vec swish(Vec x) { return x / (1.f + exp2(x * -kLog2E)); }
INLINE Vec hard_sigmoid(Vec x, Vec slope, Vec offset) { return clip(fma(x, slope, offset), Vec{}, splat(1.f)); }

INLINE Vec tanh(Vec x) {
  const Vec size = abs(x);
  // The closed form cancels near zero, where the Taylor series is exact enough.
  const Vec series = size * polynomial(x * x, 1.f, -1.f / 3, 2.f / 15, -17.f / 315, 62.f / 2835);
  return copy_sign(size < 0.3f ? series : 1.f - 2.f / (exp(size + size) + 1.f), x);
}

// The normal distribution function, by formula 7.1.26 of Abramowitz and Stegun. The absolute error is about 1e-7.
INLINE Vec normal_distribution(Vec x) {
  const Vec t = 1.f / fma(abs(x), splat(0.3275911f * 0.707106781f), splat(1.f));
  const Vec tail = 0.5f * t * exp(-0.5f * x * x) *
                   polynomial(t, 0.254829592f, -0.284496736f, 1.421413741f, -1.453152027f, 1.061405429f);
  return x < 0.f ? tail : 1.f - tail;
}

// x * tanh(log(1 + e^x))
INLINE Vec mish(Vec x) {
  const Vec power = exp(min(splat(20.f), x)), n = power * (power + 2.f);
  return x * (n / (n + 2.f));
}

// Calls apply(function) with the function of a vector that an Activation names.
template <class Apply>
INLINE void with_activation(int activation, float alpha, float beta, const Apply& apply) {
  switch (activation) {
    case kIdentity:
      return apply([](Vec x) { return x; });
    case kRelu:
      return apply([](Vec x) { return max(Vec{}, x); });
    case kClip:
      return apply([&](Vec x) { return clip(x, splat(alpha), splat(beta)); });
    case kHardSwish:
      return apply([&](Vec x) { return x * hard_sigmoid(x, splat(alpha), splat(beta)); });
    case kLeakyRelu:
      return apply([&](Vec x) { return x < 0.f ? x * alpha : x; });
    case kHardSigmoid:
      return apply([&](Vec x) { return hard_sigmoid(x, splat(alpha), splat(beta)); });
    case kSigmoid:
      return apply([](Vec x) { return sigmoid(x); });
    case kSwish:
      return apply([](Vec x) { return swish(x); });
    case kGelu:
      return apply([](Vec x) { return x * normal_distribution(x); });
    case kGeluTanh:
      return apply([](Vec x) { return x * sigmoid(x * polynomial(x * x, 1.595769122f, 0.0713548163f)); });
    case kTanh:
      return apply([](Vec x) { return tanh(x); });
    case kMish:
      return apply([](Vec x) { return mish(x); });
  }
}

NOINLINE inline void activate_in_memory(Vec* values, int count, int activation, float alpha, float beta) {
  with_activation(activation, alpha, beta, [&](auto function) {
    for (int index = 0; index < count; ++index) values[index] = function(values[index]);
  });
}

// Only the cheap activations are worth a copy inside every kernel.
template <int Rows, int Vectors>
INLINE void activate(Vec (&tile)[Rows][Vectors], int activation, float alpha, float beta) {
  const auto apply = [&](auto function) INLINE_LAMBDA {
    UNROLL for (int row = 0; row < Rows; ++row) {
      UNROLL for (int v = 0; v < Vectors; ++v)
        tile[row][v] = function(tile[row][v], row * Vectors + v);
    }
  };
  if (activation == kIdentity) return;
  if (activation == kRelu) return apply([](Vec x, int) INLINE_LAMBDA { return max(Vec{}, x); });
  const Vec a = splat(alpha), b = splat(beta);
  if (activation == kHardSwish) return apply([&](Vec x, int) INLINE_LAMBDA { return x * hard_sigmoid(x, a, b); });
  if (activation == kClip) return apply([&](Vec x, int) INLINE_LAMBDA { return clip(x, a, b); });
  Vec spilled[Rows * Vectors];
  apply([&](Vec x, int index) INLINE_LAMBDA { return spilled[index] = x; });
  activate_in_memory(spilled, Rows * Vectors, activation, alpha, beta);
  apply([&](Vec, int index) INLINE_LAMBDA { return spilled[index]; });
}

}  // namespace oarlock::OARLOCK_ISA
