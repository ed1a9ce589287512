// Rounds floats to the levels of a quantised model.
#pragma once

#include "functions.h"
#include "integer_arguments.h"

namespace oarlock::OARLOCK_ISA {

constexpr int kLevelOffset = 128;

class Rounder {
 public:
  explicit Rounder(const Rounding& rounding)
      : factor_(splat(rounding.factor)),
        low_(splat(rounding.low)),
        high_(splat(rounding.high)),
        halves_away_(rounding.halves_away) {}

  // NaN stays NaN.
  INLINE Vec levels(Vec x) const { return shifted(x, 0) - kShift; }

  // Stores the first min(count, kLanes) levels as bytes.
  INLINE void store_bytes(uint8_t* target, Vec x, int64_t count) const {
    const IntVec bits = IntVec(shifted(x, kLevelOffset));
#if defined(__AVX512F__)
    _mm_mask_storeu_epi8(target, Lanes(count).mask, _mm512_cvtepi32_epi8(__m512i(bits)));
#else
#if defined(__AVX2__)
    const __m256i fours = _mm256_shuffle_epi8(__m256i(bits), _mm256_set1_epi32(0x0c080400));
    const __m128i bytes = _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256(fours, 1));
#else
    const uint8_t bytes[] = {uint8_t(bits[0]), uint8_t(bits[1]), uint8_t(bits[2]), uint8_t(bits[3])};
#endif
    count >= kLanes ? std::memcpy(target, &bytes, kLanes) : std::memcpy(target, &bytes, count);
#endif
  }

 private:
  // Floats of this size are whole. Adding it rounds halves to even, and leaves the level in the lowest bits.
  static constexpr float kShift = 0x1.8p23f;

  INLINE Vec shifted(Vec x, float offset) const {
    const Vec inside = clip(x * factor_, low_, high_), sum = inside + (kShift + offset);
    if (!halves_away_) return sum;
    const Vec half = copy_sign(splat(0.5f), inside);
    return inside - (sum - (kShift + offset)) == half ? sum + (half + half) : sum;
  }

  Vec factor_, low_, high_;
  bool halves_away_;
};

}  // namespace oarlock::OARLOCK_ISA
