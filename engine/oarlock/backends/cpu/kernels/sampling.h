// Reading a feature map between its pixels, a vector of channels at a time.
#pragma once

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {

// The two pixels around a place on one axis, and their weights.
struct Neighbours {
  int64_t low, high;
  float low_weight, high_weight;
};

// Zeros surround the map. A place that is not a number is outside.
INLINE Neighbours neighbours(float place, int64_t extent) {
  if (!(place > -1.f && place < float(extent))) return {0, 0, 0.f, 0.f};
  const int64_t low = std::min(place < 0.f ? -1 : int64_t(place), extent - 1);
  const float share = place - float(low);
  return {std::max<int64_t>(low, 0), std::min(low + 1, extent - 1), low < 0 ? 0.f : 1.f - share,
          low + 1 < extent ? share : 0.f};
}

// A weighted sum of up to four pixels. Those without weight are not read, since they may hold an infinity.
class Blend {
 public:
  INLINE Blend(const Image& maps, int64_t n, Neighbours y, Neighbours x, float factor) {
    add(pixel_at(maps, n, y.low, x.low), y.low_weight * x.low_weight * factor);
    add(pixel_at(maps, n, y.low, x.high), y.low_weight * x.high_weight * factor);
    add(pixel_at(maps, n, y.high, x.low), y.high_weight * x.low_weight * factor);
    add(pixel_at(maps, n, y.high, x.high), y.high_weight * x.high_weight * factor);
  }

  INLINE Vec read(int64_t channel, Lanes lanes, Vec sum = Vec{}) const {
    for (int i = 0; i < count_; ++i) sum = fma(load(pixels_[i] + channel, lanes), splat(weights_[i]), sum);
    return sum;
  }

 private:
  INLINE void add(const float* pixel, float weight) {
    pixels_[count_] = pixel;
    weights_[count_] = weight;
    count_ += weight != 0.f;
  }

  const float* pixels_[4];
  float weights_[4];
  int count_ = 0;
};

// Stores read(channel, lanes) for `count` channels that lie `stride` apart.
template <class Read>
INLINE void store_channels(float* target, int64_t stride, int64_t count, const Read& read) {
  for_vectors(count, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
    const Vec values = read(c, lanes);
    if (stride == 1) return store(target + c, values, lanes);
    float spilt[kLanes];
    store(spilt, values);
    for (int64_t lane = 0, end = std::min<int64_t>(kLanes, count - c); lane < end; ++lane) {
      target[(c + lane) * stride] = spilt[lane];
    }
  });
}

// Calls body(n, y, x) for each pixel of the output. `work` is about how many elements one of them reads.
template <class Body>
void for_output_pixels(const Sampling& sampling, int64_t work, Team& team, const Body& body) {
  const int64_t width = sampling.output_width, plane = sampling.output_height * width;
  team.for_ranges(sampling.batch * plane, 4 * kTaskElements / (work + kLanes), [&](int64_t begin, int64_t end) {
    for (int64_t pixel = begin; pixel < end; ++pixel) body(pixel / plane, pixel % plane / width, pixel % width);
  });
}

}  // namespace oarlock::OARLOCK_ISA
