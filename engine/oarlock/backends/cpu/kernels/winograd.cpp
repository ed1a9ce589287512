// 3x3 convolution of stride 1 by Winograd's F(4x4, 3x3): 36 multiplications for 16 outputs instead of 144.
// (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".)
//
// A task transforms a block of 6x6 input tiles, does 36 matrix products against one panel, and transforms the results
// back, all within the workspace.
//
// Weights: for each panel, 36 matrices of depth (input channel). One group.

#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int kPoints = 36;

INLINE void transform_input(const Vec (&d)[6], Vec* target, int64_t stride) {
  const Vec even4 = fma(splat(-4), d[2], d[4]), odd4 = fma(splat(-4), d[1], d[3]);
  const Vec even1 = d[4] - d[2], odd1 = d[3] - d[1];
  target[0] = fma(splat(4), d[0] - d[2], even1);
  target[stride] = even4 + odd4;
  target[2 * stride] = even4 - odd4;
  target[3 * stride] = fma(splat(2), odd1, even1);
  target[4 * stride] = fma(splat(-2), odd1, even1);
  target[5 * stride] = fma(splat(-4), odd1, d[5] - d[3]);
}

INLINE void transform_output(const Vec* m, int64_t stride, Vec (&out)[4][1]) {
  const Vec sum1 = m[stride] + m[2 * stride], difference1 = m[stride] - m[2 * stride];
  const Vec sum2 = m[3 * stride] + m[4 * stride], difference2 = m[3 * stride] - m[4 * stride];
  out[0][0] = m[0] + sum1 + sum2;
  out[1][0] = fma(splat(2), difference2, difference1);
  out[2][0] = fma(splat(4), sum2, sum1);
  out[3][0] = fma(splat(8), difference2, difference1) + m[5 * stride];
}

// The top left output pixel of a tile.
struct Corner {
  int64_t n, y, x;
};

// Writes point p of the tile's channel vector v to target[p * point_stride + v].
template <bool Inside>
void spread_tile(const ConvArguments& conv, Corner corner, Vec* target, int64_t point_stride) {
  const int64_t top = corner.y - conv.window.pad_top, left = corner.x - conv.window.pad_left;
  const int64_t row_stride = conv.input.row_stride, pixel_stride = conv.input.pixel_stride;
  const uint64_t height = conv.input_height, width = conv.input_width;
  const float* picture = conv.input.data + corner.n * conv.input.batch_stride;
  const float* gate = conv.gate ? conv.gate + corner.n * conv.gate_stride : nullptr;
  for_vectors(conv.input_channels, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
    Vec half[6][6];
    const Vec factor = gate ? load(gate + c, lanes) : Vec{};
    UNROLL for (int i = 0; i < 6; ++i) {
      const int64_t row = (top + i) * row_stride + left * pixel_stride + c;
      Vec d[6];
      UNROLL for (int j = 0; j < 6; ++j) {
        const bool inside = Inside || (uint64_t(top + i) < height && uint64_t(left + j) < width);
        d[j] = inside ? load(picture + (row + j * pixel_stride), lanes) : Vec{};
      }
      if (gate) {
        UNROLL for (int j = 0; j < 6; ++j) d[j] *= factor;
      }
      transform_input(d, &half[0][i], 6);
    }
    UNROLL for (int j = 0; j < 6; ++j) transform_input(half[j], target + j * point_stride + c / kLanes, 6 * point_stride);
  });
}

void collect_tile(const ConvArguments& conv, Corner corner, const Vec* source, int64_t point_stride,
                  int64_t first_channel, int64_t channels) {
  const int64_t rows = std::min<int64_t>(4, conv.output_height - corner.y), columns = conv.output_width - corner.x;
  Vec half[kPanelVectors][4][6];
  for (int64_t v = 0; v * kLanes < channels; ++v) {
    UNROLL for (int j = 0; j < 6; ++j) {
      Vec out[4][1];
      transform_output(source + j * point_stride + v, 6 * point_stride, out);
      UNROLL for (int i = 0; i < 4; ++i) half[v][i][j] = out[i][0];
    }
  }
  for (int64_t i = 0; i < rows; ++i) {
    const Sink sink(conv.output, conv.epilogue, corner.n, corner.y + i, corner.x, first_channel);
    for (int64_t v = 0; v * kLanes < channels; ++v) {
      Vec out[4][1];
      transform_output(half[v][i], 1, out);
      sink.write(out, 0, v * kLanes, Lanes(channels - v * kLanes), columns);
    }
  }
}

