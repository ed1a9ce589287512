// Runs several convolutions tile by tile, so that the pictures between them never leave the core's own cache.
//
// A task takes a tile of the last output, works out backwards which pixels of each earlier picture it needs, and hands
// those rectangles to the ordinary kernels. Where windows overlap, neighbouring tiles compute the same border twice.

#include "resize.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr int kMaxStages = sizeof(ChainArguments::kernels) / sizeof(void*);

// How large a picture between two stages should be, and how large it can be.
constexpr int64_t kWantedFloats = 56'000;
constexpr int64_t kBufferFloats = kChainFloats / 2;

// The input pixels under some output pixels, padding included.
Rectangle under(const Window& window, Rectangle output) {
  return {output.y * window.stride_y - window.pad_top, output.x * window.stride_x - window.pad_left,
          (output.height - 1) * window.stride_y + (window.height - 1) * window.dilation_y + 1,
          (output.width - 1) * window.stride_x + (window.width - 1) * window.dilation_x + 1};
}

Rectangle cropped(Rectangle area, int64_t height, int64_t width) {
  const int64_t y = std::clamp<int64_t>(area.y, 0, height), x = std::clamp<int64_t>(area.x, 0, width);
  return {y, x, std::clamp(area.y + area.height, y, height) - y, std::clamp(area.x + area.width, x, width) - x};
}

// The floats in the largest picture between two stages, for a tile of this size.
int64_t largest_buffer(const ChainArguments& chain, int64_t height, int64_t width) {
  Rectangle area{0, 0, height, width};
  int64_t largest = 0;
  for (int64_t index = chain.count - 1; index > 0 || (index == 0 && chain.count == 1); --index) {
    const ConvArguments& stage = chain.stages[index];
    area = under(stage.window, area);
    largest = std::max(largest, area.height * area.width * stage.input_channels * stage.groups);
  }
  return largest;
}

// Tiles are wide, since kernels are quickest along rows, but high enough that their shared borders cost little.
Rectangle choose_tile(const ChainArguments& chain, const Team& team) {
  const ConvArguments& last = chain.stages[chain.count - 1];
  const auto is_tall = [](const ConvArguments& stage) { return stage.window.height > 1; };
  const bool overlaps = is_tall(last) || std::any_of(chain.stages + 1, &last + 1, is_tall);
  // Winograd's rounding depends on where its 4x4 tiles start, so those of a tall last stage must not move.
  const int64_t step = overlaps ? 4 : 2;
  int64_t height = std::min<int64_t>(overlaps ? 12 : 2, last.output_height), width = last.output_width;
  for (int64_t strips = 2; width > 8 && largest_buffer(chain, height, width) > kWantedFloats; ++strips) {
    width = round_up(divide_up(last.output_width, strips), 8);
  }
  while (largest_buffer(chain, height, width) > kBufferFloats) height > 1 ? height /= 2 : width /= 2;
  // Higher tiles repay their set-up and the fetching of weights better, but leave fewer tasks to share.
  const int64_t pixels = overlaps ? 384 : 160;
  const int64_t others = last.batch * divide_up(last.output_width, width);
  while (height * width < pixels && largest_buffer(chain, height + step, width) <= kWantedFloats &&
         others * divide_up(last.output_height, height + step) >= 4 * team.size()) {
    height += step;
  }
  return {0, 0, height, width};
}

void draw_in_input(const ConvArguments& stage, int64_t n, Rectangle area) {
  if (stage.input_channel_stride == 1) return draw_in(stage.input, n, area, stage.input_channels * stage.groups);
  Image plane = stage.input;
  for (int64_t c = 0; c < stage.input_channels; ++c, plane.data += stage.input_channel_stride)
    draw_in(plane, n, area, 1);
}

// The rows of the input that the tile below will be the first to read, if they make one stretch of memory.
Upcoming rows_below(const ChainArguments& chain, const Image& picture, Rectangle area, Rectangle tile) {
  const ConvArguments& first = chain.stages[0];
  if (area.width < first.input_width || first.input_channel_stride != 1) return {};
  int64_t rows = tile.height;
  for (int64_t index = 0; index < chain.count; ++index) rows *= chain.stages[index].window.stride_y;
  rows = std::min(rows, first.input_height - area.y - area.height);
  return rows > 0 ? Upcoming{pixel_at(picture, 0, area.height, 0), rows * picture.row_stride} : Upcoming{};
}

void run_tile(const ChainArguments& chain, int64_t n, Rectangle tile, float* workspace) {
  Rectangle areas[kMaxStages + 1];  // the input of each stage, and then the tile
  areas[chain.count] = tile;
  for (int64_t index = chain.count - 1; index >= 0; --index) {
    const ConvArguments& stage = chain.stages[index];
    areas[index] = cropped(under(stage.window, areas[index + 1]), stage.input_height, stage.input_width);
  }

  Team alone(1, workspace);
  const auto buffer = [&](int64_t index) {
    const int64_t channels = chain.stages[index].input_channels * chain.stages[index].groups;
    return Image{workspace + kWorkspaceFloats + index % 2 * kBufferFloats, 0, areas[index].width * channels, channels};
  };
  Image picture = chain.count > 1 ? starting_at(chain.stages[0].input, n, areas[0].y, areas[0].x) : buffer(0);
  const Upcoming upcoming = chain.resize_count ? Upcoming{} : rows_below(chain, picture, areas[0], tile);
  if (chain.count > 1 && !upcoming.data) draw_in_input(chain.stages[0], n, areas[0]);

  for (int64_t index = 0; index < chain.count; ++index) {
    ConvArguments stage = chain.stages[index];
    const Rectangle input = areas[index], output = areas[index + 1], padded = under(stage.window, output);
    stage.batch = 1;
    stage.input = picture;
    stage.input_height = input.height;
    stage.input_width = input.width;
    stage.output_height = output.height;
    stage.output_width = output.width;
    stage.window.pad_top = input.y - padded.y;
    stage.window.pad_left = input.x - padded.x;
    stage.gate.data = factors_of(stage.gate, n);
    if (index + 1 < chain.count) {
      stage.output = picture = buffer(index + 1);
    } else {
      for (int64_t part = 0; part < chain.resize_count; picture.data += chain.resizes[part++].channels) {
        resize_area(chain.resizes[part], n, input, picture, chain.count > 1 ? picture : Image{});
      }
      stage.upcoming = upcoming;
      for (Image* image : {&stage.output, &stage.epilogue.residual_before, &stage.epilogue.residual_after}) {
        *image = starting_at(*image, n, output.y, output.x);
      }
    }
    reinterpret_cast<void (*)(const ConvArguments&, Team&)>(chain.kernels[index])(stage, alone);
  }
}

}  // namespace

void chain(const ChainArguments& chain, Team& team) {
  const ConvArguments& last = chain.stages[chain.count - 1];
  if (!last.batch || !last.output_height || !last.output_width) return;
  const Rectangle size = choose_tile(chain, team);
  const int64_t down = divide_up(last.output_height, size.height), across = divide_up(last.output_width, size.width);
  team.share(last.batch * down * across, [&](Tasks& tasks) {
    for (int64_t task; tasks.next(task);) {
      const Rectangle tile{task / across % down * size.height, task % across * size.width, size.height, size.width};
      run_tile(chain, task / across / down, cropped(tile, last.output_height, last.output_width), tasks.workspace);
    }
  });
}

EXPORT_KERNEL(chain, ChainArguments)

}  // namespace oarlock::OARLOCK_ISA
