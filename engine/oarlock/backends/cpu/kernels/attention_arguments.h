#pragma once

#include "arguments.h"

// A batch of matrices. A broadcast axis has a stride of 0.
struct Matrices {
  Strided batch;
  int64_t row_stride;
  int64_t column_stride;
};

// output = softmax(scale * queries @ keys + biases) @ values. `shape` has the batch axes.
struct AttentionArguments {
  Shape shape;
  Matrices output;     // [rows, width], with adjacent columns
  Matrices queries;    // [rows, depth], with adjacent columns
  Matrices keys;       // [depth, length]
  Matrices values;     // [length, width]
  Matrices biases[2];  // [rows, length], with a column stride of 0 or 1
  int64_t bias_count;
  int64_t rows;
  int64_t depth;
  int64_t length;
  int64_t width;
  double scale;
};
