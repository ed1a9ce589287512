// Attention, whose matrix of scores never exists as a whole.
//
// A task takes a block of queries through the keys, a chunk at a time. For each query it keeps the greatest score so
// far, and the sums of the weights and of the weighted values. When a greater score turns up, both sums are scaled
// down to match. (Milakov and Gimelshein, "Online normalizer calculation for softmax".) All of that is in the
// workspace.

#include <cmath>

#include "attention_arguments.h"
#include "gemm.h"
#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int64_t kChunk = 512;                   // keys
constexpr int64_t kBlockRows = 8 * kRowMultiple;  // enough queries to repay packing a chunk

// What the softmax of each query of a block has seen so far.
struct Running {
  float greatest[kBlockRows];
  float total[kBlockRows];  // of exp(score - greatest)
};

// Scales one query's products with `count` keys and adds its biases, in place. Returns the greatest of these scores.
// The rest of the last vector becomes -inf, which gets no weight.
template <int Biases>
INLINE float finish_scores(const AttentionArguments& attention, float* scores, int64_t count,
                           const float* const* biases) {
  const Vec scale = splat(attention.scale);
  const bool varies[2] = {attention.biases[0].column_stride != 0, attention.biases[1].column_stride != 0};
  const auto score = [&](int64_t key, Lanes lanes) INLINE_LAMBDA {
    Vec value = load(scores + key) * scale;
    UNROLL for (int index = 0; index < Biases; ++index)
      value += varies[index] ? load(biases[index] + key, lanes) : splat(*biases[index]);
    return value;
  };
  Vec greatest = splat(-INFINITY);
  const auto keep = [&](int64_t key, Vec value) INLINE_LAMBDA {
    store(scores + key, value);
    greatest = max(greatest, value);
  };
  int64_t key = 0;
  for (; key + kLanes <= count; key += kLanes) keep(key, score(key, Lanes(kLanes)));
  if (key < count) keep(key, lane_numbers() < int32_t(count - key) ? score(key, Lanes(count - key)) : splat(-INFINITY));
  return fold(greatest, [](Vec a, Vec b) { return max(a, b); });
}

// Turns scores into exp(score - shift), in place, and returns their sum.
INLINE float weigh(float* scores, int64_t count, float shift) {
  Vec total{};
  for (int64_t key = 0; key < count; key += kLanes) {
    const Vec weight = exp(load(scores + key) - shift);
    store(scores + key, weight);
    total += weight;
  }
  return sum_lanes(total);
}

// A head's rows lie far apart, among the other heads', so the hardware does not foresee them.
INLINE void prefetch_floats(const float* start, int64_t count) {
  for (int64_t offset = 0; offset < count; offset += 64 / sizeof(float)) prefetch(start + offset);
}

// The place in the batch of each tensor, in the order of the arguments.
using Offsets = Walk<6>::Offsets;

// One participant's part of the work, and the layout of its workspace.
class Attender {
 public:
  Attender(const AttentionArguments& attention, float* workspace)
      : attention_(attention),
        chunk_(round_up(std::min(attention.length, kChunk), kLanes)),
        scores_stride_((chunk_ / kLanes | 1) * kLanes),
        sums_stride_(round_up(attention.width, kLanes)),
        keys_(workspace),
        values_(keys_ + attention.depth * chunk_),
        scores_(values_ + chunk_ * sums_stride_),
        new_sums_(scores_ + kRowMultiple * scores_stride_),
        sums_(new_sums_ + kRowMultiple * sums_stride_) {}

