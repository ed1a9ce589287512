// Pooling and resizing. A thread makes four channels of one pixel.
#include "common.cuh"

// The input pixels under a window, along one axis.
struct Stretch {
  int begin, end, divisor;
};

DEVICE Stretch stretch(const Pooling& a, int at, int inputs, int outputs, int window, int stride, int pad) {
  if (a.adaptive) {
    const int begin = int64_t(at) * inputs / outputs, end = (int64_t(at + 1) * inputs + outputs - 1) / outputs;
    return {begin, end, end - begin};
  }
  const int start = at * stride - pad, stop = least(start + window, inputs + pad);
  const int begin = clamp(start, 0, inputs), end = clamp(stop, 0, inputs);
  // In ceil mode the last window may lie outside the picture, and then averages to 0.
  return {begin, end, most(a.exclusive ? end - begin : stop - start, 1)};
}

KERNEL(pool, Pooling, 256) {
  const Share share = share_of(a.shares);
  if (share.count <= 0) return;
  const Extent &from = a.input_extent, &to = a.output_extent;
  const Window& window = a.window;
  const Pixel at = share.pixel;
  const Stretch rows = stretch(a, at.y, from.height, to.height, window.height, window.stride_y, window.pad_top);
  const Stretch columns = stretch(a, at.x, from.width, to.width, window.width, window.stride_x, window.pad_left);

  const float start = a.average ? 0.0f : -3.40282347e38f;
  float values[4] = {start, start, start, start};
  for (int y = rows.begin; y < rows.end; ++y)
#pragma unroll 4
    for (int x = columns.begin; x < columns.end; ++x) {
      const Quad quad = load_quad(address_of(a.input, {at.n, y, x}) + share.channel, share.count);
#pragma unroll
      for (int i = 0; i < 4; ++i)
        values[i] = a.average ? values[i] + quad.at[i] : maximum<float>(values[i], quad.at[i]);
    }
  if (a.average)
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] /= float(rows.divisor) * float(columns.divisor);
  store_quad(address_of(a.output, share.pixel) + share.channel, share.count, values);
}

// Where an output pixel lies in the input. Each step is rounded to FP32, or `nearest` would pick other pixels.
DEVICE float position(const Resizing& a, int at, int inputs, int outputs, float given_ratio) {
  float ratio = given_ratio > 0.0f ? given_ratio : float(inputs) / float(outputs);
  if (a.align_corners) ratio = float(inputs - 1) / float(outputs - 1);
  if (outputs == 1) ratio = 0.0f;
  return a.half_pixel ? __fmul_rn(ratio, at + 0.5f) - 0.5f : __fmul_rn(ratio, at);
}

// The input pixels that make one output pixel along one axis, and their weights.
template <int TAPS>
struct Blend {
  int at[TAPS];
  float weights[TAPS];

  DEVICE Blend(const Resizing& a, float position, int inputs) {
    if (TAPS == 1 && a.align_corners) position += 0.5f;
    if (TAPS <= 2) position = most(position, 0.0f);
    const float left = floorf(position);
#pragma unroll
    for (int i = 0; i < TAPS; ++i) {
      const int step = i - (TAPS - 1) / 2;
      const float d = fabsf(position - left - step);
      const float cubic =
          d <= 1.0f ? (1.25f * d - 2.25f) * d * d + 1.0f : (((d - 5.0f) * d + 8.0f) * d - 4.0f) * -0.75f;
      at[i] = least(int(clamp(left + step, 0.0f, 2e9f)), inputs - 1);
      weights[i] = TAPS == 1 ? 1.0f : TAPS == 2 ? 1.0f - d : cubic;
    }
  }
};

template <int TAPS>
DEVICE void blend(float (&values)[4], const Resizing& a, const Share& share, float y, float x) {
  const Blend<TAPS> rows(a, y, a.input_extent.height), columns(a, x, a.input_extent.width);
#pragma unroll
  for (int i = 0; i < TAPS * TAPS; ++i) {
    const Pixel pixel = {share.pixel.n, rows.at[i / TAPS], columns.at[i % TAPS]};
    add_quad(values, address_of(a.input, pixel) + share.channel, share.count,
             rows.weights[i / TAPS] * columns.weights[i % TAPS]);
  }
}

KERNEL(resize, Resizing, 256) {
  const Share share = share_of(a.shares);
  if (share.count <= 0) return;
  const Extent &from = a.input_extent, &to = a.output_extent;
  const bool unchanged = from.height == to.height && from.width == to.width;
  const float y = unchanged ? share.pixel.y : position(a, share.pixel.y, from.height, to.height, a.ratio_y);
  const float x = unchanged ? share.pixel.x : position(a, share.pixel.x, from.width, to.width, a.ratio_x);
  float values[4] = {};
  if (a.taps == 1 || unchanged) blend<1>(values, a, share, y, x);
  else if (a.taps == 2) blend<2>(values, a, share, y, x);
  else blend<4>(values, a, share, y, x);
  if (a.addend.data) {
    const Quad addend = load_quad(address_of(a.addend, share.pixel) + share.channel, share.count);
    Quad gate = {{1.0f, 1.0f, 1.0f, 1.0f}};
    if (a.addend_gate.data) gate = load_quad(address_of(a.addend_gate, {share.pixel.n}) + share.channel, share.count);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] += addend.at[i] * gate.at[i];
  }
  store_quad(address_of(a.output, share.pixel) + share.channel, share.count, values);
}
