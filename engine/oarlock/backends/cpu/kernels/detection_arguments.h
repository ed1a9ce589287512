// The arguments of the kernels that choose the best of many. All tensors are dense.
#pragma once

#include "arguments.h"

struct TopKArguments {
  const void* input;  // [rows, length]
  void* values;       // [rows, count]
  int64_t* indices;   // [rows, count]
  void* scratch;      // [rows, room], of 16 bytes each
  int64_t type;
  int64_t rows;
  int64_t length;
  int64_t count;
  int64_t room;  // more than `count`
  int64_t largest;
};

// Each class has its own boxes: they are [count, classes, 4], and the scores [count, classes]. The pictures share
// those `count` rows, and classes * count words of the scratch.
struct SuppressByClassArguments {
  SuppressArguments nms;
  const void* counts;  // of each picture's rows
  int64_t counts_type;
};

// `nms.threshold` is the least score after decay. A picture takes 4 * (count + per_picture + 1) words of scratch.
struct MatrixNmsArguments {
  SuppressArguments nms;
  int64_t gaussian;
  double sigma;
};

struct ProposalsArguments {
  const float* scores;     // [pictures, count]
  const float* deltas;     // [pictures, count, 4]
  const float* sizes;      // [pictures, sizes_stride]: height, width and perhaps scale
  const float* anchors;    // [count, 4]
  const float* variances;  // [count, 4]
  float* boxes;            // [pictures, room, 4]
  float* kept_scores;      // [pictures, room]
  int32_t* found;          // [pictures]
  int64_t* scratch;        // [pictures, 5 * candidates + 1]
  int64_t sizes_stride;
  int64_t pictures;
  int64_t count;
  int64_t candidates;
  int64_t room;
  double threshold;
  double eta;
  double min_size;
  int64_t pixels;
  int64_t scaled;
};
