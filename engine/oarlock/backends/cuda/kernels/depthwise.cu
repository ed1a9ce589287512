// Depthwise convolution. A thread sums four channels of four neighbouring pixels of a row.
#include "epilogue.cuh"

constexpr int kPixels = 4;
typedef float Sums[kPixels][4];
typedef Pack<float, 4> Taps;

// The usual windows, whose inputs are each read once for all the pixels that they reach.
template <int WIDTH, int STRIDE>
DEVICE void add_sliding(Sums& sums, const Depthwise& a, const real* row, int left, const float* weights) {
  constexpr int kReach = (kPixels - 1) * STRIDE + WIDTH;
  Quad inputs[kReach] = {};
  Taps taps[WIDTH];
#pragma unroll
  for (int i = 0; i < kReach; ++i)
    if (inside(left + i, a.input_extent.width)) inputs[i] = wide_at<Quad>(row + i * a.input.pixel_stride);
#pragma unroll
  for (int x = 0; x < WIDTH; ++x) taps[x] = wide_at<Taps>(weights + x * a.tap_stride);
#pragma unroll
  for (int x = 0; x < WIDTH; ++x)
#pragma unroll
    for (int i = 0; i < kPixels * 4; ++i)
      sums[i / 4][i % 4] = fmaf(inputs[i / 4 * STRIDE + x].at[i % 4], taps[x].at[i % 4], sums[i / 4][i % 4]);
}

DEVICE void add_any(Sums& sums, const Depthwise& a, const real* row, int left, const float* weights, int count) {
#pragma unroll 1
  for (int x = 0; x < int(a.window.width); ++x) {
    const Taps tap = wide_at<Taps>(weights + x * a.tap_stride);
    Quad inputs[kPixels];
#pragma unroll
    for (int pixel = 0; pixel < kPixels; ++pixel) {
      const int across = pixel * int(a.window.stride_x) + x * int(a.window.dilation_x);
      const bool valid = inside(left + across, a.input_extent.width);
      inputs[pixel] = load_quad(row + across * a.input.pixel_stride, valid ? count : 0);
    }
#pragma unroll
    for (int i = 0; i < kPixels * 4; ++i)
      sums[i / 4][i % 4] = fmaf(inputs[i / 4].at[i % 4], tap.at[i % 4], sums[i / 4][i % 4]);
  }
}

KERNEL(depthwise, Depthwise, 128) {
  const Share share = share_of(a.strips);
  if (share.count <= 0) return;
  const ChannelTerms terms(a.epilogue, share.channel, share.count);
  const Window& window = a.window;
  const int first = share.pixel.x * kPixels, left = first * int(window.stride_x) - int(window.pad_left);
  const bool sliding = window.dilation_x == 1 && a.output_extent.channels % 4 == 0 && is_aligned(a.input, 4);
  const int width = sliding ? int(window.width) : 0, stride = window.stride_x;

  Sums sums = {};
#pragma unroll 1
  for (int tap = 0; tap < int(window.height); ++tap) {
    const int y = share.pixel.y * int(window.stride_y) - int(window.pad_top) + tap * int(window.dilation_y);
    if (!inside(y, a.input_extent.height)) continue;
    const real* row = address_of(a.input, {share.pixel.n, y, left}) + share.channel;
    const float* weights = a.weights + tap * window.width * a.tap_stride + share.channel;
    if (width == 3 && stride == 1) add_sliding<3, 1>(sums, a, row, left, weights);
    else if (width == 3 && stride == 2) add_sliding<3, 2>(sums, a, row, left, weights);
    else if (width == 5 && stride == 1) add_sliding<5, 1>(sums, a, row, left, weights);
    else if (width == 5 && stride == 2) add_sliding<5, 2>(sums, a, row, left, weights);
    else add_any(sums, a, row, left, weights, share.count);
  }

  Destination<kPixels> to;
  to.channel = share.channel;
#pragma unroll
  for (int pixel = 0; pixel < kPixels; ++pixel) {
    to.pixels[pixel] = {share.pixel.n, share.pixel.y, first + pixel};
    to.counts[pixel] = first + pixel < a.output_extent.width ? share.count : 0;
  }
  finish(sums, a.epilogue, terms, a.output, to, a.converts);
}
