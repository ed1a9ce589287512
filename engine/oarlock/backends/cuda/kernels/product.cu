// Convolutions, transposed convolutions and matrix products, as one tiled implicit GEMM.
//
// A block is four warps, each of which sums WARP_ROWS x 32 outputs. DOWN x ACROSS warps cover the block's tile. If
// that is fewer than four, the warps split the depth, and their sums are added in a fixed order.
#include "epilogue.cuh"
#include "tile_loaders.cuh"
#include "warp_product.cuh"

template <int WARP_ROWS, int DOWN, int ACROSS, int STAGES>
struct Tile {
  static constexpr int kWarps = kProductThreads / kWarp, kSlices = kWarps / (DOWN * ACROSS);
  static constexpr int kRows = WARP_ROWS * DOWN, kColumns = kPatch * ACROSS;
  static constexpr int kStep = 2 * kChunk, kDepth = kStep * (kSlices > 1 ? kSlices : 2);
  static constexpr int kStages = kAsync ? STAGES : 2;
  typedef WindowLoader<kRows, kDepth> Left;
  typedef MatrixLoader<kDepth, kColumns> Right;
  typedef WarpProduct<real, WARP_ROWS> Sums;

  struct Stage {
    real left[kRows * Left::kPitch], right[kDepth * Right::kPitch];
  };
  struct alignas(16) Shared {
    union {
      Stage stages[kStages];
      Patch patches[kWarps];
    };
    Corner corners[kRows];
    Pixel positions[kRows];
  };

  const Product& a;
  Shared& shared;
  const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
  const int slice = warp % kSlices;
  const int warp_row = warp / kSlices / ACROSS * WARP_ROWS, warp_column = warp / kSlices % ACROSS * kPatch;
  int group, first_column, rows;

  // Neighbouring blocks take the same rows, so that they find them in the cache.
  DEVICE void locate() {
    unsigned block = blockIdx.x;
    first_column = peel(block, a.column_tiles) * kColumns;
    group = peel(block, a.groups);
    const int64_t first_row = int64_t(peel(block, a.row_tiles)) * kRows;
    rows = least<int64_t>(a.span - first_row, kRows);
    if (threadIdx.x < kRows) {
      // Rows beyond the end repeat the last one, and are not stored.
      int64_t position = block * a.span + first_row + least<int>(threadIdx.x, rows - 1);
      const int x = peel(position, a.positions_across), y = peel(position, a.positions_down);
      shared.positions[threadIdx.x] = {int(position), y, x};
      const int top = y * int(a.window.stride_y) - int(a.window.pad_top);
      const int left = x * int(a.window.stride_x) - int(a.window.pad_left);
      const int64_t offset = position * a.input.batch_stride + top * a.input.row_stride + left * a.input.pixel_stride;
      shared.corners[threadIdx.x] = {offset + group * int(a.input_extent.channels) * a.channel_stride, top, left};
    }
    __syncthreads();
  }

  DEVICE void multiply(Sums& sums) {
    const Pixel first = shared.positions[0];
    const real* matrix = address_of(a.matrices, {first.n, first.y, group});
    const int steps = (unsigned(a.depth) + kDepth - 1) / kDepth;
    Left left(a, shared.corners);
    Right right(a, matrix, first_column);

    // The first turns only fill the pipeline. After them, each refills the stage that the turn before it used up.
    int filling = 0;
#pragma unroll 1
    for (int step = 1 - kStages; step < steps; ++step) {
      if (step >= 0) {
        if constexpr (kAsync) wait_for_copies<kStages - 2>();
        if (a.gate.data) {
          const real* gate = address_of(a.gate, {shared.positions[0].n}) + group * int(a.input_extent.channels);
          left.apply_gate(a, shared.stages[filling + 1 == kStages ? 0 : filling + 1].left, step, gate);
        }
        __syncthreads();
      }
      Stage& next = shared.stages[filling];
      filling = filling + 1 == kStages ? 0 : filling + 1;
      const bool more = step + kStages - 1 < steps;
      if (more) {
        left.fetch(a, next.left, step + kStages - 1);
        right.fetch(a, next.right, matrix);
      }
      if constexpr (kAsync) commit_copies();
      if (step >= 0) {
        const Stage& ready = shared.stages[filling];
#pragma unroll
        for (int turn = 0; turn < kDepth / (kSlices * kStep); ++turn) {
          const int k = (turn * kSlices + slice) * kStep;
          sums.template add<Left::kPitch, Right::kPitch>(ready.left + warp_row * Left::kPitch + k,
                                                         ready.right + k * Right::kPitch + warp_column, lane);
        }
      }
      if (more) {
        left.land(next.left);
        right.land(next.right);
      }
    }
  }

