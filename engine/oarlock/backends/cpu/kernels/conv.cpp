// Any convolution, as a matrix product. A task gathers the windows of a block of pixels into the workspace, where
// they stay in cache for every panel. A pointwise convolution reads its input where it is.
//
// Weights: for each group, panels of depth (window row, window column, input channel). In BF16 the panels are
// unpaired, and each of their elements holds two neighbours along the depth.

#include "bfloat16.h"
#include "gather.h"
#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

bool is_pointwise(const ConvArguments& conv) {
  const Window& window = conv.window;
  return window.height == 1 && window.width == 1 && window.stride_y == 1 && window.stride_x == 1 &&
         window.pad_top == 0 && window.pad_left == 0 && conv.output_height <= conv.input_height &&
         conv.output_width <= conv.input_width;
}

// Whether the pixels of `width` columns follow each other evenly from one row to the next.
bool rows_are_joined(const Image& image, int64_t width) {
  return !image.data || image.row_stride == width * image.pixel_stride;
}

// A block should stay in the first-level cache if the weights are few, and must be long enough to repay fetching
// them if they are many.
int64_t rows_per_block(int64_t length, int64_t depth, int64_t columns) {
  const int64_t weights = depth * columns;
  const int64_t wanted = weights > kCachedWeights ? 80'000 / depth : std::max(6'000 / depth, 400'000 / weights);
  const int64_t rows = std::clamp(wanted / kRowMultiple, int64_t{1}, int64_t{16}) * kRowMultiple;
  return round_up(divide_up(length, divide_up(length, rows + kRowMultiple / 2)), kRowMultiple);
}

// Rounds rows of `taps` floats to BF16, and lays them out as gathered rows.
void round_rows(float* target, const float* rows, int64_t stride, int64_t count, int64_t taps) {
  const int64_t target_stride = gathered_stride(divide_up(taps, 2));
  for (int64_t row = 0; row < count; ++row) round_row(target + row * target_stride, rows + row * stride, taps);
}

// Gathers a few windows at a time where their rounded rows belong, and rounds them while they are in the nearest cache.
void gather_rounded(const ConvArguments& conv, int64_t n, int64_t y, int64_t x, int64_t count, int64_t first_channel,
                    float* rows) {
  constexpr int64_t kTogether = 4;
  const int64_t taps = conv.window.height * conv.window.width * conv.input_channels;
  for (int64_t first = 0; first < count; first += kTogether) {
    float* const target = rows + first * gathered_stride(divide_up(taps, 2));
    gather(conv, n, y, x + first, std::min(kTogether, count - first), first_channel, target);
    round_rows(target, target, gathered_stride(taps), std::min(kTogether, count - first), taps);
  }
}

// In BF16, a block's rows are rounded on their way into the workspace. That costs about as much as one column of the
// product, so pictures can stay in FP32.
void convolve(const ConvArguments& conv, bool bfloat16, Team& team) {
  if (!conv.batch || !conv.output_height || !conv.output_width || !conv.output_channels) return;
  const int64_t taps = conv.window.height * conv.window.width * conv.input_channels, width = conv.output_width;
  const int64_t depth = bfloat16 ? divide_up(taps, 2) : taps;
  const bool reads_rows = is_pointwise(conv) && conv.input_channel_stride == 1;
  const bool in_place = reads_rows && !conv.gate.data;
  // A line is a run of evenly spaced output pixels: a whole picture if the strides allow, or else one row.
  const bool joined = rows_are_joined(conv.output, width) && rows_are_joined(conv.epilogue.residual_before, width) &&
                      rows_are_joined(conv.epilogue.residual_after, width) &&
                      (!in_place || rows_are_joined(conv.input, width));
  const int64_t lines = joined ? 1 : conv.output_height, length = joined ? conv.output_height * width : width;
  const int64_t block_rows = std::min(rows_per_block(length, std::max<int64_t>(depth, 1), conv.output_channels),
                                      kWorkspaceFloats / gathered_stride(taps));
  const int64_t blocks_per_line = divide_up(length, block_rows);
  const Panels panels = bfloat16 ? Panels::unpaired(conv.output_channels) : Panels(conv.output_channels, depth);
  const bool split_weights = conv.output_channels > conv.batch * lines * length;
  const Schedule schedule(conv.groups * conv.batch * lines * blocks_per_line, panels.count, split_weights, team);

  team.share(schedule.count(), [&](Tasks& tasks) {
    int64_t gathered_block = -1;
    for (int64_t task; tasks.next(task);) {
      const auto [block, panel, next_panel] = schedule[task];
      const int64_t x = block % blocks_per_line * block_rows, line = block / blocks_per_line;
      const int64_t y = line % lines, n = line / lines % conv.batch, group = line / lines / conv.batch;
      const float* weights = conv.weights + group * panels.padded_columns() * depth;
      Product product{.a = tasks.workspace,
                      .a_stride = gathered_stride(depth),
                      .panel = weights + panels.first_column(panel) * depth,
                      .paired = panels.paired(panel),
                      .bfloat16 = bfloat16,
                      .rows = std::min(block_rows, length - x),
                      .depth = depth,
                      .columns = panels.columns_in(panel)};
      const int64_t channel = group * conv.output_channels + panels.first_column(panel);
      const Sink sink(conv.output, conv.epilogue, n, y, x, channel);
      // Each panel's task prefetches its share of what the next block will read and write.
      const int64_t next_rows = std::min(block_rows, length - x - product.rows);
      const auto share_of_next = [&](const float* block_start, int64_t stride) {
        const int64_t share = next_rows * stride / panels.count;
        return share > 0 ? Upcoming{block_start + block_rows * stride + panel * share, share} : Upcoming{};
      };
      if (x == 0 || depth * conv.output_channels > kCachedWeights) {
        product.upcoming[0] = {weights + panels.first_column(next_panel) * depth,
                               panels.padded_width(next_panel) * depth};
      } else if (sink.output_stride == conv.output_channels) {
        product.upcoming[0] = share_of_next(sink.output - channel, sink.output_stride);
      }
      const float* rows = reads_rows ? pixel_at(conv.input, n, y, x) + group * conv.input_channels : nullptr;
      if (rows) product.upcoming[1] = share_of_next(rows, conv.input.pixel_stride);
      if (in_place) {
        if (!bfloat16) {
          product.a = rows;
          product.a_stride = conv.input.pixel_stride;
        } else if (block != gathered_block) {
          round_rows(tasks.workspace, rows, conv.input.pixel_stride, product.rows, taps);
        }
      } else if (block != gathered_block) {
        (bfloat16 ? gather_rounded : gather)(conv, n, y, x, product.rows, group * conv.input_channels, tasks.workspace);
      }
      gathered_block = block;
      if (conv.upcoming.data) {
        const int64_t share = conv.upcoming.count / schedule.count();
        product.upcoming[1] = {conv.upcoming.data + task * share, share};
      }
      multiply(product, sink);
    }
  });
}

}  // namespace

void conv(const ConvArguments& conv, Team& team) { convolve(conv, false, team); }
void conv_bfloat16(const ConvArguments& conv, Team& team) { convolve(conv, true, team); }

EXPORT_KERNEL(conv, ConvArguments)
EXPORT_KERNEL(conv_bfloat16, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
