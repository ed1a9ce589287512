// Convolution by Winograd's minimal filtering, for tiles of 4x4 outputs. F(4x4, 3x3) takes 36 multiplications instead
// of 144, and F(4x4, 5x5) takes 64 instead of 400. (Lavin and Gray, "Fast Algorithms for Convolutional Neural
// Networks".)
//
// Other windows are brought to those two sizes:
// - With a dilation of d, a tile's pixels lie d apart. On that grid the window is dense.
// - A larger window is the sum of several *pieces*, and so is a strided one, whose pieces each take every stride-th
//   tap. Pieces read the input at different offsets, and are summed just as further input channels would be.
//
// A task transforms a block of input tiles, does one matrix product for each point against one panel, and transforms
// the results back, all within the workspace.
//
// Weights: for each panel, a matrix for each point (column by column) of depth (piece row, piece column, input
// channel). One group.

#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int kTile = 4;
constexpr int64_t kMaxBlockTiles = 48;

// At the points 0, 1, -1, 2, -2 and infinity.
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

// At the points 0, 1, -1, 2, -2, 1/2, -1/2 and infinity.
INLINE void transform_input(const Vec (&d)[8], Vec (&out)[8]) {
  const Vec even1 = fma(splat(-4.25f), d[4], d[2] + d[6]), odd1 = fma(splat(-4.25f), d[3], d[1] + d[5]);
  const Vec even2 = fma(splat(-1.25f), d[4], fma(splat(0.25f), d[2], d[6]));
  const Vec odd2 = fma(splat(-1.25f), d[3], fma(splat(0.25f), d[1], d[5]));
  const Vec even_half = fma(splat(-5), d[4], fma(splat(4), d[2], d[6]));
  const Vec odd_half = fma(splat(-5), d[3], fma(splat(4), d[1], d[5]));
  out[0] = fma(splat(5.25f), d[2] - d[4], d[6] - d[0]);
  out[1] = even1 + odd1;
  out[2] = even1 - odd1;
  out[3] = fma(splat(2), odd2, even2);
  out[4] = fma(splat(-2), odd2, even2);
  out[5] = fma(splat(0.5f), odd_half, even_half);
  out[6] = fma(splat(-0.5f), odd_half, even_half);
  out[7] = fma(splat(5.25f), d[3] - d[5], d[7] - d[1]);
}

template <int Points>
INLINE void transform_output(const Vec (&m)[Points], Vec (&out)[kTile][1]) {
  const Vec sum1 = m[1] + m[2], difference1 = m[1] - m[2], sum2 = m[3] + m[4], difference2 = m[3] - m[4];
  out[0][0] = m[0] + sum1 + sum2;
  out[1][0] = fma(splat(2), difference2, difference1);
  out[2][0] = fma(splat(4), sum2, sum1);
  out[3][0] = fma(splat(8), difference2, difference1) + m[Points - 1];
  if constexpr (Points == 8) {
    const Vec sum_half = m[5] + m[6], difference_half = m[5] - m[6];
    out[0][0] += sum_half;
    out[1][0] = fma(splat(0.5f), difference_half, out[1][0]);
    out[2][0] = fma(splat(0.25f), sum_half, out[2][0]);
    out[3][0] = fma(splat(0.125f), difference_half, out[3][0]);
  }
}

// How one axis of a convolution is cut into tiles and pieces.
struct Axis {
  Axis(int points, int64_t window, int64_t stride, int64_t dilation, int64_t pad, int64_t inputs, int64_t outputs)
      : stride(stride),
        dilation(dilation),
        step(stride * dilation),
        pad(pad),
        inputs(inputs),
        outputs(outputs),
        piece_taps(points - kTile + 1),
        pieces(stride * divide_up(window, stride * piece_taps)),
        tiles(outputs / (kTile * dilation) * dilation + std::min(outputs % (kTile * dilation), dilation)) {}

