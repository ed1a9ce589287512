// Depthwise convolution. A vector holds adjacent channels, and a tile a few adjacent pixels, so that each input that
// is loaded serves every window that covers it.
//
// Weights: (vector of channels, window row, window column, lane), padded with zeros to whole vectors.

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// The rows of the window that fall inside the picture, for one row of the output.
struct Row {
  const float* input;  // the first such row
  const float* weights;
  int64_t taps;
  int64_t input_step;  // between two of them
  int64_t pixel_stride, width, channels, weights_per_vector;
  int64_t pad_left;
};

// Computes `Pixels` output pixels from column x on. `Inside` promises whole vectors and no padding.
template <int Width, int Stride, int Pixels, bool Inside>
INLINE void slide_vector(const Row& row, const Sink& sink, int64_t x, int64_t c) {
  const Lanes lanes(Inside ? kLanes : row.channels - c);
  const int64_t left = x * Stride - row.pad_left, pixel_stride = row.pixel_stride;
  const uint64_t width = row.width;
  const float* weights = row.weights + c / kLanes * row.weights_per_vector;
  int64_t start = left * pixel_stride + c;
  Vec sums[Pixels][1];
  UNROLL for (int p = 0; p < Pixels; ++p) sums[p][0] = Vec{};
  for (int64_t tap = 0; tap < row.taps; ++tap, start += row.input_step, weights += Width * kLanes) {
    Vec w[Width];
    UNROLL for (int kx = 0; kx < Width; ++kx) w[kx] = load(weights + kx * kLanes);
    int64_t offset = start;
    UNROLL for (int column = 0; column < (Pixels - 1) * Stride + Width; ++column, offset += pixel_stride) {
      Vec value = Inside || uint64_t(left + column) < width ? load(row.input + offset, lanes) : Vec{};
      keep_in_register(value);
      UNROLL for (int p = 0; p < Pixels; ++p) {
        const int kx = column - p * Stride;
        if (kx >= 0 && kx < Width) sums[p][0] = fma(value, w[kx], sums[p][0]);
      }
    }
  }
  sink.write(sums, x, c, lanes);
}

template <int Width, int Stride, int Pixels>
NOINLINE int64_t slide_tiles(const Row& row, const Sink& sink, int64_t x, int64_t end) {
  for (; x + Pixels <= end; x += Pixels) {
    const int64_t left = x * Stride - row.pad_left;
    int64_t c = 0;
    if (left >= 0 && left + (Pixels - 1) * Stride + Width <= row.width) {
      for (; c + kLanes <= row.channels; c += kLanes) slide_vector<Width, Stride, Pixels, true>(row, sink, x, c);
    }
    for (; c < row.channels; c += kLanes) slide_vector<Width, Stride, Pixels, false>(row, sink, x, c);
  }
  return x;
}

template <int Width, int Stride>
void slide(const Row& row, const Window&, const Sink& sink, int64_t end) {
  int64_t x = slide_tiles<Width, Stride, 8>(row, sink, 0, end);
  x = slide_tiles<Width, Stride, 4>(row, sink, x, end);
  x = slide_tiles<Width, Stride, 2>(row, sink, x, end);
  slide_tiles<Width, Stride, 1>(row, sink, x, end);
}

// Any width, stride and dilation.
void slide_any(const Row& row, const Window& window, const Sink& sink, int64_t end) {
  constexpr int kPixels = 4;
  for (int64_t x = 0; x < end; x += kPixels) {
    for (int64_t c = 0; c < row.channels; c += kLanes) {
      const Lanes lanes(row.channels - c);
      const float* weights = row.weights + c / kLanes * row.weights_per_vector;
      Vec sums[kPixels][1] = {};
      for (int64_t tap = 0; tap < row.taps; ++tap) {
        const float* input = row.input + tap * row.input_step + c;
        for (int64_t kx = 0; kx < window.width; ++kx, weights += kLanes) {
          UNROLL for (int p = 0; p < kPixels; ++p) {
            const int64_t ix = (x + p) * window.stride_x - row.pad_left + kx * window.dilation_x;
            if (ix < 0 || ix >= row.width) continue;
            sums[p][0] = fma(load(input + ix * row.pixel_stride, lanes), load(weights), sums[p][0]);
          }
        }
      }
      sink.write(sums, x, c, lanes, end - x);
    }
  }
}

auto choose_slide(const Window& window) {
  if (window.dilation_x == 1 && window.stride_x <= 2) {
    if (window.width == 3) return window.stride_x == 1 ? slide<3, 1> : slide<3, 2>;
    if (window.width == 5) return window.stride_x == 1 ? slide<5, 1> : slide<5, 2>;
  }
  return slide_any;
}

}  // namespace

void depthwise(const ConvArguments& conv, Team& team) {
  const Window& window = conv.window;
  const auto slide_row = choose_slide(window);
  const int64_t row_size = std::max<int64_t>(conv.output_width * conv.output_channels, 1);
  team.for_ranges(conv.batch * conv.output_height, kTaskElements / row_size, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t n = index / conv.output_height, y = index % conv.output_height;
      const int64_t top = y * window.stride_y - window.pad_top;
      const int64_t first = top < 0 ? divide_up(-top, window.dilation_y) : 0;
      const int64_t taps = std::min(window.height, divide_up(conv.input_height - top, window.dilation_y)) - first;
      const Row row{taps > 0 ? pixel_at(conv.input, n, top + first * window.dilation_y, 0) : nullptr,
                    conv.weights + first * window.width * kLanes,
                    taps,
                    window.dilation_y * conv.input.row_stride,
                    conv.input.pixel_stride,
                    conv.input_width,
                    conv.output_channels,
                    window.height * window.width * kLanes,
                    window.pad_left};
      slide_row(row, window, Sink(conv.output, conv.epilogue, n, y, 0, 0), conv.output_width);
    }
  });
}

EXPORT_KERNEL(depthwise, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
