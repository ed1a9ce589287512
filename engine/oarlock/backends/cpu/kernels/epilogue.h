// The last step of a convolution or a matrix product: the epilogue is applied to a tile of registers as it is stored.
#pragma once

#include "functions.h"

namespace oarlock::OARLOCK_ISA {

INLINE float* pixel_at(const Image& image, int64_t n, int64_t y, int64_t x) {
  return image.data + n * image.batch_stride + y * image.row_stride + x * image.pixel_stride;
}

INLINE Image starting_at(Image image, int64_t n, int64_t y, int64_t x) {
  if (image.data) image.data = pixel_at(image, n, y, x);
  return image;
}

INLINE const float* factors_of(const Gate& gate, int64_t n) {
  return gate.data ? gate.data + n * gate.batch_stride : nullptr;
}

// Where a run of pixels goes, and what happens to it on the way.
struct Sink {
  // Stores the values as they are.
  Sink(float* output, int64_t stride) : output(output), output_stride(stride) {}

  // Starts at `channel` of pixel (y, x) of picture n.
  Sink(const Image& image, const Epilogue& epilogue, int64_t n, int64_t y, int64_t x, int64_t channel)
      : output(pixel_at(image, n, y, x) + channel),
        output_stride(image.pixel_stride),
        before(epilogue.residual_before.data ? pixel_at(epilogue.residual_before, n, y, x) + channel : nullptr),
        before_stride(epilogue.residual_before.pixel_stride),
        after(epilogue.residual_after.data ? pixel_at(epilogue.residual_after, n, y, x) + channel : nullptr),
        after_stride(epilogue.residual_after.pixel_stride),
        bias(epilogue.bias ? epilogue.bias + channel : nullptr),
        scale(epilogue.scale ? epilogue.scale + channel : nullptr),
        shift(epilogue.shift ? epilogue.shift + channel : nullptr),
        activation(epilogue.activation),
        alpha(epilogue.alpha),
        beta(epilogue.beta) {}

  INLINE void move_down(const Image& image, const Epilogue& epilogue, int64_t rows) {
    advance(output, rows * image.row_stride);
    if (before) advance(before, rows * epilogue.residual_before.row_stride);
    if (after) advance(after, rows * epilogue.residual_after.row_stride);
  }

  // From now on, the pixels of a tile lie `step` apart.
  INLINE void space_pixels(int64_t step) {
    output_stride *= step;
    before_stride *= step;
    after_stride *= step;
  }

  // Finishes the first `rows` pixels of a tile that starts `pixel` pixels and `channel` channels further on.
  // `last` selects the lanes of each pixel's last vector.
  template <int Rows, int Vectors>
  INLINE void write(Vec (&tile)[Rows][Vectors], int64_t pixel, int64_t channel, Lanes last, int64_t rows = Rows) const {
    const auto lanes = [&](int v) INLINE_LAMBDA { return v == Vectors - 1 ? last : Lanes(kLanes); };
    const auto per_channel = [&](const float* values, int v)
                                 INLINE_LAMBDA { return load(values + channel + v * kLanes, lanes(v)); };
    const auto each_stored = [&](auto* data, int64_t stride, auto visit) INLINE_LAMBDA {
      data += pixel * stride + channel;
      UNROLL for (int row = 0; row < Rows; ++row) {
        if (row >= rows) break;
        UNROLL for (int v = 0; v < Vectors; ++v)
          visit(tile[row][v], data + v * kLanes, lanes(v));
        advance(data, stride);
      }
    };
    const auto add = [](Vec& value, const float* source, Lanes used) INLINE_LAMBDA { value += load(source, used); };

    if (bias) {
      UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vec term = per_channel(bias, v);
        UNROLL for (int row = 0; row < Rows; ++row)
          tile[row][v] += term;
      }
    }
    if (before) each_stored(before, before_stride, add);
    activate(tile, activation, alpha, beta);
    if (scale || shift) {
      UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vec factor = scale ? per_channel(scale, v) : splat(1.f), term = shift ? per_channel(shift, v) : Vec{};
        UNROLL for (int row = 0; row < Rows; ++row)
          tile[row][v] = fma(tile[row][v], factor, term);
      }
    }
    if (after) each_stored(after, after_stride, add);
    each_stored(output, output_stride,
                [](Vec value, float* target, Lanes used) INLINE_LAMBDA { store(target, value, used); });
  }

  float* output;
  int64_t output_stride;
  const float* before = nullptr;
  int64_t before_stride = 0;
  const float* after = nullptr;
  int64_t after_stride = 0;
  const float* bias = nullptr;
  const float* scale = nullptr;
  const float* shift = nullptr;
  int activation = kIdentity;
  float alpha = 0;
  float beta = 0;
};

}  // namespace oarlock::OARLOCK_ISA
