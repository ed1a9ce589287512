// The micro-kernels: a tile of results stays in registers while each activation is broadcast against a row of weights.

#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

enum class Form { kPlain, kOffsets, kPaired };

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

// Computes the tiles of `Rows` rows that fit from `row` on, and returns the first row that is left.
template <int Rows, int Vectors, Form form>
NOINLINE int64_t multiply_tiles(const Product& product, const Sink& sink, int64_t row) {
  constexpr int kStep = form == Form::kPaired ? 2 : 1;
  constexpr int kResultVectors = form == Form::kPaired ? 2 : Vectors;
  const Lanes last(product.columns - (kResultVectors - 1) * kLanes);
  const int64_t a_stride = product.a_stride, depth = product.depth, panel_step = product.panel_stride * kStep;
  const int64_t* const offsets = product.a_offsets;

  for (; row + Rows <= product.rows; row += Rows) {
    Vec sums[Rows][Vectors];
    UNROLL for (int r = 0; r < Rows; ++r) {
      UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = Vec{};
    }
    const float* a = product.a + row * a_stride;
    const float* b = product.panel;
    // Each of the first tiles fetches its part of the upcoming weights, one vector a step.
    const int64_t part = row / Rows;
    const float* upcoming = product.upcoming && part < Vectors ? product.upcoming + part * depth / kStep * kLanes : b;

#pragma GCC unroll 2
    for (int64_t k = 0; k < depth; k += kStep, b += panel_step, upcoming += kLanes) {
      __builtin_prefetch(upcoming, 0, 2);
      const float* column = form == Form::kOffsets ? a + offsets[k] : a + k;
      Vec weights[Vectors];
      UNROLL for (int v = 0; v < Vectors; ++v) weights[v] = load(b + v * kLanes);
      UNROLL for (int r = 0; r < Rows; ++r) {
        const Vec x = form == Form::kPaired ? splat_pair(column + r * a_stride) : splat(column[r * a_stride]);
        UNROLL for (int v = 0; v < Vectors; ++v) sums[r][v] = fma(x, weights[v], sums[r][v]);
      }
    }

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
  return row;
}

template <int Vectors, Form form>
void multiply_rows(const Product& product, const Sink& sink) {
  constexpr int kFitting = (kRegisters - Vectors - 1) / Vectors;
  constexpr int kRows = kFitting >= 8 ? 8 : kFitting >= 6 ? 6 : 4;
  int64_t row = multiply_tiles<kRows, Vectors, form>(product, sink, 0);
  if (row + kRows / 2 <= product.rows) row = multiply_tiles<kRows / 2, Vectors, form>(product, sink, row);
  if (row < product.rows) multiply_tiles<1, Vectors, form>(product, sink, row);
}

template <Form form, int Vectors = kPanelVectors>
void multiply_columns(const Product& product, const Sink& sink) {
  if constexpr (Vectors > 1) {
    if (product.columns <= (Vectors - 1) * kLanes) return multiply_columns<form, Vectors - 1>(product, sink);
  }
  multiply_rows<Vectors, form>(product, sink);
}

}  // namespace

void multiply(const Product& product, const Sink& sink) {
  if (product.a_offsets) return multiply_columns<Form::kOffsets>(product, sink);
  if constexpr (kLanes == 16) {
    if (product.panel_stride % kLanes) return multiply_rows<3, Form::kPaired>(product, sink);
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
