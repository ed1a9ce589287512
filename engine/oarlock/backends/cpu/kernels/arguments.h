// The CPU kernels' argument structs, under the same rules as the shared ones.
#pragma once

#include "../../arguments.h"

// Serves every convolution algorithm. Channels are counted for one group, except that `depthwise` has one group.
struct ConvArguments {
  Image input;
  Image output;
  int64_t input_channel_stride;  // 1, except for `stem`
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
  const float* gate;     // null, or [batch, channels] factors for the input
  int64_t gate_stride;
  Epilogue epilogue;
};
