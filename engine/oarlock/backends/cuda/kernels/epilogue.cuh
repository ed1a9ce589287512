// Finishes sums and stores them: bias, residuals, activation and affine, each as the arguments say.
#pragma once

#include "common.cuh"

DEVICE float sigmoid(float x) { return __fdividef(1.0f, 1.0f + __expf(-x)); }

// tanh(log(1 + e)) is n / (n + 2), where n = e * (e + 2).
DEVICE float mish(float x) {
  const float e = __expf(least(x, 20.0f)), n = e * (e + 2.0f);
  return x * __fdividef(n, n + 2.0f);
}

template <int ROWS, class Function>
DEVICE void map(float (&values)[ROWS][4], Function function) {
#pragma unroll
  for (int i = 0; i < ROWS * 4; ++i) values[i / 4][i % 4] = function(values[i / 4][i % 4]);
}

template <int ROWS>
DEVICE void activate(float (&values)[ROWS][4], int activation, float alpha, float beta) {
  switch (activation) {
    case kRelu: return map(values, [](float x) { return most(x, 0.0f); });
    case kClip: return map(values, [=](float x) { return clamp(x, alpha, beta); });
    case kLeakyRelu: return map(values, [=](float x) { return x < 0.0f ? alpha * x : x; });
    case kHardSigmoid: return map(values, [=](float x) { return clamp(alpha * x + beta, 0.0f, 1.0f); });
    case kHardSwish: return map(values, [=](float x) { return x * clamp(alpha * x + beta, 0.0f, 1.0f); });
    case kSigmoid: return map(values, [](float x) { return sigmoid(x); });
    case kSwish: return map(values, [](float x) { return x * sigmoid(x); });
    case kGelu: return map(values, [](float x) { return 0.5f * x * (1.0f + erff(x * 0.70710678f)); });
    case kGeluTanh: return map(values, [](float x) { return x * sigmoid(1.59576912f * (x + 0.044715f * x * x * x)); });
    case kTanh: return map(values, [](float x) { return tanhf(x); });
    case kMish: return map(values, [](float x) { return mish(x); });
  }
}

// Where each of a thread's rows of four sums belongs. A row whose count of channels is 0 is dropped.
template <int ROWS>
struct Destination {
  Pixel pixels[ROWS];
  int counts[ROWS];
  int channel;
};

template <int ROWS>
DEVICE void add_residual(float (&values)[ROWS][4], const Image& residual, const Destination<ROWS>& to) {
  if (!residual.data) return;
  Quad quads[ROWS];
#pragma unroll
  for (int row = 0; row < ROWS; ++row)
    quads[row] = load_quad(address_of(residual, to.pixels[row]) + to.channel, to.counts[row]);
#pragma unroll
  for (int i = 0; i < ROWS * 4; ++i) values[i / 4][i % 4] += quads[i / 4].at[i % 4];
}

// The per-channel parts of an epilogue. A kernel reads them early, so that the wait overlaps its other work.
struct ChannelTerms {
  float bias[4], scale[4], shift[4];

  DEVICE ChannelTerms(const Epilogue& epilogue, int channel, int count) {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      bias[i] = epilogue.bias && i < count ? epilogue.bias[channel + i] : 0.0f;
      scale[i] = epilogue.scale && i < count ? epilogue.scale[channel + i] : 1.0f;
      shift[i] = epilogue.shift && i < count ? epilogue.shift[channel + i] : 0.0f;
    }
  }
};

template <class T, int ROWS>
DEVICE void store_rows(const float (&values)[ROWS][4], const Image& output, const Destination<ROWS>& to) {
#pragma unroll
  for (int row = 0; row < ROWS; ++row)
    store_quad(address_of<T>(output, to.pixels[row]) + to.channel, to.counts[row], values[row]);
}

// If it `converts`, the output is floats in a kernel for halves, or the reverse.
template <int ROWS>
DEVICE void finish(float (&values)[ROWS][4], const Epilogue& epilogue, const ChannelTerms& terms, const Image& output,
                   const Destination<ROWS>& to, bool converts = false) {
#pragma unroll
  for (int i = 0; i < ROWS * 4; ++i) values[i / 4][i % 4] += terms.bias[i % 4];
  add_residual(values, epilogue.residual_before, to);
  activate(values, epilogue.activation, epilogue.alpha, epilogue.beta);
#pragma unroll
  for (int i = 0; i < ROWS * 4; ++i)
    values[i / 4][i % 4] = values[i / 4][i % 4] * terms.scale[i % 4] + terms.shift[i % 4];
  add_residual(values, epilogue.residual_after, to);
  if (!converts) store_rows<real>(values, output, to);
  else if constexpr (sizeof(real) == sizeof(half)) store_rows<float>(values, output, to);
  else store_rows<half>(values, output, to);
}
