// Attention, whose matrix of scores never exists as a whole.
//
// A task takes a block of queries through the keys, a chunk at a time. For each query it keeps the greatest score so
// far, and the sums of the weights and of the weighted values. When a greater score turns up, both sums are scaled
// down to match. (Milakov and Gimelshein, "Online normalizer calculation for softmax".) All of that is in the
// workspace.

#include <cmath>

#include "attention_arguments.h"
#include "gemm.h"
#include "lines.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int64_t kChunk = 512;                   // keys
constexpr int64_t kBlockRows = 8 * kRowMultiple;  // enough queries to repay packing a chunk

// What the softmax of one query has seen so far.
struct Running {
  float greatest = -INFINITY;
  float total = 0;  // of exp(score - greatest)
};

// Turns one query's products with `count` keys into weights, in place. Returns the factor for its earlier sums.
float weigh(const AttentionArguments& attention, float* scores, int64_t count, const float* const* biases,
            Running& running) {
  const AlongLine line{scores, scores, count};
  const Vec scale = splat(attention.scale);
  const auto stored_score = [&](int64_t step) INLINE_LAMBDA {
    Vec score = load(scores + step * kLanes) * scale;
    for (int index = 0; index < attention.bias_count; ++index)
      score += attention.biases[index].column_stride ? line.read(biases[index], step) : splat(*biases[index]);
    store(scores + step * kLanes, score);
    return score;
  };
  const Vec before = splat(running.greatest);
  const Vec greatest = max(before, accumulate(line, -INFINITY, stored_score, [](Vec a, Vec b) { return max(a, b); }));
  const Vec shift = greatest == -INFINITY ? Vec{} : greatest;  // every key so far may be masked
  const auto stored_weight = [&](int64_t step) INLINE_LAMBDA {
    const Vec weight = exp(load(scores + step * kLanes) - shift);
    store(scores + step * kLanes, weight);
    return weight;
  };
  const float factor = exp(before - shift)[0];
  running = {greatest[0], running.total * factor + accumulate(line, 0.f, stored_weight, kSum)[0]};
  return factor;
}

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

  // `offsets` has the place in the batch of each tensor, in the order of the arguments.
  void attend(const Walk<6>::Offsets& offsets, int64_t first_row, int64_t rows) {
    const AttentionArguments& a = attention_;
    const auto at = [&](const Matrices& matrices, int tensor, int64_t row, int64_t column) {
      return static_cast<float*>(matrices.batch.data) + offsets[tensor] + row * matrices.row_stride +
             column * matrices.column_stride;
    };
    Running running[kBlockRows];
    fill_floats(sums_, 0.f, rows * sums_stride_);
    for (int64_t key = 0; key < a.length; key += kChunk) {
      const int64_t count = std::min(kChunk, a.length - key);
      pack(at(a.keys, 2, 0, key), at(a.values, 3, key, 0), count);
      for (int64_t first = 0; first < rows; first += kRowMultiple) {
        const int64_t together = std::min(kRowMultiple, rows - first);
        multiply_panels({.a = at(a.queries, 1, first_row + first, 0),
                         .a_stride = a.queries.row_stride,
                         .panel = keys_,
                         .rows = together,
                         .depth = a.depth,
                         .columns = count},
                        scores_, scores_stride_);
        float factors[kRowMultiple];
        for (int64_t row = 0; row < together; ++row) {
          const float* biases[2];
          for (int index = 0; index < a.bias_count; ++index)
            biases[index] = at(a.biases[index], 4 + index, first_row + first + row, key);
          factors[row] = weigh(a, scores_ + row * scores_stride_, count, biases, running[first + row]);
        }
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
      const float factor = a.length ? 1.f / running[row].total : 0.f;
      float* output = at(a.output, 0, first_row + row, 0);
      for_vectors(a.width, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
        store(output + c, load(sums_ + row * sums_stride_ + c) * factor, lanes);
      });
    }
  }

 private:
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
      const int64_t row = task % blocks * block_rows;
      attender.attend(batch.offsets(task / blocks), row, std::min(block_rows, attention.rows - row));
    }
  });
}

EXPORT_KERNEL(attention, AttentionArguments)

}  // namespace oarlock::OARLOCK_ISA