  // `next` is the matrix to prefetch.
  void attend(const Offsets& offsets, const Offsets& next, int64_t first_row, int64_t rows) {
    const AttentionArguments& a = attention_;
    fill_floats(running_.greatest, -INFINITY, rows);
    fill_floats(running_.total, 0.f, rows);
    fill_floats(sums_, 0.f, rows * sums_stride_);
    for (int64_t key = 0; key < a.length; key += kChunk) {
      const int64_t count = std::min(kChunk, a.length - key);
      pack(at(a.keys, offsets[2], 0, key), at(a.values, offsets[3], key, 0), count);
      for (int64_t first = 0; first < rows; first += kRowMultiple) {
        const int64_t together = std::min(kRowMultiple, rows - first), query = first_row + first;
        multiply_panels({.a = at(a.queries, offsets[1], query, 0),
                         .a_stride = a.queries.row_stride,
                         .panel = keys_,
                         .rows = together,
                         .depth = a.depth,
                         .columns = count},
                        scores_, scores_stride_);
        float greatest[kRowMultiple], factors[kRowMultiple];
        for (int64_t row = 0; row < together; ++row) {
          greatest[row] = finish_row(offsets, query + row, key, scores_ + row * scores_stride_, count);
          if (key == 0) prefetch_row(next, query + row);
        }
        weigh_rows(greatest, first, together, count, factors);
        multiply_panels({.a = scores_,
                         .a_stride = scores_stride_,
                         .panel = values_,
                         .rows = together,
                         .depth = count,
                         .columns = a.width},
                        new_sums_, sums_stride_);
        for (int64_t row = 0; row < together; ++row)
          add_sums(first + row, factors[row], new_sums_ + row * sums_stride_);
      }
    }
    for (int64_t row = 0; row < rows; ++row) {
      const float factor = a.length ? 1.f / running_.total[row] : 0.f;
      float* output = at(a.output, offsets[0], first_row + row, 0);
      for_vectors(a.width, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
        store(output + c, load(sums_ + row * sums_stride_ + c) * factor, lanes);
      });
    }
  }

 private:
  static float* at(const Matrices& matrices, int64_t offset, int64_t row, int64_t column) {
    return static_cast<float*>(matrices.batch.data) + offset + row * matrices.row_stride +
           column * matrices.column_stride;
  }

  INLINE float finish_row(const Offsets& offsets, int64_t query, int64_t key, float* scores, int64_t count) const {
    const AttentionArguments& a = attention_;
    const float* biases[2] = {};
    for (int index = 0; index < a.bias_count; ++index)
      biases[index] = at(a.biases[index], offsets[4 + index], query, key);
    return a.bias_count == 0   ? finish_scores<0>(a, scores, count, biases)
           : a.bias_count == 1 ? finish_scores<1>(a, scores, count, biases)
                               : finish_scores<2>(a, scores, count, biases);
  }

  INLINE void prefetch_row(const Offsets& offsets, int64_t row) const {
    const AttentionArguments& a = attention_;
    prefetch_floats(at(a.queries, offsets[1], row, 0), a.depth);
    prefetch_floats(at(a.output, offsets[0], row, 0), a.width);
    if (row >= a.length) return;
    if (a.keys.row_stride == 1) prefetch_floats(at(a.keys, offsets[2], 0, row), a.depth);
    if (a.values.column_stride == 1) prefetch_floats(at(a.values, offsets[3], row, 0), a.width);
  }

  // Turns rows of scores into weights, given the greatest of each. `factors` get what scales each row's earlier sums.
  void weigh_rows(const float* greatest, int64_t first, int64_t rows, int64_t count, float* factors) {
    float shifts[kRowMultiple];
    for (int64_t row = 0; row < rows; row += kLanes) {
      const Lanes lanes(rows - row);
      const Vec before = load(running_.greatest + first + row, lanes), now = max(before, load(greatest + row, lanes));
      const Vec shift = now == -INFINITY ? Vec{} : now;  // every key so far may be masked
      store(running_.greatest + first + row, now, lanes);
      store(shifts + row, shift, lanes);
      store(factors + row, exp(before - shift), lanes);
    }
    for (int64_t row = 0; row < rows; ++row) {
      float& total = running_.total[first + row];
      total = total * factors[row] + weigh(scores_ + row * scores_stride_, count, shifts[row]);
    }
  }

  // Neighbouring tasks often have the same chunk, which is then packed only once.
  void pack(float* keys, float* values, int64_t count) {
    if (keys == packed_keys_ && values == packed_values_ && count == packed_count_) return;
    const AttentionArguments& a = attention_;
    pack_panels(keys_, {keys, a.keys.row_stride, a.keys.column_stride}, a.depth, count);
    pack_panels(values_, {values, a.values.row_stride, a.values.column_stride}, count, a.width);
    packed_keys_ = keys;
    packed_values_ = values;
    packed_count_ = count;
  }

  // The padding is left as it is: its lanes are never used.
  static void pack_panels(float* target, Plane matrix, int64_t depth, int64_t columns) {
    const Panels panels = Panels::unpaired(columns);
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      const int64_t first = panels.first_column(panel);
      copy_plane(
          {target + first * depth, panels.padded_width(panel), 1},
          {static_cast<float*>(matrix.data) + first * matrix.column_stride, matrix.row_stride, matrix.column_stride},
          depth, panels.columns_in(panel), sizeof(float));
    }
  }

  // `whole` has all the columns, and its `panel` is the first of their panels.
  static void multiply_panels(const Product& whole, float* output, int64_t stride) {
    const Panels panels = Panels::unpaired(whole.columns);
    Product product = whole;
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      product.panel = whole.panel + panels.first_column(panel) * whole.depth;
      product.columns = panels.padded_width(panel);
      multiply(product, Sink(output + panels.first_column(panel), stride));
    }
  }

  void add_sums(int64_t row, float factor, const float* terms) {
    float* sums = sums_ + row * sums_stride_;
    for (int64_t c = 0; c < sums_stride_; c += kLanes)
      store(sums + c, fma(load(sums + c), splat(factor), load(terms + c)));
  }

  const AttentionArguments& attention_;
  const int64_t chunk_, scores_stride_, sums_stride_;
  float *const keys_, *const values_, *const scores_, *const new_sums_, *const sums_;
  const float *packed_keys_ = nullptr, *packed_values_ = nullptr;
  int64_t packed_count_ = 0;
  Running running_;
};

}  // namespace

void attention(const AttentionArguments& attention, Team& team) {
  if (!attention.rows || !attention.width) return;
  const Walk<6> batch(attention.shape,
                      {&attention.output.batch, &attention.queries.batch, &attention.keys.batch,
                       &attention.values.batch, &attention.biases[0].batch, &attention.biases[1].batch});
  const int64_t block_rows = round_up(divide_up(attention.rows, divide_up(attention.rows, kBlockRows)), kRowMultiple);
  const int64_t blocks = divide_up(attention.rows, block_rows);
  team.share(batch.count() * blocks, [&](Tasks& tasks) {
    Attender attender(attention, tasks.workspace);
    for (int64_t task; tasks.next(task);) {
      const int64_t matrix = task / blocks, row = task % blocks * block_rows;
      attender.attend(batch.offsets(matrix), batch.offsets(matrix + 1), row,
                      std::min(block_rows, attention.rows - row));
    }
  });
}

EXPORT_KERNEL(attention, AttentionArguments)

}  // namespace oarlock::OARLOCK_ISA
