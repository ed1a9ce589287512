// Depthwise convolution. A vector holds adjacent channels, and a tile a few adjacent pixels of one or two rows, so
// that each input that is loaded serves every window that covers it.
//
// Weights: (vector of channels, window row, window column, lane), padded with zeros to whole vectors.

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int kBandRows = kRegisters >= 32 ? 2 : 1;

// Rows of the output that are computed together. Input rows are counted from the top of the upper row's window: those
// in [first, shared) serve the upper row only, those in [shared, lower) both, and those in [lower, end) the lower only.
struct Band {
  const ConvArguments& conv;
  int64_t rows;
  int64_t start;  // the offset in the input of row `first`, at the left end of the padding
  int64_t first, shared, lower, end;
  Sink sinks[2];
};

// Computes `Pixels` columns from x on. `Inside` promises whole vectors and no padding to the left or right.
template <int Width, int Stride, int Pixels, bool Inside>
INLINE void slide_vector(const Band& band, int64_t x, int64_t c) {
  const ConvArguments& conv = band.conv;
  const Lanes lanes(Inside ? kLanes : conv.output_channels - c);
  const int64_t left = x * Stride - conv.window.pad_left, pixel_stride = conv.input.pixel_stride;
  const uint64_t width = conv.input_width;
  const float* weights = conv.weights + c * conv.window.height * Width;
  const float* row = conv.input.data;
  advance(row, band.start + x * Stride * pixel_stride + c);
  Vec sums[2][Pixels][1];
  UNROLL for (int p = 0; p < Pixels; ++p)
    sums[0][p][0] = sums[1][p][0] = Vec{};

  // Adds input rows [begin, end) to output rows [from, to).
  const auto accumulate = [&](int64_t begin, int64_t end, int from, int to) INLINE_LAMBDA {
    for (int64_t tap = begin; tap < end; ++tap, advance(row, conv.input.row_stride)) {
      Vec w[2][Width];
      UNROLL for (int r = from; r < to; ++r) {
        const float* taps = weights + (tap - r * conv.window.stride_y) * Width * kLanes;
        UNROLL for (int kx = 0; kx < Width; ++kx)
          w[r][kx] = load(taps + kx * kLanes);
      }
      const float* pixel = row;
      UNROLL for (int column = 0; column < (Pixels - 1) * Stride + Width; ++column, advance(pixel, pixel_stride)) {
        Vec value = Inside || __builtin_expect(uint64_t(left + column) < width, 1) ? load(pixel, lanes) : Vec{};
        keep_in_register(value);
        UNROLL for (int r = from; r < to; ++r) {
          UNROLL for (int p = 0; p < Pixels; ++p) {
            const int kx = column - p * Stride;
            if (kx >= 0 && kx < Width) sums[r][p][0] = fma(value, w[r][kx], sums[r][p][0]);
          }
        }
      }
    }
  };
  accumulate(band.first, band.shared, 0, 1);
  if constexpr (kBandRows == 2) {
    accumulate(band.shared, band.lower, 0, 2);
    accumulate(band.lower, band.end, 1, 2);
  }
  const int64_t pixels = Inside ? Pixels : conv.output_width - x;
  band.sinks[0].write(sums[0], x, c, lanes, pixels);
  if (kBandRows == 2 && band.rows == 2) band.sinks[1].write(sums[1], x, c, lanes, pixels);
}

template <int Width, int Stride>
void slide(const Band& band) {
  const ConvArguments& conv = band.conv;
  const int64_t channels = conv.output_channels;
  int64_t x = 0;
  for (; x + 4 < conv.output_width; x += 8) {
    const int64_t left = x * Stride - conv.window.pad_left;
    int64_t c = 0;
    if (left >= 0 && left + 7 * Stride + Width <= conv.input_width && x + 8 <= conv.output_width) {
      for (; c + kLanes <= channels; c += kLanes) slide_vector<Width, Stride, 8, true>(band, x, c);
    }
    for (; c < channels; c += kLanes) slide_vector<Width, Stride, 8, false>(band, x, c);
  }
  for (int64_t c = 0; x < conv.output_width && c < channels; c += kLanes)
    slide_vector<Width, Stride, 4, false>(band, x, c);
}

