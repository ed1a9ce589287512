// The arguments of the kernels for quantised models. A level from -128 to 127 is stored as the byte level + 128.
#pragma once

#include "arguments.h"

// x becomes the level nearest to x * factor, from `low` to `high`.
struct Rounding {
  double factor;
  int64_t low;
  int64_t high;
  int64_t halves_away;  // or else they go to the even level
};

// The output takes either bytes, or floats that are the level times `step`.
struct QuantizeArguments {
  MapArguments map;
  Rounding rounding;
  double step;
};

// The pixels of all pictures follow each other evenly: in the input, in both outputs and in the residual.
struct IntegerConvArguments {
  const uint8_t* input;
  int64_t input_stride;
  Image output;     // may be null
  uint8_t* levels;  // the output again, after `rounding`; may be null
  int64_t levels_stride;
  Rounding rounding;
  int64_t batch;
  int64_t input_height;
  int64_t input_width;
  int64_t input_channels;
  int64_t output_height;
  int64_t output_width;
  int64_t output_channels;
  Window window;
  void* padded;  // room for the input with its padding and one more vector, or null if it can be read where it is
  int64_t padded_height;
  int64_t padded_width;
  const int32_t* weights;
  const int32_t* corrections;  // what each channel's sum starts from, to undo the bytes' offset; in whole vectors
  const float* steps;          // what one unit of each channel's sum is worth; in whole vectors
  Epilogue epilogue;
};
