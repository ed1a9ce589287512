// One warp's part of a matrix product: ROWS x 32 sums in registers, fed from tiles in shared memory.
//
// The left tile is [row][depth] and the right one [depth][column]. `add` goes 32 bytes deep.
#pragma once

#include "common.cuh"

constexpr int kPatch = 32;  // Sums leave the registers in squares of this size,
typedef float Patch[kPatch][kPatch + 4];  // padded so that neighbouring rows start in different banks.

template <class T, int ROWS>
struct WarpProduct;

// Plain FP32 arithmetic, not TF32. Each lane has 8 rows and 4 or 8 columns.
template <int ROWS>
struct WarpProduct<float, ROWS> {
  typedef Pack<float, 4> Four;
  static constexpr int kLanesDown = ROWS / 8, kLanesAcross = kWarp / kLanesDown, kQuads = 8 / kLanesAcross;
  float sums[8][kQuads][4] = {};

  template <int LEFT_PITCH, int RIGHT_PITCH>
  DEVICE void add(const float* left, const float* right, int lane) {
    left += lane / kLanesAcross * LEFT_PITCH;
    right += lane % kLanesAcross * 4;
#pragma unroll
    for (int depth = 0; depth < 8; depth += 4) {
      Four rows[8];
#pragma unroll
      for (int i = 0; i < 8; ++i) rows[i] = wide_at<Four>(left + i * kLanesDown * LEFT_PITCH + depth);
#pragma unroll
      for (int k = 0; k < 4; ++k)
#pragma unroll
        for (int quad = 0; quad < kQuads; ++quad) {
          const Four columns = wide_at<Four>(right + (depth + k) * RIGHT_PITCH + quad * kLanesAcross * 4);
#pragma unroll
          for (int i = 0; i < 8; ++i)
#pragma unroll
            for (int j = 0; j < 4; ++j) sums[i][quad][j] = fmaf(rows[i].at[k], columns.at[j], sums[i][quad][j]);
        }
    }
  }

  // Multiplies each row by its factor.
  DEVICE void scale(const float* factors, int lane) {
#pragma unroll
    for (int i = 0; i < 8; ++i) {
      const float factor = factors[i * kLanesDown + lane / kLanesAcross];
#pragma unroll
      for (int j = 0; j < kQuads * 4; ++j) sums[i][j / 4][j % 4] *= factor;
    }
  }

  // Writes the INDEXth square, counting from the top.
  template <int INDEX>
  DEVICE void write(Patch& patch, int lane) const {
    constexpr int kRows = kPatch / kLanesDown;
#pragma unroll
    for (int i = 0; i < kRows; ++i)
#pragma unroll
      for (int quad = 0; quad < kQuads; ++quad) {
        const float(&sum)[4] = sums[INDEX * kRows + i][quad];
        float* to = &patch[i * kLanesDown + lane / kLanesAcross][(quad * kLanesAcross + lane % kLanesAcross) * 4];
        wide_at<Four>(to) = {{sum[0], sum[1], sum[2], sum[3]}};
      }
  }
};

// Tensor cores, with FP32 sums, in fragments of 16 rows and 8 columns.
template <int ROWS>
struct WarpProduct<half, ROWS> {
  float sums[ROWS / 16][4][4] = {};

  template <int LEFT_PITCH, int RIGHT_PITCH>
  DEVICE void add(const half* left, const half* right, int lane) {
    // On both sides a 16x16 square is loaded as four matrices: top left, bottom left, top right, bottom right.
    left += lane % 16 * LEFT_PITCH + lane / 16 * 8;
    right += lane % 16 * RIGHT_PITCH + lane / 16 * 8;
    unsigned rows[ROWS / 16][4], columns[2][4];
#pragma unroll
    for (int j = 0; j < 2; ++j) load_matrices_transposed(columns[j], right + j * 16);
#pragma unroll
    for (int i = 0; i < ROWS / 16; ++i) load_matrices(rows[i], left + i * 16 * LEFT_PITCH);
#pragma unroll
    for (int i = 0; i < ROWS / 16; ++i)
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const unsigned top = columns[j / 2][j % 2 * 2], bottom = columns[j / 2][j % 2 * 2 + 1];
#if __CUDA_ARCH__ >= 800
        mma_16x8x16(sums[i][j], rows[i], top, bottom);
#else
        mma_16x8x8(sums[i][j], rows[i][0], rows[i][1], top);
        mma_16x8x8(sums[i][j], rows[i][2], rows[i][3], bottom);
#endif
      }
  }

  DEVICE void scale(const float* factors, int lane) {
#pragma unroll
    for (int i = 0; i < ROWS / 8; ++i) {
      const float factor = factors[i * 8 + lane / 4];
#pragma unroll
      for (int j = 0; j < 8; ++j) sums[i / 2][j / 2][i % 2 * 2 + j % 2] *= factor;
    }
  }

  template <int INDEX>
  DEVICE void write(Patch& patch, int lane) const {
#pragma unroll
    for (int i = 0; i < 4; ++i)
#pragma unroll
      for (int j = 0; j < 4; ++j) {
        const float* sum = sums[INDEX * 2 + i / 2][j] + i % 2 * 2;
        wide_at<Pack<float, 2>>(&patch[i * 8 + lane / 4][j * 8 + lane % 4 * 2]) = {{sum[0], sum[1]}};
      }
  }
};
