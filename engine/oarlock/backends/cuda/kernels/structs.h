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
  // [row][column][channel], with the channels padded to `tap_stride`, a multiple of 4. They are FP32 at any precision:
  // so few cost nothing, and rounding them would be most of a mobile network's error.
  const float* weights;
  int64_t tap_stride;
  Image output;
  Extent output_extent;
  Epilogue epilogue;
};

struct Pooling {
  Image input;
  Extent input_extent;
  Window window;
  int64_t adaptive;
  int64_t average;
  int64_t exclusive;
  Image output;
  Extent output_extent;
};

struct Resizing {
  Image input;
  Extent input_extent;
  int64_t taps;  // Along each axis: 1 for nearest, 2 for linear, 4 for cubic.
  double ratio_y;  // 0 unless scales were given.
  double ratio_x;
  int64_t align_corners;
  int64_t half_pixel;
  Image addend;
  Image output;
  Extent output_extent;
};

// One more ElementType.
enum HalfType { kFloat16 = 16 };

// What a kernel writes to `status`, which lies in pinned memory, on meeting a value that cannot work.
enum Status { kFine, kIndexOutOfRange, kDividedByZero, kBoxesMiscounted };

// What threads are numbered over: at least one axis, innermost first.
struct Space {
  int64_t rank;
  int64_t sizes[10];
};

struct Operand {
  void* data;
  int64_t type;
  int64_t strides[10];
};

// A thread takes four elements along `quad_axis`, whose size in `space` is a quarter of `quad_length`.
struct Elementwise {
  Space space;
  int64_t quad_axis;
  int64_t quad_length;
  Operand operands[4];  // The output, x, y and the condition.
  int64_t function;  // An Activation or a Function of x, or an Operation on x and y. A condition picks x or y.
  double alpha;
  double beta;
  int64_t* status;
};

struct Gathering {
  Space space;
  Operand output;
  Operand source;
  Operand indices;
  int64_t choices;
  int64_t choice_stride;
  int64_t* status;
};

struct Counting {
  int64_t count;
  Operand output;
};

struct Listing {
  int64_t count;
  int64_t numbers[16];
  Operand output;
};

// `space` numbers the rows. `team` threads, a power of two, share each.
struct Rows {
  Space space;
  Operand input;
  Operand output;
  int64_t length;
  int64_t input_step;
  int64_t output_step;
  int64_t team;
  int64_t side_by_side;
};

struct Reduction {
  Rows rows;
  int64_t function;
  int64_t part_length;
  int64_t part_step;  // 0 if rows are not cut.
  int64_t divisor;
};

struct Normalization {
  Rows rows;
  Operand scale;
  Operand bias;
  double epsilon;
};

// What the kernels that read a feature map between its pixels have in common.
struct Sampling {
  Image maps;
  Extent maps_extent;
  int64_t maps_channel_stride;
  Image output;
  Extent output_extent;
  int64_t output_channel_stride;
};

struct RoiAligning {
  Sampling sampling;
  Operand boxes;
  Operand counts;
  double scale;
  int64_t samples;
  int64_t aligned;
  int64_t* status;
};

enum Padding { kZeros, kBorder, kReflection };

struct GridSampling {
  Sampling sampling;
  Operand grid;
  int64_t nearest;
  int64_t padding;
  int64_t align_corners;
};

struct Deforming {
  Sampling sampling;
  Operand offsets;
  Operand mask;
  Window window;
  int64_t groups;
};
