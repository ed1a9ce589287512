// Bring a product's operands from global to shared memory, 16 bytes at a time and ahead of their use.
//
// `fetch` starts the next tile on its way and `land` completes it, after the arithmetic that hides the wait. From sm_80
// aligned chunks go straight to shared memory. All others wait in registers.
#pragma once

#include "common.cuh"

constexpr int kProductThreads = 128;
constexpr int kChunk = 16 / sizeof(real);
constexpr bool kAsync = __CUDA_ARCH__ >= 800;
typedef Pack<unsigned, 4> Chunk;

DEVICE void set_element(Chunk& chunk, int index, const float* from) {
  chunk.at[index] = *reinterpret_cast<const unsigned*>(from);
}

DEVICE void set_element(Chunk& chunk, int index, const half* from) {
  chunk.at[index / 2] |= unsigned(*reinterpret_cast<const unsigned short*>(from)) << index % 2 * 16;
}

// A thread's chunks of a tile: one in each of several rows, all in the same column.
template <int ROWS, int COLUMNS>
struct Chunks {
  static constexpr int kPitch = COLUMNS + kChunk;  // The padding keeps any 8 neighbouring rows in different banks.
  static constexpr int kAcross = COLUMNS / kChunk, kDown = kProductThreads / kAcross, kCount = ROWS / kDown;
  const int row = threadIdx.x / kAcross, column = threadIdx.x % kAcross * kChunk;
  bool whole;  // Whether each chunk is one aligned piece of global memory.
  Chunk held[kCount] = {};

  DEVICE real* place(real* tile, int i) const { return tile + (row + i * kDown) * kPitch + column; }

  // `safe` is any aligned address of the operand.
  DEVICE void fetch_whole(real* tile, int i, const real* from, bool valid, const void* safe) {
    if constexpr (kAsync) {
      copy_async(place(tile, i), valid ? from : safe, valid);
    } else {
      held[i] = {};
      if (valid) held[i] = wide_at<Chunk>(from);
    }
  }

  DEVICE void land(real* tile) const {
    if (kAsync && whole) return;
#pragma unroll
    for (int i = 0; i < kCount; ++i) wide_at<Chunk>(place(tile, i)) = held[i];
  }
};

// A place along a product's depth, which runs over the window's rows, its columns and then the channels.
struct Tap {
  int y = 0, x = 0, channel = 0;

  DEVICE void advance(int by, const Product& a) {
    const int channels = a.input_extent.channels;
    for (channel += by; channel >= channels && y < int(a.window.height); channel -= channels)
      if (++x == int(a.window.width)) x = 0, ++y;
  }
};

// The left operand is never built: each row is the window around one position, read from the picture in place.
template <int ROWS, int DEPTH>
struct WindowLoader : Chunks<ROWS, DEPTH> {
  typedef Chunks<ROWS, DEPTH> Base;
  const real* corners[Base::kCount];
  int tops[Base::kCount], lefts[Base::kCount];
  Tap tap;

  DEVICE WindowLoader(const Product& a, const Pixel* positions, int group) {
    this->whole = a.channel_stride == 1 && a.input_extent.channels % kChunk == 0 && is_aligned(a.input, kChunk);
#pragma unroll
    for (int i = 0; i < Base::kCount; ++i) {
      const Pixel at = positions[this->row + i * Base::kDown];
      tops[i] = at.y * int(a.window.stride_y) - int(a.window.pad_top);
      lefts[i] = at.x * int(a.window.stride_x) - int(a.window.pad_left);
      corners[i] = address_of(a.input, {at.n, tops[i], lefts[i]}) + group * a.input_extent.channels * a.channel_stride;
    }
    tap.advance(this->column, a);
  }

  template <class Visit>
  DEVICE void for_each_row(const Product& a, Tap at, Visit visit) const {
    const int down = at.y * int(a.window.dilation_y), across = at.x * int(a.window.dilation_x);
    const int64_t offset = down * a.input.row_stride + across * a.input.pixel_stride + at.channel * a.channel_stride;
#pragma unroll
    for (int i = 0; i < Base::kCount; ++i)
      visit(i, corners[i] + offset,
            (at.y < int(a.window.height)) & inside(tops[i] + down, a.input_extent.height) &
                inside(lefts[i] + across, a.input_extent.width));
  }

  DEVICE void fetch(const Product& a, real* tile) {
    if (this->whole) {
      for_each_row(a, tap, [&](int i, const real* from, bool valid) {
        this->fetch_whole(tile, i, from, valid, a.input.data);
      });
    } else {
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i) this->held[i] = {};
      Tap at = tap;
#pragma unroll
      for (int element = 0; element < kChunk; ++element) {
        for_each_row(a, at, [&](int i, const real* from, bool valid) {
          if (valid) set_element(this->held[i], element, from);
        });
        at.advance(1, a);
      }
    }
    tap.advance(DEPTH, a);
  }
};

// The right operand: packed weights, or any strided matrix.
template <int DEPTH, int COLUMNS>
struct MatrixLoader : Chunks<DEPTH, COLUMNS> {
  typedef Chunks<DEPTH, COLUMNS> Base;
  const real* next;
  int depth_left, columns_left;

  DEVICE MatrixLoader(const Product& a, const real* matrix, int depth, int first_column) {
    this->whole = a.column_stride == 1 && (a.columns | a.depth_stride) % kChunk == 0 && is_aligned(matrix, 16);
    next = matrix + this->row * a.depth_stride + (first_column + this->column) * a.column_stride;
    depth_left = depth - this->row;
    columns_left = int(a.columns) - first_column - this->column;
  }

  DEVICE void fetch(const Product& a, real* tile, const real* matrix) {
    if (this->whole) {
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i) {
        const bool valid = (i * Base::kDown < depth_left) & (columns_left > 0);
        this->fetch_whole(tile, i, next + i * Base::kDown * a.depth_stride, valid, matrix);
      }
    } else {
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i) {
        this->held[i] = {};
#pragma unroll
        for (int element = 0; element < kChunk; ++element)
          if (i * Base::kDown < depth_left && element < columns_left)
            set_element(this->held[i], element, next + i * Base::kDown * a.depth_stride + element * a.column_stride);
      }
    }
    next += DEPTH * a.depth_stride;
    depth_left -= DEPTH;
  }
};
