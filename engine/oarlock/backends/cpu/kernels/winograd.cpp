// 3x3 convolution of stride 1 by Winograd's F(4x4, 3x3): 36 multiplications for 16 outputs instead of 144.
// (Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks".)
//
// A task transforms a block of 6x6 input tiles, does 36 matrix products against one panel, and transforms the results
// back, all within the workspace.
//
// Weights: for each panel, 36 matrices (column by column of the 6x6 points) of depth (input channel). One group.

#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int kPoints = 36;
constexpr int64_t kMaxBlockTiles = 48;

INLINE void transform_input(const Vec (&d)[6], Vec (&out)[6]) {
  const Vec even4 = fma(splat(-4), d[2], d[4]), odd4 = fma(splat(-4), d[1], d[3]);
  const Vec even1 = d[4] - d[2], odd1 = d[3] - d[1];
  out[0] = fma(splat(4), d[0] - d[2], even1);
  out[1] = even4 + odd4;
  out[2] = even4 - odd4;
  out[3] = fma(splat(2), odd1, even1);
  out[4] = fma(splat(-2), odd1, even1);
  out[5] = fma(splat(-4), odd1, d[5] - d[3]);
}

INLINE void transform_output(const Vec (&m)[6], Vec (&out)[4][1]) {
  const Vec sum1 = m[1] + m[2], difference1 = m[1] - m[2], sum2 = m[3] + m[4], difference2 = m[3] - m[4];
  out[0][0] = m[0] + sum1 + sum2;
  out[1][0] = fma(splat(2), difference2, difference1);
  out[2][0] = fma(splat(4), sum2, sum1);
  out[3][0] = fma(splat(8), difference2, difference1) + m[5];
}

// The top left output pixel of a tile.
struct Corner {
  int64_t n, y, x;
};

// Writes point p of the tile's channel vector v to target[p * point_stride + v]. Points go column by column.
template <bool Inside>
void spread_tile(const ConvArguments& conv, const Corner& corner, Vec* target, int64_t point_stride) {
  const int64_t top = corner.y - conv.window.pad_top, left = corner.x - conv.window.pad_left;
  const int64_t row_stride = conv.input.row_stride, pixel_stride = conv.input.pixel_stride;
  const uint64_t height = conv.input_height, width = conv.input_width;
  const float* gate = factors_of(conv.gate, corner.n);
  const float* origin = conv.input.data;
  advance(origin, corner.n * conv.input.batch_stride + top * row_stride + left * pixel_stride);
  for_vectors(conv.input_channels, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
    Vec half[6][6];
    const float* row = origin;
    advance(row, c);
    UNROLL for (int i = 0; i < 6; ++i, advance(row, row_stride)) {
      Vec d[6];
      const float* pixel = row;
      UNROLL for (int j = 0; j < 6; ++j, advance(pixel, pixel_stride)) {
        d[j] = Inside || (uint64_t(top + i) < height && uint64_t(left + j) < width) ? load(pixel, lanes) : Vec{};
      }
      transform_input(d, half[i]);
    }
    const Vec factor = gate ? load(gate + c, lanes) : splat(1.f);
    Vec* point = target + c / kLanes;
    UNROLL for (int j = 0; j < 6; ++j) {
      Vec out[6];
      transform_input({half[0][j], half[1][j], half[2][j], half[3][j], half[4][j], half[5][j]}, out);
      UNROLL for (int i = 0; i < 6; ++i, advance(point, point_stride))
        *point = out[i] * factor;
    }
  });
}

void collect_tile(const ConvArguments& conv, const Corner& corner, const Vec* source, int64_t point_stride,
                  int64_t first_channel, int64_t channels) {
  const int64_t rows = std::min<int64_t>(4, conv.output_height - corner.y), columns = conv.output_width - corner.x;
  Vec half[kPanelVectors][4][6];
  for (int64_t v = 0; v * kLanes < channels; ++v) {
    const Vec* point = source + v;
    UNROLL for (int j = 0; j < 6; ++j) {
      Vec column[6], out[4][1];
      UNROLL for (int i = 0; i < 6; ++i, advance(point, point_stride))
        column[i] = *point;
      transform_output(column, out);
      UNROLL for (int i = 0; i < 4; ++i)
        half[v][i][j] = out[i][0];
    }
  }
  Sink sink(conv.output, conv.epilogue, corner.n, corner.y, corner.x, first_channel);
  for (int64_t i = 0; i < rows; ++i, sink.next_row(conv.output, conv.epilogue)) {
    for (int64_t v = 0; v * kLanes < channels; ++v) {
      Vec out[4][1];
      transform_output(half[v][i], out);
      sink.write(out, 0, v * kLanes, Lanes(channels - v * kLanes), columns);
    }
  }
}

// One of `parts` equal parts of the memory under `tiles` tiles, each `rows` high, whose first row starts at `start`.
// Tiles beyond the picture's right edge are taken to go on in the following row, which costs nothing if wrong.
INLINE Upcoming part_of_tiles(const Image& image, const Corner& start, int64_t tiles, int64_t rows, int64_t part,
                              int64_t parts) {
  const int64_t per_row = parts / rows, count = (4 * tiles + 2) * image.pixel_stride / per_row;
  const float* data = image.data;
  advance(data, start.n * image.batch_stride + (start.y + part / per_row) * image.row_stride +
                    start.x * image.pixel_stride + part % per_row * count);
  return {data, count};
}