void slide_band(const ConvArguments& conv, int64_t n, int64_t y, int64_t rows) {
  const Window& window = conv.window;
  const int64_t top = y * window.stride_y - window.pad_top, first = std::max<int64_t>(-top, 0);
  const int64_t end = std::max(first, std::min(window.height + (rows - 1) * window.stride_y, conv.input_height - top));
  const Band band{
      conv,
      rows,
      n * conv.input.batch_stride + (top + first) * conv.input.row_stride - window.pad_left * conv.input.pixel_stride,
      first,
      rows == 2 ? std::clamp(window.stride_y, first, end) : end,
      std::clamp(window.height, first, end),
      end,
      {Sink(conv.output, conv.epilogue, n, y, 0, 0), Sink(conv.output, conv.epilogue, n, y + rows - 1, 0, 0)}};
  if (window.width == 7) return slide<7, 1>(band);
  if (window.width == 3) return window.stride_x == 1 ? slide<3, 1>(band) : slide<3, 2>(band);
  return window.stride_x == 1 ? slide<5, 1>(band) : slide<5, 2>(band);
}

// Any window, such as a wide or dilated one. Each product loads its own input.
void convolve_row(const ConvArguments& conv, int64_t n, int64_t y) {
  constexpr int kPixels = 8;
  const Window& window = conv.window;
  const Sink sink(conv.output, conv.epilogue, n, y, 0, 0);
  const int64_t top = y * window.stride_y - window.pad_top, step = window.stride_x * conv.input.pixel_stride;
  const int64_t first_row = top < 0 ? divide_up(-top, window.dilation_y) : 0;
  const int64_t end_row = std::min(window.height, divide_up(conv.input_height - top, window.dilation_y));
  const uint64_t width = conv.input_width;
  for (int64_t x = 0; x < conv.output_width; x += kPixels) {
    for (int64_t c = 0; c < conv.output_channels; c += kLanes) {
      const Lanes lanes(conv.output_channels - c);
      Vec sums[kPixels][1];
      UNROLL for (int p = 0; p < kPixels; ++p)
        sums[p][0] = Vec{};
      for (int64_t ky = first_row; ky < end_row; ++ky) {
        const float* row = pixel_at(conv.input, n, top + ky * window.dilation_y, 0) + c;
        const float* weights = conv.weights + (c * window.height + ky * kLanes) * window.width;
        for (int64_t kx = 0; kx < window.width; ++kx) {
          const int64_t left = x * window.stride_x - window.pad_left + kx * window.dilation_x;
          const Vec weight = load(weights + kx * kLanes);
          const float* pixel = row;
          advance(pixel, left * conv.input.pixel_stride);
          if (left >= 0 && uint64_t(left + (kPixels - 1) * window.stride_x) < width) {
            UNROLL for (int p = 0; p < kPixels; ++p, advance(pixel, step))
              sums[p][0] = fma(load(pixel, lanes), weight, sums[p][0]);
          } else {
            UNROLL for (int p = 0; p < kPixels; ++p, advance(pixel, step)) {
              if (uint64_t(left + p * window.stride_x) < width)
                sums[p][0] = fma(load(pixel, lanes), weight, sums[p][0]);
            }
          }
        }
      }
      sink.write(sums, x, c, lanes, conv.output_width - x);
    }
  }
}

}  // namespace

void depthwise(const ConvArguments& conv, Team& team) {
  const Window& window = conv.window;
  const bool usual =
      window.width == 7 ? window.stride_x == 1 : (window.width == 3 || window.width == 5) && window.stride_x <= 2;
  const bool slides = usual && window.dilation_x == 1 && window.dilation_y == 1 && window.stride_y <= window.height;
  const int64_t band_rows = slides ? kBandRows : 1, bands = divide_up(conv.output_height, band_rows);
  const int64_t band_size = std::max<int64_t>(band_rows * conv.output_width * conv.output_channels, 1);
  team.for_ranges(conv.batch * bands, kTaskElements / band_size, [&](int64_t begin, int64_t end) {
    for (int64_t band = begin; band < end; ++band) {
      const int64_t n = band / bands, y = band % bands * band_rows;
      slides ? slide_band(conv, n, y, std::min(band_rows, conv.output_height - y)) : convolve_row(conv, n, y);
    }
  });
}

EXPORT_KERNEL(depthwise, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
