// Top-k. An element and its index make one key, which no other in the row has, and the greatest keys win.
//
// A block streams its elements past a threshold into shared memory. When that fills up it is sorted, and the least key
// that could still win becomes the threshold. The keys arrive in any order, but the result is always the same.
#include "operands.cuh"

typedef unsigned long long Key;  // 0 is no element.
constexpr int kThreads = 512, kEach = 4;
constexpr int kMostAtOnce = kThreads * kEach, kCapacity = 2 * kMostAtOnce;

// NaN ranks above any number, and of equal elements the first ranks highest.
DEVICE Key key_of(float x, unsigned index, bool largest) {
  const unsigned bits = x == 0.0f ? 0 : __float_as_uint(x);
  const unsigned rank = x != x ? 0xfffffffe : bits >> 31 ? ~bits : bits | 0x80000000;
  return Key(largest ? rank : ~rank) << 32 | ~index;
}

// Sorts so many keys, greatest first, with a bitonic network. Those after them, up to a power of two, become 0.
DEVICE void sort(Key* keys, int count) {
  int size = 2;
  while (size < count) size *= 2;
  for (int i = count + threadIdx.x; i < size; i += kThreads) keys[i] = 0;
  __syncthreads();
  for (int run = 2; run <= size; run *= 2)
    for (int distance = run / 2; distance; distance /= 2) {
      for (int pair = threadIdx.x; pair < size / 2; pair += kThreads) {
        const int i = 2 * pair - (pair & (distance - 1));
        const Key first = keys[i], second = keys[i + distance];
        if ((first < second) == !(i & run)) keys[i] = second, keys[i + distance] = first;
      }
      __syncthreads();
    }
}

KERNEL(top_k, Ranking, 512) {
  __shared__ Key keys[kCapacity];
  __shared__ int filled;
  unsigned row = blockIdx.x;
  const int64_t begin = peel(row, a.parts) * a.part_length, end = least(begin + a.part_length, a.length);
  const real* input = static_cast<const real*>(a.input.data);
  walk(a.space, row, [&](int axis, int64_t at) { input += at * a.input.strides[axis]; });

  // More winners than half the room can hold take several rounds, each of which looks below the last.
  Key ceiling = ~Key(0);
#pragma unroll 1
  for (int64_t done = 0; done < a.count; done += kMostAtOnce) {
    const int wanted = least<int64_t>(a.count - done, kMostAtOnce);
    Key threshold = 0;
    int held = 0;
#pragma unroll 1
    for (int64_t first = begin; first < end; first += kMostAtOnce) {
      Key found[kEach] = {};
#pragma unroll
      for (int i = 0; i < kEach; ++i)
        if (const int64_t at = first + i * kThreads + threadIdx.x; at < end)
          found[i] = a.candidates ? a.candidates[row * a.length + at] : key_of(input[at * a.input_step], at, a.largest);
      __syncthreads();
      if (threadIdx.x == 0) filled = held;
      __syncthreads();
#pragma unroll
      for (int i = 0; i < kEach; ++i)
        if (found[i] > threshold && found[i] < ceiling) keys[atomicAdd(&filled, 1)] = found[i];
      __syncthreads();
      held = filled;
      if (held > kCapacity - kMostAtOnce || first + kMostAtOnce >= end) {
        sort(keys, held);
        if (held >= wanted) held = wanted, threshold = keys[wanted - 1];
      }
    }
    ceiling = threshold;
    for (int i = threadIdx.x; i < wanted; i += kThreads) {
      const int64_t to = blockIdx.x * a.count + done + i;
      if (a.winners) {
        a.winners[to] = i < held ? keys[i] : 0;
      } else {
        const unsigned index = ~unsigned(keys[i]);
        a.indices[to] = index;
        static_cast<real*>(a.values.data)[to] = input[index * a.input_step];
      }
    }
  }
}
