#pragma once

#include "arguments.h"

// sum = input + addend, and output = the layer norm of that. `shape` leaves out the lines, whose elements are adjacent.
struct AddLayerNormArguments {
  Shape shape;
  Strided output;
  Strided sum;
  Strided input;
  Strided addend;
  int64_t length;
  const float* scale;
  const float* bias;
  double epsilon;
};
