// Copies convolution windows to the rows of a matrix, in the order (window row, window column, channel).
#pragma once

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {

// A row of gathered windows takes an odd number of vectors, which spreads the rows over the cache's sets.
constexpr int64_t gathered_stride(int64_t depth) { return (divide_up(depth, kLanes) | 1) * kLanes; }

// Gathers `count` output pixels from (y, x) on, going on to the next row where one ends. It applies the gate.
inline void gather(const ConvArguments& conv, int64_t n, int64_t y, int64_t x, int64_t count, int64_t first_channel,
                   float* rows) {
  const Window window = conv.window;
  const int64_t channels = conv.input_channels, channel_stride = conv.input_channel_stride;
  const int64_t stride = gathered_stride(window.height * window.width * channels);
  const float* gate = factors_of(conv.gate, n);
  y += x / conv.output_width;
  x %= conv.output_width;
  for (int64_t pixel = 0; pixel < count; ++pixel, rows += stride) {
    float* target = rows;
    for (int64_t ky = 0; ky < window.height; ++ky) {
      const int64_t iy = y * window.stride_y - window.pad_top + ky * window.dilation_y;
      for (int64_t kx = 0; kx < window.width; ++kx, target += channels) {
        const int64_t ix = x * window.stride_x - window.pad_left + kx * window.dilation_x;
        if (iy < 0 || iy >= conv.input_height || ix < 0 || ix >= conv.input_width) {
          fill_floats(target, 0.f, channels);
          continue;
        }
        const float* source = pixel_at(conv.input, n, iy, ix) + first_channel * channel_stride;
        if (channel_stride != 1) {
          for (int64_t c = 0; c < channels; ++c) target[c] = source[c * channel_stride];
          continue;
        }
        for_vectors(channels, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
          const Vec value = load(source + c, lanes);
          store(target + c, gate ? value * load(gate + first_channel + c, lanes) : value, lanes);
        });
      }
    }
    if (++x == conv.output_width) x = 0, ++y;
  }
}

}  // namespace oarlock::OARLOCK_ISA
