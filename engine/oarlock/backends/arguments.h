// The argument structs that the CPU and CUDA kernels share.
//
// Python parses this file and fills the fields by name, so every field takes 8 bytes and is declared on its own.
// Strides count elements, not bytes. Any size may be 0.
#pragma once

#ifdef __CUDACC_RTC__
typedef long long int64_t;
#else
#include <stdint.h>
#endif

// A function of one float. `alpha` and `beta` are its parameters.
enum Activation {
  kIdentity,
  kRelu,
  kClip,         // to [alpha, beta]
  kLeakyRelu,    // alpha is the slope below zero
  kHardSigmoid,  // clip(alpha * x + beta, 0, 1)
  kHardSwish,    // x * clip(alpha * x + beta, 0, 1)
  kSigmoid,
  kSwish,
  kGelu,
  kGeluTanh,
  kTanh,
  kMish,
};

// The functions of one float that are not activations.
enum Function { kAffine = 32, kErf, kExp, kLog, kSqrt, kAbs, kFloor, kCeil, kSin, kCos };

// The functions of two numbers.
enum Operation {
  kAdd,
  kSub,
  kMul,
  kDiv,
  kFloordiv,
  kMod,
  kPow,
  kMin,
  kMax,
  kEqual,
  kNotEqual,
  kLess,
  kLessEqual,
  kGreater,
  kGreaterEqual,
  kAnd,
  kOr,
  kXor,
};

enum ElementType { kBool, kInt8, kUint8, kInt16, kInt32, kInt64, kFloat32, kFloat64 };

// A batch of pictures whose channels are adjacent in memory. A matrix is a picture of one row, with a pixel for each
// of its rows.
struct Image {
  float* data;
  int64_t batch_stride;
  int64_t row_stride;
  int64_t pixel_stride;
};

// y = activation(x + bias + residual_before) * scale + shift + residual_after
// `bias`, `scale` and `shift` hold a value for each channel. A null pointer leaves its part out.
struct Epilogue {
  const float* bias;
  Image residual_before;
  int64_t activation;
  double alpha;
  double beta;
  const float* scale;
  const float* shift;
  Image residual_after;
};

// A window that slides over a picture. What it covers beyond the bottom and right edges is padding too.
struct Window {
  int64_t height;
  int64_t width;
  int64_t stride_y;
  int64_t stride_x;
  int64_t dilation_y;
  int64_t dilation_x;
  int64_t pad_top;
  int64_t pad_left;
};