// Weights that overflow the second-level cache are fetched again for each block, so blocks are then made longer.
int64_t tiles_per_block(int64_t tiles, int64_t floats_per_tile, int64_t weights, bool split_weights, const Team& team) {
  const int64_t budget = weights > 150'000 ? 230'000 : 80'000;
  const int64_t most = std::clamp<int64_t>(budget / floats_per_tile, 8, 48);
  const int64_t blocks = round_up(divide_up(tiles, most), split_weights ? 1 : team.size());
  return std::min(round_up(divide_up(tiles, blocks), 4), std::max<int64_t>(most / 4 * 4, divide_up(tiles, blocks)));
}

}  // namespace

void winograd(const ConvArguments& conv, Team& team) {
  const int64_t across = divide_up(conv.output_width, 4), down = divide_up(conv.output_height, 4);
  const int64_t tiles = conv.batch * down * across, depth = conv.input_channels;
  if (!tiles) return;
  const Panels panels(conv.output_channels, depth);
  const int64_t input_vectors = divide_up(depth, kLanes), output_vectors = panels.width / kLanes;
  const bool split_weights = panels.count > 1 && tiles <= 32;
  const int64_t block_tiles = tiles_per_block(tiles, kPoints * (input_vectors * kLanes + panels.width),
                                              kPoints * depth * panels.padded_columns(), split_weights, team);
  // Odd strides spread the 36 matrices over the cache's sets.
  const int64_t spread_stride = block_tiles * input_vectors | 1, product_stride = block_tiles * output_vectors | 1;
  const Schedule schedule(divide_up(tiles, block_tiles), panels.count, split_weights, team);
  const auto corner_of = [&](int64_t tile) { return Corner{tile / across / down, tile / across % down * 4, tile % across * 4}; };

  team.share(schedule.count(), [&](Tasks& tasks) {
    Vec* const spread = reinterpret_cast<Vec*>(tasks.workspace);
    Vec* const products = spread + kPoints * spread_stride;
    int64_t spread_block = -1;
    for (int64_t task; tasks.next(task);) {
      const auto [block, panel, next_panel] = schedule[task];
      const int64_t first = block * block_tiles, count = std::min(block_tiles, tiles - first);
      for (int64_t tile = 0; block != spread_block && tile < count; ++tile) {
        const Corner corner = corner_of(first + tile);
        const int64_t top = corner.y - conv.window.pad_top, left = corner.x - conv.window.pad_left;
        const bool inside = top >= 0 && left >= 0 && top + 6 <= conv.input_height && left + 6 <= conv.input_width;
        (inside ? spread_tile<true> : spread_tile<false>)(conv, corner, spread + tile * input_vectors, spread_stride);
      }
      spread_block = block;

      const int64_t padded = panels.padded_width(panel), columns = panels.columns_in(panel);
      const float* weights = conv.weights + panels.first_column(panel) * depth * kPoints;
      const float* next_weights = conv.weights + panels.first_column(next_panel) * depth * kPoints;
      for (int point = 0; point < kPoints; ++point, weights += depth * padded) {
        multiply({reinterpret_cast<const float*>(spread + point * spread_stride), input_vectors * kLanes, weights, padded,
                  count, depth, round_up(columns, kLanes), point + 1 < kPoints ? weights + depth * padded : next_weights},
                 Sink(reinterpret_cast<float*>(products + point * product_stride), panels.width));
      }
      for (int64_t tile = 0; tile < count; ++tile) {
        collect_tile(conv, corner_of(first + tile), products + tile * output_vectors, product_stride,
                     panels.first_column(panel), columns);
      }
    }
  });
}

EXPORT_KERNEL(winograd, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
