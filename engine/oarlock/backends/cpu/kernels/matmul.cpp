// A batch of matrix products whose right-hand sides are not weights, and so are packed into panels first.

#include "gemm.h"
#include "strided.h"

namespace oarlock::OARLOCK_ISA {

void matmul(const MatMulArguments& matmul, Team& team) {
  const Walk<4> batch(matmul.shape, {&matmul.output, &matmul.a, &matmul.b, &matmul.residual});
  if (!matmul.rows || !matmul.columns) return;
  const int64_t depth = matmul.depth;
  const Panels panels = Panels::unpaired(matmul.columns);
  const auto panel_at = [&](int64_t matrix, int64_t panel) {
    return matmul.packed + (matrix * panels.padded_columns() + panels.first_column(panel)) * depth;
  };

  // The padding is left as it is: its lanes are never stored.
  const int64_t panel_size = std::max<int64_t>(depth * panels.width, 1);
  team.for_ranges(batch.count() * panels.count, kTaskElements / panel_size, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const int64_t matrix = index / panels.count, panel = index % panels.count;
      float* b = static_cast<float*>(matmul.b.data) + batch.offsets(matrix)[2];
      copy_plane({panel_at(matrix, panel), panels.padded_width(panel), 1},
                 {b + panels.first_column(panel) * matmul.b_column_stride, matmul.b_row_stride, matmul.b_column_stride},
                 depth, panels.columns_in(panel), sizeof(float));
    }
  });

  const int64_t block_rows = std::clamp<int64_t>(8'000 / panel_size, 2, 16) * kRowMultiple;
  const int64_t blocks = divide_up(matmul.rows, block_rows);
  const int64_t task_size = std::min(block_rows, matmul.rows) * panel_size;
  team.for_ranges(
      batch.count() * blocks * panels.count, 16 * kTaskElements / task_size, [&](int64_t begin, int64_t end) {
        for (int64_t index = begin; index < end; ++index) {
          const int64_t panel = index % panels.count, row = index / panels.count % blocks * block_rows;
          const int64_t matrix = index / panels.count / blocks;
          const auto offsets = batch.offsets(matrix);
          Epilogue epilogue = matmul.epilogue;
          if (epilogue.residual_before.data) epilogue.residual_before.data += offsets[3];
          if (epilogue.residual_after.data) epilogue.residual_after.data += offsets[3];
          const Image output{static_cast<float*>(matmul.output.data) + offsets[0], 0, 0, matmul.output_stride};
          multiply({.a = static_cast<const float*>(matmul.a.data) + offsets[1] + row * matmul.a_stride,
                    .a_stride = matmul.a_stride,
                    .panel = panel_at(matrix, panel),
                    .rows = std::min(block_rows, matmul.rows - row),
                    .depth = depth,
                    .columns = panels.columns_in(panel)},
                   Sink(output, epilogue, 0, 0, row, panels.first_column(panel)));
        }
      });
}

EXPORT_KERNEL(matmul, MatMulArguments)

}  // namespace oarlock::OARLOCK_ISA