  // Each run of `dilation` tiles interleaves.
  int64_t first_output(int64_t tile) const { return tile / dilation * kTile * dilation + tile % dilation; }
  int64_t first_input(int64_t output) const { return output * stride - pad; }
  int64_t piece_offset(int64_t piece) const {
    return (piece / stride * stride * piece_taps + piece % stride) * dilation;
  }
  int64_t outputs_in_tile(int64_t output) const {
    return output + (kTile - 1) * dilation < outputs ? kTile : divide_up(outputs - output, dilation);
  }

  int64_t stride, dilation, step, pad, inputs, outputs, piece_taps, pieces, tiles;  // `step` parts a tile's inputs
};

// The top left pixel of a tile.
struct Corner {
  int64_t n, y, x;
};

struct Tiling {
  Tiling(const ConvArguments& conv, int points)
      : conv(conv),
        rows(points, conv.window.height, conv.window.stride_y, conv.window.dilation_y, conv.window.pad_top,
             conv.input_height, conv.output_height),
        columns(points, conv.window.width, conv.window.stride_x, conv.window.dilation_x, conv.window.pad_left,
                conv.input_width, conv.output_width) {}

  int64_t count() const { return conv.batch * rows.tiles * columns.tiles; }
  int64_t depth() const { return rows.pieces * columns.pieces * conv.input_channels; }

  // The output corners of `count` tiles from `first` on.
  void find_corners(int64_t first, int64_t count, Corner* corners) const {
    for (int64_t line = first / columns.tiles, column = first % columns.tiles; count > 0; ++line, column = 0) {
      const int64_t n = line / rows.tiles, y = rows.first_output(line % rows.tiles);
      for (; column < columns.tiles && count > 0; ++column, --count) *corners++ = {n, y, columns.first_output(column)};
    }
  }

  Corner input_under(const Corner& output) const {
    return {output.n, rows.first_input(output.y), columns.first_input(output.x)};
  }

  const ConvArguments& conv;
  Axis rows, columns;
};

// Writes channel c of point p to target[p * point_stride + c], and may write up to a vector beyond the last channel.
// Points go column by column. `Inside` promises that the tile needs no padding.
template <int Points, bool Inside>
NOINLINE void spread_tile(const Tiling& tiling, const Corner& corner, float* target, int64_t point_stride) {
  const ConvArguments& conv = tiling.conv;
  const int64_t row_stride = conv.input.row_stride * tiling.rows.step;
  const int64_t pixel_stride = conv.input.pixel_stride * tiling.columns.step;
  unsigned rows_inside = 0, columns_inside = 0;
  for (int i = 0; !Inside && i < Points; ++i) {
    rows_inside |= (uint64_t(corner.y + i * tiling.rows.step) < uint64_t(conv.input_height)) << i;
    columns_inside |= (uint64_t(corner.x + i * tiling.columns.step) < uint64_t(conv.input_width)) << i;
  }
  const float* gate = factors_of(conv.gate, corner.n);
  const float* origin = conv.input.data;
  advance(origin,
          corner.n * conv.input.batch_stride + corner.y * conv.input.row_stride + corner.x * conv.input.pixel_stride);
  for (int64_t c = 0; c < conv.input_channels; c += kLanes) {
    const Lanes lanes(conv.input_channels - c);
    Vec half[Points][Points];
    const float* row = origin;
    advance(row, c);
    for (int i = 0; i < Points; ++i, advance(row, row_stride)) {
      const unsigned inside = rows_inside >> i & 1 ? columns_inside : 0;
      Vec d[Points];
      const float* pixel = row;
      UNROLL for (int j = 0; j < Points; ++j, advance(pixel, pixel_stride))
        d[j] = Inside || inside >> j & 1 ? load(pixel, lanes) : Vec{};
      transform_input(d, half[i]);
    }
    const Vec factor = gate ? load(gate + c, lanes) : splat(1.f);
    float* point = target + c;
    for (int j = 0; j < Points; ++j) {
      Vec column[Points], out[Points];
      UNROLL for (int i = 0; i < Points; ++i)
        column[i] = half[i][j];
      transform_input(column, out);
      UNROLL for (int i = 0; i < Points; ++i, advance(point, point_stride))
        store(point, out[i] * factor);
    }
  }
}

