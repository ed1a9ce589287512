// Max and average pooling, by a sliding window or adaptive.

#include <cfloat>

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// The input pixels [begin, end) under one output pixel along one axis, and what their sum is divided by.
struct Span {
  int64_t begin, end, divisor;
};

Span adaptive_span(int64_t index, int64_t input_size, int64_t output_size) {
  const int64_t begin = index * input_size / output_size, end = divide_up((index + 1) * input_size, output_size);
  return {begin, end, end - begin};
}

Span sliding_span(int64_t index, int64_t size, int64_t window, int64_t stride, int64_t pad, bool counts_padding) {
  const int64_t start = index * stride - pad, stop = std::min(start + window, size + pad);
  const int64_t begin = std::clamp<int64_t>(start, 0, size), end = std::clamp<int64_t>(stop, 0, size);
  // In ceil mode the last window may lie outside the picture, and then averages to 0.
  return {begin, end, std::max<int64_t>(counts_padding ? stop - start : end - begin, 1)};
}

template <int Vectors, bool Averages>
INLINE void pool_vectors(const PoolArguments& pool, int64_t n, Span rows, Span columns, int64_t c, Lanes last,
                         float* output) {
  const auto lanes = [&](int v) INLINE_LAMBDA { return v == Vectors - 1 ? last : Lanes(kLanes); };
  Vec results[Vectors];
  UNROLL for (int v = 0; v < Vectors; ++v)
    results[v] = splat(Averages ? 0.f : -FLT_MAX);
  for (int64_t y = rows.begin; y < rows.end; ++y) {
    for (int64_t x = columns.begin; x < columns.end; ++x) {
      UNROLL for (int v = 0; v < Vectors; ++v) {
        const Vec value = load(pixel_at(pool.input, n, y, x) + c + v * kLanes, lanes(v));
        results[v] = Averages ? results[v] + value : max(results[v], value);
      }
    }
  }
  UNROLL for (int v = 0; v < Vectors; ++v) {
    store(output + c + v * kLanes, Averages ? results[v] / float(rows.divisor * columns.divisor) : results[v],
          lanes(v));
  }
}

template <bool Averages>
void pool_row(const PoolArguments pool, int64_t n, int64_t y) {
  const Window& window = pool.window;
  const bool adaptive = window.height == 0;
  const Span rows = adaptive ? adaptive_span(y, pool.input_height, pool.output_height)
                             : sliding_span(y, pool.input_height, window.height, window.stride_y, window.pad_top,
                                            pool.counts_padding);
  for (int64_t x = 0; x < pool.output_width; ++x) {
    const Span columns = adaptive ? adaptive_span(x, pool.input_width, pool.output_width)
                                  : sliding_span(x, pool.input_width, window.width, window.stride_x, window.pad_left,
                                                 pool.counts_padding);
    float* output = pixel_at(pool.output, n, y, x);
    int64_t c = 0;
    for (; c + 4 * kLanes <= pool.channels; c += 4 * kLanes)
      pool_vectors<4, Averages>(pool, n, rows, columns, c, Lanes(kLanes), output);
    for (; c < pool.channels; c += kLanes)
      pool_vectors<1, Averages>(pool, n, rows, columns, c, Lanes(pool.channels - c), output);
  }
}

}  // namespace

void pooling(const PoolArguments& pool, Team& team) {
  const int64_t row_size = std::max<int64_t>(pool.input_width * pool.channels, 1);
  team.for_ranges(pool.batch * pool.output_height, kTaskElements / 2 / row_size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      (pool.averages ? pool_row<true> : pool_row<false>)(pool, row / pool.output_height, row % pool.output_height);
    }
  });
}

EXPORT_KERNEL(pooling, PoolArguments)

}  // namespace oarlock::OARLOCK_ISA
