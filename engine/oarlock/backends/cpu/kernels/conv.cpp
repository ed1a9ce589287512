// Any convolution, as a matrix product. A task gathers the windows of a block of pixels into the workspace, where
// they stay in cache for every panel. A pointwise convolution reads its input where it is.
//
// Weights: for each group, panels of depth (window row, window column, input channel).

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
  const int64_t even = round_up(divide_up(length, divide_up(length, rows + kRowMultiple / 2)), kRowMultiple);
  return std::min(even, kWorkspaceFloats / 2 / (depth + 2 * kLanes));
}

}  // namespace

void conv(const ConvArguments& conv, Team& team) {
  if (!conv.batch || !conv.output_height || !conv.output_width || !conv.output_channels) return;
  const int64_t depth = conv.window.height * conv.window.width * conv.input_channels, width = conv.output_width;
  const bool in_place = is_pointwise(conv) && !conv.gate.data && conv.input_channel_stride == 1;
  // A line is a run of evenly spaced output pixels: a whole picture if the strides allow, or else one row.
  const bool joined = rows_are_joined(conv.output, width) && rows_are_joined(conv.epilogue.residual_before, width) &&
                      rows_are_joined(conv.epilogue.residual_after, width) &&
                      (!in_place || rows_are_joined(conv.input, width));
  const int64_t lines = joined ? 1 : conv.output_height, length = joined ? conv.output_height * width : width;
  const int64_t block_rows = rows_per_block(length, std::max<int64_t>(depth, 1), conv.output_channels);
  const int64_t blocks_per_line = divide_up(length, block_rows);
  const Panels panels(conv.output_channels, depth);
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
                      .rows = std::min(block_rows, length - x),
                      .depth = depth,
                      .columns = panels.columns_in(panel)};
      const int64_t channel = group * conv.output_channels + panels.first_column(panel);
      const Sink sink(conv.output, conv.epilogue, n, y, x, channel);
      // Each panel fetches its share of what the next block will read and write.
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
      if (in_place) {
        product.a = pixel_at(conv.input, n, y, x) + group * conv.input_channels;
        product.a_stride = conv.input.pixel_stride;
        product.upcoming[1] = share_of_next(product.a, product.a_stride);
      } else if (block != gathered_block) {
        gather(conv, n, y, x, product.rows, group * conv.input_channels, tasks.workspace);
        gathered_block = block;
      }
      if (conv.upcoming.data) {
        const int64_t share = conv.upcoming.count / schedule.count();
        product.upcoming[1] = {conv.upcoming.data + task * share, share};
      }
      multiply(product, sink);
    }
  });
}

EXPORT_KERNEL(conv, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
