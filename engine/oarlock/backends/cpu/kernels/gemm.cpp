// The micro-kernels: a tile of results stays in registers while each activation is broadcast against a row of weights.

#include "gemm.h"

#include "bfloat16.h"

namespace oarlock::OARLOCK_ISA {
namespace {

enum class Form { kPlain, kOffsets, kPaired, kBfloat16 };

// {source[0], source[1], source[0], source[1], ...}
INLINE Vec splat_pair(const float* source) {
  using Pairs = int64_t __attribute__((vector_size(sizeof(Vec))));
  int64_t pair;
  std::memcpy(&pair, source, sizeof pair);
  return Vec(Pairs{} + pair);
}

INLINE Vec add_neighbours(Vec low, Vec high) {
  return shuffle(low, high, lane_numbers() * 2) + shuffle(low, high, lane_numbers() * 2 + 1);
}

// Computes `tiles` tiles of `Rows` rows each, from `row` on.
template <int Rows, int Vectors, Form form>
NOINLINE void multiply_tiles(const Product& product, const Sink& sink, int64_t row, int64_t tiles) {
  constexpr int kStep = form == Form::kPaired ? 2 : 1;
  constexpr int kResultVectors = form == Form::kPaired ? 2 : Vectors;
  const Lanes last(product.columns - (kResultVectors - 1) * kLanes);
  const int64_t a_stride = product.a_stride, depth = product.depth;
  const int64_t* const offsets = product.a_offsets;

  // Only the first call for a product prefetches. A wide tile has time to prefetch from both streams at each step, and
  // a narrow one alternates between them.
  constexpr int kFetchSteps = Vectors >= 3 ? kStep : 2 * kStep;
  const char* fetched[2];
  int64_t pace[2];
  UNROLL for (int s = 0; s < 2; ++s) {
    const Upcoming& upcoming = product.upcoming[s];
    const bool fetching = upcoming.count > 0 && row == 0 && depth >= 2 * kStep;
    fetched[s] = reinterpret_cast<const char*>(fetching ? upcoming.data : product.panel);
    pace[s] =
        fetching ? std::min<int64_t>(64, divide_up(upcoming.count * sizeof(float), tiles * (depth / kFetchSteps))) : 0;
  }

  for (; tiles > 0; --tiles, row += Rows) {
    Vec sums[Rows][Vectors];
    UNROLL for (int r = 0; r < Rows; ++r) {
      UNROLL for (int v = 0; v < Vectors; ++v)
        sums[r][v] = Vec{};
    }
    const float* a = product.a + row * a_stride;
    const float* b = product.panel;
    const auto step = [&](int64_t k) INLINE_LAMBDA {
      // A pointer for every four rows, and multiples of one stride, leave registers for the rest.
      const float* fours[3] = {form == Form::kOffsets ? a + offsets[k] : a + k};
      advance(fours[0], 0);
      UNROLL for (int four = 1; 4 * four < Rows; ++four)
        advance(fours[four] = fours[four - 1], 4 * a_stride);
      Vec weights[Vectors];
      UNROLL for (int v = 0; v < Vectors; ++v, b += kLanes)
        weights[v] = load(b);
      UNROLL for (int r = 0; r < Rows; ++r) {
        const float* element = fours[r / 4] + r % 4 * a_stride;
        const Vec x = form == Form::kPaired ? splat_pair(element) : splat(*element);
        UNROLL for (int v = 0; v < Vectors; ++v)
          sums[r][v] =
              form == Form::kBfloat16 ? multiply_pairs(x, weights[v], sums[r][v]) : fma(x, weights[v], sums[r][v]);
      }
    };
    int64_t k = 0;
    for (; k + 2 * kStep <= depth; k += 2 * kStep) {
      UNROLL for (int s = 0; s < 2; ++s) {
        UNROLL for (int stream = 0; stream < 2; ++stream) {
          if (kFetchSteps > kStep && stream != s) continue;
          prefetch(fetched[stream]);
          advance(fetched[stream], pace[stream]);
        }
        step(k + s * kStep);
      }
    }
    if (k < depth) step(k);

    if constexpr (form == Form::kPaired) {
      Vec results[Rows][2];
      UNROLL for (int r = 0; r < Rows; ++r) {
        results[r][0] = add_neighbours(sums[r][0], sums[r][1]);
        results[r][1] = add_neighbours(sums[r][2], sums[r][2]);
      }
      sink.write(results, row, 0, last);
    } else {
      sink.write(sums, row, 0, last);
    }
  }
}

template <int Vectors, Form form>
void multiply_rows(const Product& product, const Sink& sink) {
  constexpr int kRows = tile_rows(Vectors);
  const int64_t rows = product.rows, rest = rows % kRows;
  if (rows >= kRows) multiply_tiles<kRows, Vectors, form>(product, sink, 0, rows / kRows);
  // The rows that are left take the smallest tile that covers them, reaching back over finished ones.
  if (rest > kRows / 2 && rows > kRows) {
    multiply_tiles<kRows, Vectors, form>(product, sink, rows - kRows, 1);
  } else if (rest > 1 && rows >= kRows / 2) {
    if (rest > kRows / 2) multiply_tiles<kRows / 2, Vectors, form>(product, sink, 0, 1);
    multiply_tiles<kRows / 2, Vectors, form>(product, sink, rows - kRows / 2, 1);
  } else if (rest > 0) {
    multiply_tiles<1, Vectors, form>(product, sink, rows - rest, rest);
  }
}

template <Form form, int Vectors = kPanelVectors>
void multiply_columns(const Product& product, const Sink& sink) {
  if constexpr (Vectors > 1) {
    if (product.columns <= (Vectors - 1) * kLanes) return multiply_columns<form, Vectors - 1>(product, sink);
  }
  if constexpr (form == Form::kBfloat16 && kLanes < 16) {
    multiply_tiles<1, Vectors, form>(product, sink, 0, product.rows);  // only tests run this, so it is kept small
  } else {
    multiply_rows<Vectors, form>(product, sink);
  }
}

}  // namespace

void multiply(const Product& product, const Sink& sink) {
  if (product.bfloat16) return multiply_columns<Form::kBfloat16>(product, sink);
  if (product.a_offsets) return multiply_columns<Form::kOffsets>(product, sink);
  if constexpr (kLanes == 16) {
    if (product.paired) return multiply_rows<3, Form::kPaired>(product, sink);
  }
  multiply_columns<Form::kPlain>(product, sink);
}

// Tells the code that packs weights about this build: the lanes, the width of a panel, and that of the last one.
OARLOCK_EXPORT void EXPORTED_NAME(panel_layout)(int64_t columns, int64_t depth, int64_t* layout) {
  const Panels panels(columns, depth);
  layout[0] = kLanes;
  layout[1] = panels.width;
  layout[2] = panels.last_width;
}

}  // namespace oarlock::OARLOCK_ISA
