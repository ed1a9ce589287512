// The CPU kernels' argument structs, under the same rules as the shared ones. Every kernel includes this file, so the
// struct of a new kernel goes in a header of its own, named *_arguments.h.
#pragma once

#include "../../arguments.h"

// Why a launch list stopped.
enum Status { kDone, kIndexOutOfRange, kDivisionByZero, kBadLength, kBadOffsets, kTooManyScores, kOutOfMemory };

// Null, or a factor for each channel of each picture.
struct Gate {
  const float* data;
  int64_t batch_stride;
};

// Floats to prefetch, because the next task will read or write them.
struct Upcoming {
  const float* data;
  int64_t count;
};

// Serves every convolution algorithm. Channels are counted for one group, except that `depthwise` has one group.
struct ConvArguments {
  Image input;
  Image output;
  int64_t input_channel_stride;  // 1, except for `stem`, `direct` and `conv` without a gate
  int64_t batch;
  int64_t groups;
  int64_t input_height;
  int64_t input_width;
  int64_t input_channels;
  int64_t output_height;
  int64_t output_width;
  int64_t output_channels;
  Window window;
  const float* weights;  // packed as the algorithm wants them
  Gate gate;
  Epilogue epilogue;
  Upcoming upcoming;  // set by a chain: `conv` prefetches this instead of its own next rows
};

struct PoolArguments {
  Image input;
  Image output;
  int64_t batch;
  int64_t channels;
  int64_t input_height;
  int64_t input_width;
  int64_t output_height;
  int64_t output_width;
  Window window;  // an adaptive pool's has no height
  int64_t averages;
  int64_t counts_padding;
};

struct ResizeArguments {
  Image input;
  Image output;
  Image addend;  // may be null
  Gate input_gate;
  Gate addend_gate;
  int64_t batch;
  int64_t channels;
  int64_t input_height;
  int64_t input_width;
  int64_t output_height;
  int64_t output_width;
  double ratio_y;  // input pixels for each output pixel, or 0 to take it from the sizes
  double ratio_x;
  int64_t linear;
  int64_t align_corners;
  int64_t half_pixel;
};

// Convolutions that run tile by tile, each on the output of the one before. Only the first's input and the last's
// output are given. No stage has a gate but the first, or a residual but the last.
//
// Resized pictures may be put side by side to make the last stage's input, or one may be added to it.
struct ChainArguments {
  int64_t count;
  const void* kernels[6];
  ConvArguments stages[6];
  int64_t resize_count;
  ResizeArguments resizes[4];
};

// Axes run from the outermost in the output's memory to the innermost.
struct Shape {
  int64_t rank;
  int64_t sizes[9];
};

struct Strided {
  void* data;
  int64_t type;
  int64_t strides[9];
};

// For the kernels that work element by element. A broadcast axis has a stride of 0.
struct MapArguments {
  Shape shape;
  Strided output;
  Strided inputs[3];
  int64_t operation;  // an Activation, a Function or an Operation, as the kernel has it
  double alpha;
  double beta;
};

// For the kernels that work along one axis, which `shape` leaves out.
struct LinesArguments {
  Shape shape;
  Strided output;
  Strided input;
  int64_t length;
  int64_t output_step;
  int64_t input_step;
  int64_t operation;
  int64_t averages;
  const float* scale;
  const float* bias;
  double epsilon;
};

// The product of two matrices that are both computed at run time. `shape` has the batch axes.
struct MatMulArguments {
  Shape shape;
  Strided output;
  Strided a;
  Strided b;
  Strided residual;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t output_stride;
  int64_t a_stride;
  int64_t b_row_stride;
  int64_t b_column_stride;
  float* packed;      // room for each b, its columns rounded up to whole vectors
  Epilogue epilogue;  // `residual` moves its residuals along the batch
};

// Dense tensors: input [outer, size, bytes], indices [count], output [outer, count, bytes].
struct GatherArguments {
  const char* input;
  const void* indices;
  char* output;
  int64_t index_type;
  int64_t outer;
  int64_t size;
  int64_t count;
  int64_t bytes;
};

struct RangeArguments {
  void* output;
  int64_t type;
  int64_t count;
};

struct ListArguments {
  RangeArguments numbers;
  int64_t values[64];
};

// Greedy suppression within each class. Dense tensors, but for the scores.
struct SuppressArguments {
  const float* boxes;   // [pictures, count, 4]
  const float* scores;  // [pictures, classes, count]
  int64_t picture_stride;
  int64_t class_stride;
  int64_t box_stride;
  float* rows;       // [pictures, per_picture, 6]
  int32_t* places;   // [pictures, per_picture]
  int32_t* found;    // [pictures]
  int64_t* scratch;  // [pictures, classes * (count + 3) + 2 * per_picture]
  int64_t pictures;
  int64_t classes;
  int64_t count;
  int64_t per_class;
  int64_t per_picture;
  int64_t background;
  int64_t pixels;
  double score_threshold;
  double threshold;
  double eta;
};

enum Cell { kSimpleRnn, kLstm, kGru, kEarlyResetGru };

// One direction of a recurrent layer. Dense tensors.
struct RecurrenceArguments {
  const float* gates;  // [rows, gates * width]
  const void* lengths;
  int64_t length_type;
  const float* weights;  // packed; an EarlyResetGru's first two gates, and then its third
  const float* vectors;
  const float* initial[2];
  float* history[2];
  float* final[2];
  int64_t* starts;  // scratch, [count + 1]
  int64_t cell;
  int64_t ragged;  // sequences lie end to end, instead of step by step
  int64_t rows;
  int64_t count;
  int64_t width;
  int64_t reverse;
  int64_t activation;
  int64_t gate_activation;
  int64_t candidate_activation;
  int64_t cell_activation;
  int64_t update_keeps;
};

struct LengthsArguments {
  const void* offsets;  // [count + 1]
  int64_t type;
  int64_t* lengths;
  int64_t count;
  int64_t rows;
};

// Dense tensors.
struct ViterbiArguments {
  const float* emissions;  // [rows, tags]
  const void* lengths;
  int64_t length_type;
  const float* transitions;  // [from, to]
  const float* first;
  const float* last;
  int64_t* path;
  float* scores;
  float* reached;   // scratch, [rows, tags]
  int64_t* starts;  // scratch, [count + 1]
  int64_t rows;
  int64_t tags;
  int64_t count;
};

// A loop that only does arithmetic, to measure this machine's peak.
struct PeakArguments {
  int64_t tasks;
  int64_t* flops;  // how many it did
};

// A feature map that is read between its pixels. `channels` are the input's, and `batch` is the output's.
struct Sampling {
  Image input;
  Image output;
  int64_t output_channel_stride;
  int64_t batch;
  int64_t channels;
  int64_t input_height;
  int64_t input_width;
  int64_t output_height;
  int64_t output_width;
};

struct GridSampleArguments {
  Sampling sampling;
  const float* points;  // [batch, output_height, output_width, 2]
  int64_t nearest;
  int64_t align_corners;
  int64_t reflects;
  int64_t clamps;
};

// The output's channels are adjacent.
struct DeformableArguments {
  Sampling sampling;
  Image offsets;
  Image mask;  // optional
  Window window;
  int64_t groups;
};

struct RoiAlignArguments {
  Sampling sampling;
  const float* boxes;  // [batch, 4]
  const void* counts;
  int64_t count_type;
  int64_t* ends;  // scratch, [pictures]
  int64_t pictures;
  double scale;
  int64_t samples;
  int64_t aligned;
};