  // The sums pass through shared memory, so that 8 neighbouring lanes finish 32 neighbouring channels of a pixel.
  DEVICE void store(const Sums& sums) {
    constexpr int kBatch = kSlices > 1 ? 2 : 4, kOwnRows = kPatch / kSlices;
    const int column = first_column + warp_column + lane % 8 * 4;
    unsigned phase = column;
    const int channel = peel(phase, a.phase_columns);
    const int across = peel(phase, a.phases_across) - int(a.spread.pad_left), down = phase - int(a.spread.pad_top);
    const bool has_column = column < int(a.columns) && phase < unsigned(a.spread.stride_y);
    const int count = has_column ? int(a.output_extent.channels) - channel : 0;
    Destination<kBatch> to;
    to.channel = group * int(a.output_extent.channels) + channel;
    const ChannelTerms terms(a.epilogue, to.channel, count);

#pragma unroll 1
    for (int top = 0; top < WARP_ROWS; top += kPatch) {
      __syncthreads();
      if (top == 0) sums.template write<0>(shared.patches[warp], lane);
      else sums.template write<WARP_ROWS / kPatch - 1>(shared.patches[warp], lane);
      __syncthreads();
#pragma unroll 1
      for (int first = slice * kOwnRows; first < (slice + 1) * kOwnRows; first += 4 * kBatch) {
        float values[kBatch][4] = {};
#pragma unroll
        for (int i = 0; i < kBatch; ++i) {
          const int patch_row = first + 4 * i + lane / 8, row = warp_row + top + patch_row;
#pragma unroll
          for (int part = 0; part < kSlices; ++part) {
            const auto quad = wide_at<Pack<float, 4>>(&shared.patches[warp - slice + part][patch_row][lane % 8 * 4]);
#pragma unroll
            for (int j = 0; j < 4; ++j) values[i][j] += quad.at[j];
          }
          const Pixel at = shared.positions[row];
          const int y = at.y * int(a.spread.stride_y) + down, x = at.x * int(a.spread.stride_x) + across;
          const bool exists = inside(y, a.output_extent.height) & inside(x, a.output_extent.width);
          to.pixels[i] = {at.n, y, x};
          to.counts[i] = row < rows && exists ? count : 0;
        }
        finish(values, a.epilogue, terms, a.output, to, a.converts);
      }
    }
  }

  static DEVICE void run(const Product& a) {
    __shared__ Shared shared;
    Tile tile{a, shared};
    Sums sums;
    tile.locate();
    tile.multiply(sums);
    tile.store(sums);
  }
};

// Named for their rows and columns. Each stays within the 48 KiB of shared memory that any block may have.
KERNEL(product_128x64, Product, 128) { Tile<64, 2, 2, 3>::run(a); }
KERNEL(product_128x32, Product, 128) { Tile<32, 4, 1, 3>::run(a); }
KERNEL(product_64x64, Product, 128) { Tile<32, 2, 2, 3>::run(a); }
KERNEL(product_32x32, Product, 128) { Tile<32, 1, 1, 4>::run(a); }
