// A convolution of a few input channels in any layout, such as a network's first. Gathering such windows would cost
// as much as multiplying them, so the micro-kernel reads them in place through a table of offsets.
//
// Weights: unpaired panels of depth (window row, window column, input channel). One group.

#include "gemm.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int64_t kMaxDepth = 256;
constexpr int64_t kBorderPixels = 64;  // gathered at a time

// Copies the windows of pixels that reach into the padding.
void gather(const ConvArguments& conv, int64_t n, int64_t y, int64_t x, int64_t count, float* target) {
  const Window& window = conv.window;
  for (const int64_t end = x + count; x < end; ++x) {
    for (int64_t ky = 0; ky < window.height; ++ky) {
      for (int64_t kx = 0; kx < window.width; ++kx) {
        const int64_t iy = y * window.stride_y - window.pad_top + ky * window.dilation_y;
        const int64_t ix = x * window.stride_x - window.pad_left + kx * window.dilation_x;
        const bool inside = iy >= 0 && iy < conv.input_height && ix >= 0 && ix < conv.input_width;
        for (int64_t c = 0; c < conv.input_channels; ++c) {
          *target++ = inside ? pixel_at(conv.input, n, iy, ix)[c * conv.input_channel_stride] : 0.f;
        }
      }
    }
  }
}

}  // namespace

void stem(const ConvArguments& conv, Team& team) {
  const Window& window = conv.window;
  const int64_t width = conv.output_width;
  int64_t offsets[kMaxDepth], depth = 0;
  for (int64_t ky = 0; ky < window.height; ++ky) {
    for (int64_t kx = 0; kx < window.width; ++kx) {
      for (int64_t c = 0; c < conv.input_channels; ++c) {
        offsets[depth++] = ky * window.dilation_y * conv.input.row_stride +
                           kx * window.dilation_x * conv.input.pixel_stride + c * conv.input_channel_stride;
      }
    }
  }
  const Panels panels(conv.output_channels, /*an odd depth, which is never paired:*/ 1);
  // The windows of columns [first, last) lie inside the picture's width.
  const int64_t room = conv.input_width + window.pad_left - (window.width - 1) * window.dilation_x;
  const int64_t first = std::clamp<int64_t>(divide_up(window.pad_left, window.stride_x), 0, width);
  const int64_t last = std::clamp(divide_up(room, window.stride_x), first, width);

  team.share(conv.batch * conv.output_height, [&](Tasks& tasks) {
    for (int64_t task; tasks.next(task);) {
      const int64_t n = task / conv.output_height, y = task % conv.output_height;
      const auto run = [&](int64_t x, int64_t count, const float* a, int64_t a_stride, const int64_t* a_offsets) {
        for (int64_t panel = 0; panel < panels.count; ++panel) {
          const int64_t column = panels.first_column(panel);
          multiply({a, a_stride, conv.weights + column * depth, panels.padded_width(panel), count, depth,
                    panels.columns_in(panel), nullptr, a_offsets},
                   Sink(conv.output, conv.epilogue, n, y, x, column));
        }
      };
      const auto run_border = [&](int64_t begin, int64_t end) {
        for (int64_t x = begin; x < end; x += kBorderPixels) {
          const int64_t count = std::min(kBorderPixels, end - x);
          gather(conv, n, y, x, count, tasks.workspace);
          run(x, count, tasks.workspace, depth, nullptr);
        }
      };
      const int64_t top = y * window.stride_y - window.pad_top;
      if (top < 0 || top + (window.height - 1) * window.dilation_y >= conv.input_height || first == last) {
        run_border(0, width);
        continue;
      }
      run_border(0, first);
      run(first, last - first, pixel_at(conv.input, n, top, first * window.stride_x - window.pad_left),
          window.stride_x * conv.input.pixel_stride, offsets);
      run_border(last, width);
    }
  });
}

EXPORT_KERNEL(stem, ConvArguments)

}  // namespace oarlock::OARLOCK_ISA
