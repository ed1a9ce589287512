// A convolution of width 3 over a few channels in any layout, such as a network's first.
//
// The input rows under an output row are copied, padded, into the workspace. There each number that is broadcast
// serves every window that covers it, which the matrix product's micro-kernel cannot do.
//
// Weights: (vector of output channels, input channel, window row, window column, lane).

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int kWidth = 3, kPixels = 12;
constexpr int64_t kStretch = 16 * kPixels;  // output pixels for each copy
constexpr int64_t kLineFloats = 2 * kStretch + 16;

// Copies `count` numbers of one channel of a row, from column `left` on.
INLINE void copy_line(const ConvArguments& conv, int64_t n, int64_t channel, int64_t y, int64_t left, int64_t count,
                      float* line) {
  const bool inside = y >= 0 && y < conv.input_height;
  const int64_t begin = std::clamp<int64_t>(-left, 0, count),
                end = inside ? std::clamp(conv.input_width - left, begin, count) : begin;
  fill_floats(line, 0.f, begin);
  if (begin < end) {
    const float* source = pixel_at(conv.input, n, y, left + begin) + channel * conv.input_channel_stride;
    const int64_t stride = conv.input.pixel_stride;
    if (stride == 1) {
      copy_floats(line + begin, source, end - begin);
    } else {
      for (int64_t x = begin; x < end; ++x, source += stride) line[x] = *source;
    }
  }
  fill_floats(line + end, 0.f, count - end);
}

template <int Stride>
INLINE void accumulate_line(Vec (&sums)[kPixels][1], const float* weights, const float* numbers) {
  const Vec taps[kWidth] = {load(weights), load(weights + kLanes), load(weights + 2 * kLanes)};
  UNROLL for (int column = 0; column < (kPixels - 1) * Stride + kWidth; ++column) {
    const Vec value = splat(numbers[column]);
    UNROLL for (int kx = 0; kx < kWidth; ++kx) {
      const int p = (column - kx) / Stride;
      if (p >= 0 && p < kPixels && p * Stride + kx == column) sums[p][0] = fma(value, taps[kx], sums[p][0]);
    }
  }
}

template <int Stride>
void convolve_row(const ConvArguments& conv, int64_t n, int64_t y, float* workspace) {
  const Window& window = conv.window;
  const int64_t lines = conv.input_channels * window.height;
  const Sink sink(conv.output, conv.epilogue, n, y, 0, 0);
  for (int64_t start = 0; start < conv.output_width; start += kStretch) {
    const int64_t count = std::min(kStretch, conv.output_width - start);
    float* line = workspace;
    for (int64_t channel = 0; channel < conv.input_channels; ++channel) {
      for (int64_t ky = 0; ky < window.height; ++ky, line += kLineFloats) {
        copy_line(conv, n, channel, y * window.stride_y - window.pad_top + ky * window.dilation_y,
                  start * Stride - window.pad_left, (round_up(count, kPixels) - 1) * Stride + kWidth, line);
      }
    }
    for (int64_t x = 0; x < count; x += kPixels) {
      const float* weights = conv.weights;
      for (int64_t c = 0; c < conv.output_channels; c += kLanes) {
        Vec sums[kPixels][1];
        UNROLL for (int p = 0; p < kPixels; ++p)
          sums[p][0] = Vec{};
        const float* numbers = workspace + x * Stride;
        for (int64_t index = 0; index < lines; ++index, numbers += kLineFloats, weights += kWidth * kLanes) {
          accumulate_line<Stride>(sums, weights, numbers);
        }
        sink.write(sums, start + x, c, Lanes(conv.output_channels - c), count - x);
      }
    }
  }
}

}  // namespace

void stem(const ConvArguments& conv, Team& team) {
  const auto row_kernel = conv.window.stride_x == 1 ? convolve_row<1> : convolve_row<2>;
  team.share(conv.batch * conv.output_height, [&](Tasks& tasks) {
    for (int64_t row; tasks.next(row);)
      row_kernel(conv, row / conv.output_height, row % conv.output_height, tasks.workspace);
  });
}

EXPORT_KERNEL(stem, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
