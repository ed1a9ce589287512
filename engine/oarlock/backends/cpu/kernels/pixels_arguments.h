#pragma once

#include "arguments.h"

// Dense bytes, with a pixel's channels together, to dense planes of floats.
struct NormaliseArguments {
  const uint8_t* pixels;
  const int32_t* windows;  // null, or each picture's left, top, right and bottom
  float* output;
  int64_t batch;
  int64_t height;
  int64_t width;
  int64_t channels;
  int64_t reverse;
  double scale[4];
  double shift[4];
  double fill[4];
};
