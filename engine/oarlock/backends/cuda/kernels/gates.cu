// The gate of a squeeze-and-excite block: each channel's mean, and then up to three small dense layers.
#include "epilogue.cuh"

constexpr int kThreads = 256;
constexpr int kMostChannels = 2048;
constexpr int kTile = 64;  // Outputs of a stage that a block computes at once.

KERNEL(channel_sums, Summing, 256) {
  __shared__ Pack<float, 4> parts[kThreads];
  unsigned picture = blockIdx.x;
  const int tile = peel(picture, a.channel_tiles), part = peel(picture, a.parts);
  const int across = a.quads_across, down = kThreads / across;
  const int channel = 4 * (tile * across + (threadIdx.x & (across - 1))), count = int(a.channels) - channel;
  const int64_t end = least((part + 1) * a.part_length, a.pixels);

  Pack<float, 4> sums = {};
#pragma unroll 4
  for (int64_t pixel = part * a.part_length + threadIdx.x / across; pixel < end; pixel += down) {
    int64_t y = pixel;
    const int x = peel(y, a.width);
    add_quad(sums.at, address_of(a.input, {int(picture), int(y), x}) + channel, count, 1.0f);
  }
  parts[threadIdx.x] = sums;
  __syncthreads();
  if (threadIdx.x >= across) return;
  for (int other = 1; other < down; ++other)
#pragma unroll
    for (int i = 0; i < 4; ++i) sums.at[i] += parts[threadIdx.x + other * across].at[i];
  store_quad(a.sums + (picture * a.parts.size + part) * a.channels + channel, count, sums.at);
}

// Sums the rows of a matrix, each times `weight(row)`, in the tile of columns from `first`. Hands each sum to `use`.
template <class Weight, class Use>
DEVICE void sum_rows(const float* matrix, int rows, int columns, int first, Weight weight, Use use) {
  __shared__ float parts[kThreads];
  const int column = first + threadIdx.x % kTile;
  float sum = 0.0f;
#pragma unroll 8
  for (int row = threadIdx.x / kTile; row < (column < columns ? rows : 0); row += kThreads / kTile)
    sum = fmaf(weight(row), matrix[row * columns + column], sum);
  parts[threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.x < kTile && column < columns) {
#pragma unroll
    for (int other = kTile; other < kThreads; other += kTile) sum += parts[threadIdx.x + other];
    use(column, sum);
  }
  __syncthreads();
}

KERNEL(channel_gate, Gating, 256) {
  __shared__ float vectors[2][kMostChannels];
  unsigned picture = blockIdx.x;
  const int tile = peel(picture, a.tiles);
  int inputs = a.channels;
  for (int first = 0; first < inputs; first += kTile)
    sum_rows(a.sums + picture * a.parts * inputs, a.parts, inputs, first, [](int) { return 1.0f; },
             [&](int channel, float sum) { vectors[0][channel] = sum / float(a.pixels); });

#pragma unroll 1
  for (int index = 0; index < int(a.stage_count); ++index) {
    const GateStage& stage = a.stages[index];
    const bool is_last = index + 1 == a.stage_count;
    const auto store = [&](int channel, float sum) {
      const ChannelTerms terms(stage.epilogue, channel, 1);
      float values[1][4] = {{sum + terms.bias[0]}};
      activate(values, stage.epilogue.activation, stage.epilogue.alpha, stage.epilogue.beta);
      const float result = values[0][0] * terms.scale[0] + terms.shift[0];
      if (is_last) address_of(a.output, {int(picture)})[channel] = result;
      else vectors[1 - index % 2][channel] = result;
    };
    const int begin = is_last ? tile * kTile : 0, end = is_last ? begin + 1 : stage.outputs;
    for (int first = begin; first < end; first += kTile)
      sum_rows(stage.weights, inputs, stage.outputs, first, [&](int row) { return vectors[index % 2][row]; }, store);
    inputs = stage.outputs;
  }
}