// Transforms each piece of the input under some tiles. A tile's pieces make one row of each point's matrix.
template <int Points>
void spread_block(const Tiling& tiling, const Corner* corners, int64_t count, float* target, int64_t tile_stride,
                  int64_t point_stride) {
  const Axis &rows = tiling.rows, &columns = tiling.columns;
  for (int64_t tile = 0; tile < count; ++tile) {
    const Corner origin = tiling.input_under(corners[tile]);
    float* piece = target + tile * tile_stride;
    for (int64_t i = 0; i < rows.pieces; ++i) {
      for (int64_t j = 0; j < columns.pieces; ++j, piece += tiling.conv.input_channels) {
        const Corner corner{origin.n, origin.y + (i ? rows.piece_offset(i) : 0),
                            origin.x + (j ? columns.piece_offset(j) : 0)};
        const bool inside = corner.y >= 0 && corner.y + (Points - 1) * rows.step < rows.inputs && corner.x >= 0 &&
                            corner.x + (Points - 1) * columns.step < columns.inputs;
        (inside ? spread_tile<Points, true> : spread_tile<Points, false>)(tiling, corner, piece, point_stride);
      }
    }
  }
}

template <int Points>
NOINLINE void collect_tile(const Tiling& tiling, const Corner& corner, const Vec* source, int64_t point_stride,
                           int64_t first_channel, int64_t channels) {
  const ConvArguments& conv = tiling.conv;
  Vec half[kPanelVectors][kTile][Points];
  for (int64_t v = 0; v * kLanes < channels; ++v) {
    const Vec* point = source + v;
    for (int j = 0; j < Points; ++j) {
      Vec column[Points], out[kTile][1];
      UNROLL for (int i = 0; i < Points; ++i, advance(point, point_stride))
        column[i] = *point;
      transform_output(column, out);
      UNROLL for (int i = 0; i < kTile; ++i)
        half[v][i][j] = out[i][0];
    }
  }
  const int64_t rows = tiling.rows.outputs_in_tile(corner.y), columns = tiling.columns.outputs_in_tile(corner.x);
  Sink sink(conv.output, conv.epilogue, corner.n, corner.y, corner.x, first_channel);
  sink.space_pixels(tiling.columns.dilation);
  for (int64_t i = 0; i < rows; ++i, sink.move_down(conv.output, conv.epilogue, tiling.rows.dilation)) {
    for (int64_t v = 0; v * kLanes < channels; ++v) {
      Vec out[kTile][1];
      transform_output(half[v][i], out);
      sink.write(out, 0, v * kLanes, Lanes(channels - v * kLanes), columns);
    }
  }
}

// The memory under a run of tiles: `rows` rows of `width` pixels, `step` rows apart. A run that passes the picture's
// right edge is taken to go on in the following row. That may be wrong, which is harmless in a prefetch.
struct Footprint {
  const Image& image;
  Corner start;
  int64_t rows, step, width;

  INLINE Upcoming part(int64_t index, int64_t parts) const {
    const int64_t per_row = parts / rows, count = width * image.pixel_stride / per_row;
    const float* data = image.data;
    advance(data, start.n * image.batch_stride + (start.y + index / per_row * step) * image.row_stride +
                      start.x * image.pixel_stride + index % per_row * count);
    return {data, count};
  }
};

// A block should stay in the second-level cache. But weights that overflow it are fetched again for each block, and
// the more of them there are, the longer a block must be to repay that.
int64_t tiles_per_block(int64_t tiles, int64_t floats_per_tile, int64_t weights, bool split_weights, const Team& team) {
  constexpr int64_t kRows = tile_rows(1);
  const int64_t fitting = kWorkspaceFloats / floats_per_tile - 2;
  if (split_weights) return divide_up(tiles, divide_up(tiles, fitting));
  const int64_t budget = weights < kCachedWeights ? 80'000 : std::max<int64_t>(200'000, weights / 2);
  const int64_t most = std::min(std::clamp(budget / floats_per_tile / kRows * kRows, kRows, kMaxBlockTiles), fitting);
  const int64_t even = divide_up(tiles, round_up(divide_up(tiles, most), team.size()));
  return team.size() > 1 && even + 1 < most && tiles < 8 * most ? even : std::min(round_up(even, kRows), most);
}

