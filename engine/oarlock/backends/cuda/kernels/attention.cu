// Attention that never holds more than a tile of scores.
//
// A warp takes 32 queries through the keys, 32 at a time. Both products are a WarpProduct's. Between them each lane has
// one query's scores, and keeps their greatest and their total so far. When the greatest rises, the sums shrink to suit.
#include "operands.cuh"
#include "warp_product.cuh"

constexpr int kWarps = 2, kThreads = kWarps * kWarp;
constexpr int kPad = 16 / sizeof(real);  // Keeps neighbouring rows of a tile in different banks.
constexpr int kStep = 32 / sizeof(real);  // The depth of one WarpProduct::add.

template <class T>
struct Matrix {
  T* first;
  int64_t row_stride, column_stride;

  DEVICE Matrix(const Matrices& all, const Space& space, int64_t index)
      : first(static_cast<T*>(all.batch.data)), row_stride(all.row_stride), column_stride(all.column_stride) {
    walk(space, index, [&](int axis, int64_t at) { first += at * all.batch.strides[axis]; });
  }

  DEVICE T& at(int row, int column) const { return first[row * row_stride + column * column_stride]; }
};

// FEATURES is at least the length of a key, and of a value.
template <int FEATURES>
struct Attention {
  static constexpr int kWide = FEATURES + kPad, kNarrow = kPatch + kPad, kParts = FEATURES / kPatch;
  // A row of scores is replaced, where it lies, by its weights.
  static constexpr int kWeightsPitch = sizeof(Patch) / kPatch / sizeof(real);
  typedef WarpProduct<real, kPatch> Sums;

  struct alignas(16) Shared {
    real queries[kThreads * kWide], keys[FEATURES * kNarrow], values[kPatch * kWide];
    Patch scores[kWarps];
    float factors[kThreads];
  };

  // Calls `put` for every feature of COUNT items, with zero for what does not exist. Features are usually adjacent.
  template <int COUNT, class Get, class Put>
  static DEVICE void stage(int items, int features, Get get, Put put) {
    const int feature = threadIdx.x % FEATURES;
#pragma unroll 8
    for (int item = threadIdx.x / FEATURES; item < COUNT; item += kThreads / FEATURES)
      put(item, feature, item < items && feature < features ? get(item, feature) : real());
  }

  static DEVICE void run(const Attending& a) {
    __shared__ Shared shared;
    const int lane = threadIdx.x % kWarp, warp = threadIdx.x / kWarp;
    unsigned index = blockIdx.x;
    const int first_query = peel(index, a.query_tiles) * kThreads;
    const Matrix<const real> queries(a.queries, a.space, index), keys(a.keys, a.space, index);
    const Matrix<const real> values(a.values, a.space, index);
    const Matrix<const float> biases[2] = {{a.biases[0], a.space, index}, {a.biases[1], a.space, index}};
    const int query = least<int>(first_query + threadIdx.x, a.query_count - 1);
    Patch& patch = shared.scores[warp];

    stage<kThreads>(
        int(a.query_count) - first_query, a.key_features, [&](int i, int f) { return queries.at(first_query + i, f); },
        [&](int i, int f, real x) { shared.queries[i * kWide + f] = x; });
    Sums sums[kParts];
    float top = -infinity(), total = 0.0f;
#pragma unroll 1
    for (int first_key = 0; first_key < int(a.key_count); first_key += kPatch) {
      const int key_count = int(a.key_count) - first_key;
      __syncthreads();
      stage<kPatch>(
          key_count, a.key_features, [&](int i, int f) { return keys.at(f, first_key + i); },
          [&](int i, int f, real x) { shared.keys[f * kNarrow + i] = x; });
      stage<kPatch>(
          key_count, a.value_features, [&](int i, int f) { return values.at(first_key + i, f); },
          [&](int i, int f, real x) { shared.values[i * kWide + f] = x; });
      __syncthreads();
      Sums products;
#pragma unroll 1
      for (int k = 0; k < int(a.key_features); k += kStep)
        products.template add<kWide, kNarrow>(shared.queries + warp * kPatch * kWide + k, shared.keys + k * kNarrow,
                                              lane);
      products.template write<0>(patch, lane);
      __syncthreads();

      float scores[kPatch];
      const float scale = a.scale, old_top = top;
#pragma unroll
      for (int i = 0; i < kPatch; i += 4) {
        const auto quad = wide_at<Pack<float, 4>>(&patch[lane][i]);
#pragma unroll
        for (int j = 0; j < 4; ++j) scores[i + j] = i + j < key_count ? quad.at[j] * scale : -infinity();
      }
#pragma unroll
      for (int which = 0; which < 2; ++which) {
        if (!a.biases[which].batch.data) break;
        const float* bias = &biases[which].at(query, first_key);
#pragma unroll
        for (int i = 0; i < kPatch; ++i, bias += biases[which].column_stride)
          if (i < key_count) scores[i] += *bias;
      }
#pragma unroll
      for (int i = 0; i < kPatch; ++i) top = fmaxf(top, scores[i]);
      // While a mask has hidden every key, there is nothing to subtract.
      const float base = top == -infinity() ? 0.0f : top;
      total *= shared.factors[threadIdx.x] = __expf(old_top - base);
#pragma unroll
      for (int i = 0; i < kPatch; i += kPad) {
        Pack<real, kPad> weights;
#pragma unroll
        for (int j = 0; j < kPad; ++j) total += weights.at[j] = __expf(scores[i + j] - base);
        wide_at<Pack<real, kPad>>(reinterpret_cast<real*>(patch[lane]) + i) = weights;
      }
      __syncthreads();
#pragma unroll
      for (int part = 0; part < kParts; ++part) {
        sums[part].scale(shared.factors + warp * kPatch, lane);
#pragma unroll 1
        for (int k = 0; k < kPatch; k += kStep)
          sums[part].template add<kWeightsPitch, kWide>(reinterpret_cast<real*>(patch) + k,
                                                        shared.values + k * kWide + part * kPatch, lane);
      }
    }

    // The sums pass through shared memory, so that neighbouring lanes store neighbouring features.
    const Matrix<real> output(a.output, a.space, index);
    const int own = first_query + warp * kPatch, rows = least<int>(a.query_count - own, kPatch);
    __syncthreads();
    shared.factors[threadIdx.x] = a.key_count ? 1.0f / total : 0.0f;
#pragma unroll
    for (int part = 0; part < kParts; ++part) {
      sums[part].template write<0>(patch, lane);
      __syncthreads();
      if (const int feature = part * kPatch + lane; feature < a.value_features)
#pragma unroll 4
        for (int row = 0; row < rows; ++row)
          output.at(own + row, feature) = patch[row][lane] * shared.factors[warp * kPatch + row];
      __syncthreads();
    }
  }
};

KERNEL(attention_32, Attending, 64) { Attention<32>::run(a); }
KERNEL(attention_64, Attending, 64) { Attention<64>::run(a); }
