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

// A size that a kernel divides by. `inverse` is 2^62 / size + 1, which turns the division into a multiplication.
// If both are 0, every quotient is 0.
struct Divisor {
  int64_t size;
  int64_t inverse;
};

// Numbers the threads of a kernel that has one for every four channels of every pixel.
struct Shares {
  Divisor quads;
  Divisor width;
  Divisor height;
  int64_t batch;
  int64_t channels;
};

// A matrix with a row for each position of a window, times one of `matrices`. Channels are counted per group.
struct Product {
  Image input;
  Extent input_extent;
  int64_t channel_stride;
  Window window;
  // A row of the matrix holds the window's taps, each padded to whole chunks of 16 bytes.
  Divisor tap_depth;
  Divisor taps_across;
  Image gate;  // Null, or a factor for each channel of each picture.
  Divisor positions_down;
  Divisor positions_across;
  // How many consecutive positions share a matrix and a gate.
  int64_t span;
  // These three number the blocks. `row_tiles` is 0 if there is only one span.
  Divisor column_tiles;
  Divisor groups;
  Divisor row_tiles;
  // Its three strides lead from one picture's matrix to the next, one row's, and one group's.
  Image matrices;
  int64_t depth;
  int64_t depth_stride;
  int64_t column_stride;
  int64_t columns;
  // In a transposed convolution each position makes stride_y x stride_x pixels, from `phase_columns` columns each.
  // Otherwise both divisors are 0.
  Window spread;
  Divisor phase_columns;
  Divisor phases_across;
  Image output;
  int64_t converts;  // Whether the output is of the other type: floats from halves, or halves from floats.
  Extent output_extent;
  Epilogue epilogue;
};

struct Depthwise {
  Image input;
  Extent input_extent;
  Window window;
  // [row][column][channel], with the channels padded to `tap_stride`, a multiple of 4. They are FP32 at any precision:
  // they are too few to cost time, and rounding them would cause most of a mobile network's error.
  const float* weights;
  int64_t tap_stride;
  Image output;
  int64_t converts;
  Extent output_extent;
  Shares strips;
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
  Shares shares;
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
  Image addend_gate;
  Image output;
  Extent output_extent;
  Shares shares;
};

// One more ElementType.
enum HalfType { kFloat16 = 16 };

// What a kernel writes to `status`, which lies in pinned memory, on meeting a value that cannot work.
enum Status { kFine, kIndexOutOfRange, kDividedByZero, kBoxesMiscounted };

// What threads are numbered over: at least one axis, innermost first.
struct Space {
  int64_t rank;
  Divisor axes[10];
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
  Operand operands[5];  // The output, and then x, y and the condition, or a chain's inputs.
  int64_t function;  // An Activation or a Function of x, or an Operation on x and y. A condition picks x or y.
  double alpha;
  double beta;
  int64_t low;  // The levels that `quantize` rounds alpha * x to, before it multiplies them by beta.
  int64_t high;
  int64_t halves_away;
  int64_t* status;
};

// Each copy takes the blocks from the end of the one before it.
struct Copying {
  Elementwise maps[4];
  int64_t ends[4];
};

// A function of a chain's running value: of it alone, or of it and the input numbered `operand`, from 1.
struct Link {
  int64_t function;
  int64_t operand;
  int64_t swapped;
  double alpha;
  double beta;
};

struct Chaining {
  Elementwise map;
  int64_t length;
  Link links[12];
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
  // Null, or two tensors that lie as the rows' input does. That input is then first made their sum.
  const void* terms[2];
};

// `indices` lie as the rows' output does.
struct Choosing {
  Rows rows;
  int* indices;
};

// A block takes one part of a row. Keys are what the parts of a long row leave for a second launch to choose among.
struct Ranking {
  Space space;  // Numbers the rows.
  Operand input;
  int64_t input_step;
  int64_t length;
  Divisor parts;
  int64_t part_length;
  const int64_t* candidates;  // Null, or `length` keys for each row, to be read in place of the input.
  int64_t count;
  int64_t largest;
  int64_t* winners;  // Null, or room for each part's keys, to be written in place of the two outputs.
  Operand values;
  int64_t* indices;
};

// A batch of matrices. The operand's strides lead from one to the next.
struct Matrices {
  Operand batch;
  int64_t row_stride;
  int64_t column_stride;
};

struct Attending {
  Space space;  // Numbers the matrices.
  Divisor query_tiles;
  Matrices queries;
  Matrices keys;
  Matrices values;
  Matrices biases[2];
  Matrices output;
  int64_t query_count;
  int64_t key_count;
  int64_t key_features;
  int64_t value_features;
  double scale;
};

// A block sums up to 128 channels over one part of a picture. `sums` is [picture][part][channel].
struct Summing {
  Image input;
  int64_t channels;
  int64_t pixels;
  Divisor width;
  int64_t part_length;
  int64_t quads_across;  // How many threads, a power of two, share a pixel.
  Divisor channel_tiles;
  Divisor parts;
  float* sums;
};

struct GateStage {
  const float* weights;  // [input][output]
  int64_t outputs;
  Epilogue epilogue;
};

// Each block of a picture computes all but the last stage, and a tile of the last one's outputs.
struct Gating {
  const float* sums;
  int64_t parts;
  int64_t channels;
  int64_t pixels;
  int64_t stage_count;
  GateStage stages[3];
  Divisor tiles;
  Image output;
};

// A batch of pictures of up to four colours, as bytes or floats. The strides follow NCHW.
struct Colours {
  Operand pixels;
  Extent extent;
  const float* terms;  // Four scales, four shifts, and the four colours of what lies outside a picture's window.
  Operand windows;  // Null, or each picture's left, top, right and bottom.
};

struct Normalising {
  Colours input;
  Shares shares;
  Operand output;
};

struct Stem {
  Colours input;
  Window window;
  Divisor patch_width;  // Of the input under one block's tile.
  int64_t patch_height;
  Divisor tiles_across;
  Divisor tiles_down;
  const float* weights;  // [row][column][colour][channel], with the channels padded to `tap_stride`.
  int64_t tap_stride;
  Image output;
  Extent output_extent;
  Epilogue epilogue;
};

// What the kernels that read a feature map between its pixels have in common.
struct Sampling {
  Image maps;
  Extent maps_extent;
  int64_t maps_channel_stride;
  Image output;
  Extent output_extent;
  int64_t output_channel_stride;
  Shares shares;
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
