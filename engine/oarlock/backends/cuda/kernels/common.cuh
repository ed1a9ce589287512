// What most kernels share: thread numbering, and the reading and writing of four channels at once.
#pragma once

#include "hardware.cuh"
#include "structs.h"

// How pictures and weights are stored: float or half. Each file is compiled for one of them.
typedef REAL real;

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = 0xffffffffu;

template <class T, int N>
struct alignas(sizeof(T) * N) Pack {
  T at[N];
};
typedef Pack<real, 4> Quad;

DEVICE float infinity() { return __int_as_float(0x7f800000); }

template <class T>
DEVICE T least(T a, T b) {
  return b < a ? b : a;
}

template <class T>
DEVICE T most(T a, T b) {
  return a < b ? b : a;
}

// NaN stays NaN.
template <class T>
DEVICE T clamp(T x, T low, T high) {
  return least(most(x, low), high);
}

// A NaN on either side wins, as in NumPy.
template <class T>
DEVICE T minimum(T a, T b) {
  return b < a || b != b ? b : a;
}

template <class T>
DEVICE T maximum(T a, T b) {
  return a < b || b != b ? b : a;
}

DEVICE int64_t thread_number() { return int64_t(blockIdx.x) * blockDim.x + threadIdx.x; }

// Takes the innermost coordinate off a flat index, which must be below 2^31.
DEVICE int peel(unsigned& index, const Divisor& by) {
  const unsigned long long inverse = by.inverse, wide = index;
  const unsigned outer = (wide * unsigned(inverse >> 32) + (wide * unsigned(inverse) >> 32)) >> 30;
  const int inner = index - outer * unsigned(by.size);
  index = outer;
  return inner;
}

// The same for any index. For the largest, the multiplication may give one too many.
DEVICE int64_t peel(int64_t& index, const Divisor& by) {
  const int64_t outer = __umul64hi(index << 2, by.inverse), inner = index - outer * by.size;
  index = outer - (inner < 0);
  return inner < 0 ? inner + by.size : inner;
}

DEVICE bool inside(int at, int size) { return unsigned(at) < unsigned(size); }

DEVICE bool is_aligned(const void* address, int bytes) { return (unsigned long long)address % bytes == 0; }

struct Pixel {
  int n, y, x;
};

template <class T = real>
DEVICE T* address_of(const Image& image, Pixel at) {
  T* first = reinterpret_cast<T*>(image.data);
  return first + at.n * image.batch_stride + at.y * image.row_stride + at.x * image.pixel_stride;
}

// Whether every pixel starts on a multiple of `elements`, which is a power of two.
DEVICE bool is_aligned(const Image& image, int elements) {
  const int64_t strides = image.batch_stride | image.row_stride | image.pixel_stride;
  return is_aligned(image.data, elements * sizeof(real)) && (strides & (elements - 1)) == 0;
}

// The first `count` elements, then zeros. It is one access wherever the address allows.
DEVICE Quad load_quad(const real* from, int count, int64_t step = 1) {
  if (step == 1 && count >= 4 && is_aligned(from, sizeof(Quad))) return wide_at<Quad>(from);
  Quad quad;
#pragma unroll
  for (int i = 0; i < 4; ++i) quad.at[i] = i < count ? from[i * step] : real();
  return quad;
}

DEVICE void add_quad(float (&sums)[4], const real* from, int count, float weight, int64_t step = 1) {
  const Quad quad = load_quad(from, count, step);
#pragma unroll
  for (int i = 0; i < 4; ++i) sums[i] += weight * quad.at[i];
}

template <class T>
DEVICE void store_quad(T* to, int count, const float (&values)[4], int64_t step = 1) {
  const Pack<T, 4> quad = {{values[0], values[1], values[2], values[3]}};
  if (step == 1 && count >= 4 && is_aligned(to, sizeof quad)) {
    wide_at<Pack<T, 4>>(to) = quad;
    return;
  }
#pragma unroll
  for (int i = 0; i < 4; ++i)
    if (i < count) to[i * step] = quad.at[i];
}

// The four channels of one pixel that fall to this thread, in a kernel that has a thread for each such quad.
struct Share {
  Pixel pixel;
  int channel;
  int count;  // Of channels from there on: 0 for a thread beyond the end.
};

DEVICE Share share_of(const Shares& shares) {
  int64_t index = thread_number();
  const int channel = 4 * peel(index, shares.quads), x = peel(index, shares.width), y = peel(index, shares.height);
  return {{int(index), y, x}, channel, index < shares.batch ? int(shares.channels) - channel : 0};
}
