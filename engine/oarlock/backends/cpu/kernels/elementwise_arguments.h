#pragma once

#include "arguments.h"

// A function of the running value, or an operation on it and one of the inputs.
struct Link {
  int64_t operation;
  double alpha;
  double beta;
  int64_t operand;  // negative for a function
  int64_t swapped;
};

struct ElementwiseChainArguments {
  MapArguments map;
  int64_t input_count;
  int64_t link_count;
  Link links[12];
};
