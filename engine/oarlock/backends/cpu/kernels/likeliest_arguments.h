#pragma once

#include "arguments.h"

// `shape` leaves out the axis along which the likeliest is chosen.
struct LikeliestArguments {
  Shape shape;
  Strided input;
  Strided indices;
  Strided probabilities;
  int64_t length;
  int64_t input_step;
};
