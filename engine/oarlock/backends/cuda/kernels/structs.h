// The argument structs that only the CUDA kernels take. The rules of arguments.h hold here too.
//
// An Image's elements are floats or halves, as the kernel was compiled.
#pragma once

#include "arguments.h"

struct Extent {
  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t channels;
};

// A matrix with a row for each position of a window, times one of `matrices`. Channels are counted per group.
struct Product {
  Image input;
  Extent input_extent;
  int64_t channel_stride;
  Window window;
  int64_t positions_down;
  int64_t positions_across;
  // How many positions in a row share a matrix: all of them, except in a batched matrix product.
  int64_t span;
  int64_t groups;
  // Its three strides lead from one picture's matrix to the next, one row's, and one group's.
  Image matrices;
  int64_t depth_stride;
  int64_t column_stride;
  int64_t columns;
  // In a transposed convolution each position makes stride_y x stride_x pixels, from `phase_columns` columns each.
  Window spread;
  int64_t phase_columns;
  Image output;
  Extent output_extent;
  Epilogue epilogue;
};

struct Depthwise {
  Image input;
  Extent input_extent;
  Window window;
  // [row][column][channel], with the channels padded to `tap_stride`, a multiple of 4.
  const void* weights;
  int64_t tap_stride;
  Image output;
  Extent output_extent;
  Epilogue epilogue;
};