// Weights that overflow the second-level cache are fetched again for each block, so blocks are then made longer.
int64_t tiles_per_block(int64_t tiles, int64_t floats_per_tile, int64_t weights, bool split_weights, const Team& team) {
  constexpr int64_t kRows = tile_rows(1);
  const int64_t fitting = kWorkspaceFloats / floats_per_tile - 1;
  if (split_weights) return divide_up(tiles, divide_up(tiles, fitting));
  const int64_t budget = weights < kCachedWeights ? 80'000 : 200'000;
  const int64_t most = std::clamp(budget / floats_per_tile / kRows * kRows, kRows, kMaxBlockTiles);
  const int64_t even = divide_up(tiles, round_up(divide_up(tiles, most), team.size()));
  return team.size() > 1 && even + 1 < most && tiles < 8 * most ? even : round_up(even, kRows);
}

}  // namespace

void winograd(const ConvArguments& conv, Team& team) {
  const int64_t across = divide_up(conv.output_width, 4), down = divide_up(conv.output_height, 4);
  const int64_t tiles = conv.batch * down * across, depth = conv.input_channels;
  if (!tiles) return;
  const Panels panels(conv.output_channels, depth);
  const int64_t input_vectors = divide_up(depth, kLanes), output_vectors = panels.width / kLanes;
  const bool split_weights = panels.count > 1 && tiles <= 32;
  const int64_t weight_count = kPoints * depth * panels.padded_columns();
  const int64_t block_tiles =
      tiles_per_block(tiles, kPoints * (input_vectors * kLanes + panels.width), weight_count, split_weights, team);
  // Odd strides spread the 36 matrices over the cache's sets.
  const int64_t spread_stride = block_tiles * input_vectors | 1, product_stride = block_tiles * output_vectors | 1;
  const Schedule schedule(divide_up(tiles, block_tiles), panels.count, split_weights, team);

  team.share(schedule.count(), [&](Tasks& tasks) {
    Vec* const spread = reinterpret_cast<Vec*>(tasks.workspace);
    Vec* const products = spread + kPoints * spread_stride;
    int64_t spread_block = -1;
    Corner corners[kMaxBlockTiles + 1];  // of this block, and the first of the next
    for (int64_t task; tasks.next(task);) {
      const auto [block, panel, next_panel] = schedule[task];
      const int64_t first = block * block_tiles, count = std::min(block_tiles, tiles - first);
      corners[0] = {first / across / down, first / across % down * 4, first % across * 4};
      for (int64_t tile = 0; block != spread_block && tile < count; ++tile) {
        const Corner& corner = corners[tile];
        corners[tile + 1] = corner.x + 4 < conv.output_width    ? Corner{corner.n, corner.y, corner.x + 4}
                            : corner.y + 4 < conv.output_height ? Corner{corner.n, corner.y + 4, 0}
                                                                : Corner{corner.n + 1, 0, 0};
        const int64_t top = corner.y - conv.window.pad_top, left = corner.x - conv.window.pad_left;
        const bool inside = top >= 0 && left >= 0 && top + 6 <= conv.input_height && left + 6 <= conv.input_width;
        (inside ? spread_tile<true> : spread_tile<false>)(conv, corner, spread + tile * input_vectors, spread_stride);
      }
      spread_block = block;

      const int64_t padded = panels.padded_width(panel), columns = panels.columns_in(panel);
      const float* weights = conv.weights + panels.first_column(panel) * depth * kPoints;
      const float* next_weights = conv.weights + panels.first_column(next_panel) * depth * kPoints;
      const Corner next{corners[count].n, corners[count].y - conv.window.pad_top,
                        corners[count].x - conv.window.pad_left};
      Product product{.a_stride = input_vectors * kLanes,
                      .paired = panels.paired(panel),
                      .rows = count,
                      .depth = depth,
                      .columns = round_up(columns, kLanes)};
      for (int point = 0; point < kPoints; ++point, weights += depth * padded) {
        product.a = reinterpret_cast<const float*>(spread + point * spread_stride);
        product.panel = weights;
        product.upcoming[0] = {point + 1 < kPoints ? weights + depth * padded : next_weights, depth * padded};
        if (weight_count < kCachedWeights)
          product.upcoming[0] = part_of_tiles(conv.output, corners[0], count, 4, point, kPoints);
        if (next_panel <= panel) product.upcoming[1] = part_of_tiles(conv.input, next, count, 6, point, kPoints);
        multiply(product, Sink(reinterpret_cast<float*>(products + point * product_stride), panels.width));
      }
      for (int64_t tile = 0; tile < count; ++tile) {
        collect_tile(conv, corners[tile], products + tile * output_vectors, product_stride, panels.first_column(panel),
                     columns);
      }
    }
  });
}

EXPORT_KERNEL(winograd, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
