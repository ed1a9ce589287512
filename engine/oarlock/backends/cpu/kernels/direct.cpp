// A convolution with few weights, row by row. Gathering its windows would cost a good part of multiplying them, so the
// micro-kernel reads them in place through a table of offsets. The input may have any layout.
//
// Weights: unpaired panels of depth (window row, window column, input channel). One group, and no gate.

#include "gather.h"
#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int64_t kMaxDepth = 1024;

void convolve_row(const ConvArguments& conv, const int64_t* offsets, int64_t depth, int64_t n, int64_t y,
                  float* workspace) {
  const Window& window = conv.window;
  const Panels panels = Panels::unpaired(conv.output_channels);
  const auto run = [&](int64_t x, Product product) {
    product.depth = depth;
    for (int64_t panel = 0; panel < panels.count; ++panel) {
      product.panel = conv.weights + panels.first_column(panel) * depth;
      product.columns = panels.columns_in(panel);
      multiply(product, Sink(conv.output, conv.epilogue, n, y, x, panels.first_column(panel)));
      product.upcoming[0] = product.upcoming[1] = {};
    }
  };
  const auto run_gathered = [&](int64_t begin, int64_t end) {
    for (int64_t x = begin; x < end; x += kRowMultiple) {
      const int64_t count = std::min(kRowMultiple, end - x);
      gather(conv, n, y, x, count, 0, workspace);
      run(x, {.a = workspace, .a_stride = gathered_stride(depth), .rows = count});
    }
  };

  // The windows of columns [first, last) need no padding.
  const int64_t room = conv.input_width + window.pad_left - (window.width - 1) * window.dilation_x;
  const int64_t first = std::clamp<int64_t>(divide_up(window.pad_left, window.stride_x), 0, conv.output_width);
  const int64_t last = std::clamp(divide_up(room, window.stride_x), first, conv.output_width);
  const int64_t top = y * window.stride_y - window.pad_top, bottom = top + (window.height - 1) * window.dilation_y;
  if (top < 0 || bottom >= conv.input_height || first == last) return run_gathered(0, conv.output_width);

  Product inside{.a = pixel_at(conv.input, n, top, first * window.stride_x - window.pad_left),
                 .a_stride = window.stride_x * conv.input.pixel_stride,
                 .a_offsets = offsets,
                 .rows = last - first};
  for (int64_t row = 0; row < std::min<int64_t>(window.stride_y, 2) && bottom + row + 1 < conv.input_height; ++row) {
    inside.upcoming[row] = {pixel_at(conv.input, n, bottom + row + 1, 0), conv.input_width * conv.input.pixel_stride};
  }
  run(first, inside);
  run_gathered(0, first);
  run_gathered(last, conv.output_width);
}

}  // namespace

void direct(const ConvArguments& conv, Team& team) {
  const Window& window = conv.window;
  int64_t offsets[kMaxDepth], depth = 0;
  for (int64_t ky = 0; ky < window.height; ++ky) {
    for (int64_t kx = 0; kx < window.width; ++kx) {
      for (int64_t c = 0; c < conv.input_channels; ++c) {
        offsets[depth++] = ky * window.dilation_y * conv.input.row_stride +
                           kx * window.dilation_x * conv.input.pixel_stride + c * conv.input_channel_stride;
      }
    }
  }
  team.share(conv.batch * conv.output_height, [&](Tasks& tasks) {
    for (int64_t row; tasks.next(row);) {
      convolve_row(conv, offsets, depth, row / conv.output_height, row % conv.output_height, tasks.workspace);
    }
  });
}

EXPORT_KERNEL(direct, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
