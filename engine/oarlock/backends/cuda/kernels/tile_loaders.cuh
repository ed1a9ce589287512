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

// A place along a product's depth, which runs over the window's rows, its columns and then the padded channels.
struct Tap {
  int channel, x, y;

  DEVICE Tap(const Product& a, unsigned depth) {
    channel = peel(depth, a.tap_depth);
    x = peel(depth, a.taps_across);
    y = depth;
  }
};

// Where the window around one position starts in the input.
struct alignas(16) Corner {
  int64_t offset;
  int top, left;
};

// The left operand is never built: each row is the window around one position, read from the picture in place.
// A chunk lies within one tap, so addresses and the picture's edges are worked out only when the tap changes.
template <int ROWS, int DEPTH>
struct WindowLoader : Chunks<ROWS, DEPTH> {
  typedef Chunks<ROWS, DEPTH> Base;
  const Corner* corners;
  const real* next[Base::kCount];
  int counts[Base::kCount];  // Of channels from `next` on. It is not positive beyond an edge.
  int left_in_tap = 0;
  bool in_pairs;  // Whether halves can at least be read two at a time.

  DEVICE WindowLoader(const Product& a, const Corner* corners) : corners(corners + this->row) {
    const auto comes_in = [&](int run) {
      return (a.channel_stride == 1) & (unsigned(a.input_extent.channels) % run == 0) & is_aligned(a.input, run);
    };
    this->whole = comes_in(kChunk);
    in_pairs = sizeof(real) == 2 && comes_in(2);
  }

  DEVICE void enter(const Product& a, Tap at) {
    const int down = at.y * int(a.window.dilation_y), across = at.x * int(a.window.dilation_x);
    const real* origin = address_of(a.input, {0, down, across}) + at.channel * a.channel_stride;
    const int channels = at.y < int(a.window.height) ? int(a.input_extent.channels) - at.channel : 0;
    left_in_tap = int(a.tap_depth.size) - at.channel;
#pragma unroll
    for (int i = 0; i < Base::kCount; ++i) {
      const Corner corner = corners[i * Base::kDown];
      const bool seen =
          inside(corner.top + down, a.input_extent.height) & inside(corner.left + across, a.input_extent.width);
      next[i] = origin + corner.offset;
      counts[i] = seen ? channels : 0;
    }
  }

  DEVICE void fetch(const Product& a, real* tile, int step) {
    if (left_in_tap <= 0) enter(a, Tap(a, step * DEPTH + this->column));
    if (this->whole) {
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i) this->fetch_whole(tile, i, next[i], counts[i] > 0, a.input.data);
    } else if (in_pairs) {
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i)
#pragma unroll
        for (int pair = 0; pair < 4; ++pair)
          this->held[i].at[pair] = 2 * pair < counts[i] ? wide_at<unsigned>(next[i] + 2 * pair) : 0;
    } else {
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i) {
        this->held[i] = {};
#pragma unroll
        for (int element = 0; element < kChunk; ++element)
          if (element < counts[i]) set_element(this->held[i], element, next[i] + element * a.channel_stride);
      }
    }
    left_in_tap -= DEPTH;
#pragma unroll
    for (int i = 0; i < Base::kCount; ++i) next[i] += DEPTH * a.channel_stride, counts[i] -= DEPTH;
  }

  // Multiplies this thread's own chunks, once they have landed, by their channels' factors.
  DEVICE void apply_gate(const Product& a, real* tile, int step, const real* gate) const {
    const int first = Tap(a, step * DEPTH + this->column).channel;
#pragma unroll
    for (int part = 0; part < kChunk; part += 4) {
      const Quad factors = load_quad(gate + first + part, int(a.input_extent.channels) - first - part);
#pragma unroll
      for (int i = 0; i < Base::kCount; ++i) {
        Quad quad = wide_at<Quad>(this->place(tile, i) + part);
#pragma unroll
        for (int j = 0; j < 4; ++j) quad.at[j] = quad.at[j] * factors.at[j];
        wide_at<Quad>(this->place(tile, i) + part) = quad;
      }
    }
  }
};

// The right operand: packed weights, or any strided matrix.
template <int DEPTH, int COLUMNS>
struct MatrixLoader : Chunks<DEPTH, COLUMNS> {
  typedef Chunks<DEPTH, COLUMNS> Base;
  const real* next;
  int depth_left, columns_left;

  DEVICE MatrixLoader(const Product& a, const real* matrix, int first_column) {
    this->whole = a.column_stride == 1 && (a.columns | a.depth_stride) % kChunk == 0 && is_aligned(matrix, 16);
    next = matrix + this->row * a.depth_stride + (first_column + this->column) * a.column_stride;
    depth_left = int(a.depth) - this->row;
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