template <int Points>
void winograd(const ConvArguments& conv, Team& team) {
  constexpr int kMatrices = Points * Points;
  const Tiling tiling(conv, Points);
  const int64_t tiles = tiling.count(), depth = tiling.depth();
  if (!tiles) return;
  const Panels panels(conv.output_channels, depth);
  // Odd strides spread rows and matrices over the cache's sets. Short rows need none.
  const int64_t input_vectors = divide_up(depth, kLanes) | (depth >= 256), output_vectors = panels.width / kLanes;
  const bool split_weights = panels.count > 1 && tiles <= 32;
  const int64_t weight_count = kMatrices * depth * panels.padded_columns();
  const int64_t block_tiles =
      tiles_per_block(tiles, kMatrices * (input_vectors + output_vectors) * kLanes, weight_count, split_weights, team);
  const int64_t spread_stride = (block_tiles * input_vectors + 1) | 1,
                product_stride = block_tiles * output_vectors | 1;
  const Schedule schedule(divide_up(tiles, block_tiles), panels.count, split_weights, team);

  team.share(schedule.count(), [&](Tasks& tasks) {
    float* const spread = tasks.workspace;
    Vec* const products = reinterpret_cast<Vec*>(spread) + kMatrices * spread_stride;
    int64_t block_in_workspace = -1;
    Corner corners[kMaxBlockTiles + 1];  // of this block, and the first of the next
    for (int64_t task; tasks.next(task);) {
      const auto [block, panel, next_panel] = schedule[task];
      const int64_t first = block * block_tiles, count = std::min(block_tiles, tiles - first);
      if (block != block_in_workspace) {
        tiling.find_corners(first, count + 1, corners);
        spread_block<Points>(tiling, corners, count, spread, input_vectors * kLanes, spread_stride * kLanes);
        block_in_workspace = block;
      }

      const int64_t matrix_size = depth * panels.padded_width(panel), columns = panels.columns_in(panel);
      const float* weights = conv.weights + panels.first_column(panel) * depth * kMatrices;
      const float* next_weights = conv.weights + panels.first_column(next_panel) * depth * kMatrices;
      const Footprint output{conv.output, corners[0], kTile, tiling.rows.dilation, kTile * count};
      const Footprint next_input{conv.input, tiling.input_under(corners[count]), Points, tiling.rows.step,
                                 (kTile * count + Points - kTile) * tiling.columns.stride};
      const bool spread_is_cached = kMatrices * spread_stride * kLanes <= 2 * kCachedWeights;
      Product product{.a_stride = input_vectors * kLanes,
                      .paired = panels.paired(panel),
                      .rows = count,
                      .depth = depth,
                      .columns = round_up(columns, kLanes)};
      for (int point = 0; point < kMatrices; ++point, weights += matrix_size) {
        const int next_point = (point + 1) % kMatrices;
        product.a = spread + point * spread_stride * kLanes;
        product.panel = weights;
        product.upcoming[0] = weight_count < kCachedWeights
                                  ? output.part(point, kMatrices)
                                  : Upcoming{next_point ? weights + matrix_size : next_weights, matrix_size};
        if (!spread_is_cached) {
          product.upcoming[1] = {spread + next_point * spread_stride * kLanes, count * product.a_stride};
        } else if (next_panel <= panel) {
          product.upcoming[1] = next_input.part(point, kMatrices);
        }
        multiply(product, Sink(reinterpret_cast<float*>(products + point * product_stride), panels.width));
      }
      for (int64_t tile = 0; tile < count; ++tile) {
        collect_tile<Points>(tiling, corners[tile], products + tile * output_vectors, product_stride,
                             panels.first_column(panel), columns);
      }
    }
  });
}

}  // namespace

void winograd_3x3(const ConvArguments& conv, Team& team) { winograd<6>(conv, team); }
void winograd_5x5(const ConvArguments& conv, Team& team) { winograd<8>(conv, team); }

EXPORT_KERNEL(winograd_3x3, ConvArguments)
EXPORT_KERNEL(winograd_5x5, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
