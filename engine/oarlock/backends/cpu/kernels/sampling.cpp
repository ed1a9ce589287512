// The ops that read a feature map at places which the network has computed.

#include "sampling.h"

#include <cmath>

#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// From -1 and 1 at the map's edges to pixels.
Neighbours locate(const GridSampleArguments& grid, float point, int64_t extent) {
  const float margin = grid.align_corners ? 0.f : 0.5f, span = float(extent - 1) + 2 * margin;
  float place = (point + 1) * (span / 2);
  if (grid.reflects && span > 0) {
    place = std::fmod(std::fabs(place), 2 * span);
    place = std::min(place, 2 * span - place);
  }
  place -= margin;
  if (grid.clamps) place = std::clamp(place, 0.f, float(extent - 1));
  return neighbours(grid.nearest ? std::nearbyint(place) : place, extent);
}

// The samples of one bin along one axis. However large the bin is, only those in [first, last) may be on the map.
struct BinSamples {
  BinSamples(const RoiAlignArguments& align, float near, float far, int64_t bin, int64_t bins, int64_t extent)
      : extent(extent) {
    const auto on_map = [&](float edge) {
      return (edge == edge ? std::clamp(edge, -kFar, kFar) : 0.f) * float(align.scale) - (align.aligned ? 0.5f : 0.f);
    };
    const float start = on_map(near), length = on_map(far) - start;
    size = (align.aligned ? length : std::max(length, 1.f)) / float(bins);
    edge = start + size * float(bin);
    count = align.samples > 0 ? float(align.samples) : size > 0 ? std::ceil(std::min(size, kFar * kFar)) : 0.f;
    if (align.samples <= 0 && count > 1 && edge < -2) first = int64_t(std::min(count, (-2 - edge) * count / size));
    last = align.samples > 0 ? align.samples : std::min(int64_t(count), first + 2 * extent + 8);
  }

  // Within a pixel of the map, the edge's value holds.
  Neighbours operator[](int64_t sample) const {
    const float place = edge + size * (float(sample) + 0.5f) / count;
    if (!(place >= -1.f && place <= float(extent))) return {0, 0, 0.f, 0.f};
    return neighbours(std::clamp(place, 0.f, float(extent - 1)), extent);
  }

  static constexpr float kFar = 1 << 24;
  float edge, size, count;
  int64_t extent, first = 0, last;
};

void align_bin(const RoiAlignArguments& align, int64_t index, int64_t y, int64_t x) {
  constexpr int64_t kBlock = 512;
  const Sampling& s = align.sampling;
  const float* box = align.boxes + index * 4;
  const int64_t picture = std::upper_bound(align.ends, align.ends + align.pictures, index) - align.ends;
  const BinSamples rows(align, box[1], box[3], y, s.output_height, s.input_height);
  const BinSamples columns(align, box[0], box[2], x, s.output_width, s.input_width);
  for (int64_t first = 0; first < s.channels; first += kBlock) {
    const int64_t channels = std::min(kBlock, s.channels - first);
    alignas(64) float sums[kBlock];
    fill_floats(sums, 0.f, round_up(channels, kLanes));
    for (int64_t row = rows.first; row < rows.last; ++row) {
      const Neighbours down = rows[row];
      for (int64_t column = columns.first; column < columns.last; ++column) {
        const Blend blend(s.input, picture, down, columns[column], 1 / (rows.count * columns.count));
        for_vectors(channels, [&](int64_t c, Lanes lanes)
                                  INLINE_LAMBDA { store(sums + c, blend.read(first + c, lanes, load(sums + c))); });
      }
    }
    store_channels(pixel_at(s.output, index, y, x) + first * s.output_channel_stride, s.output_channel_stride, channels,
                   [&](int64_t c, Lanes) INLINE_LAMBDA { return load(sums + c); });
  }
}

}  // namespace

void grid_sample(const GridSampleArguments& grid, Team& team) {
  const Sampling& s = grid.sampling;
  for_output_pixels(s, 4 * s.channels, team, [&](int64_t n, int64_t y, int64_t x) {
    const float* point = grid.points + ((n * s.output_height + y) * s.output_width + x) * 2;
    const Blend blend(s.input, n, locate(grid, point[1], s.input_height), locate(grid, point[0], s.input_width), 1.f);
    store_channels(pixel_at(s.output, n, y, x), s.output_channel_stride, s.channels,
                   [&](int64_t c, Lanes lanes) INLINE_LAMBDA { return blend.read(c, lanes); });
  });
}

void deformable_columns(const DeformableArguments& deformable, Team& team) {
  const Sampling& s = deformable.sampling;
  const Window& window = deformable.window;
  const int64_t taps = window.height * window.width, channels = s.channels / deformable.groups;
  for_output_pixels(s, 4 * s.channels * taps, team, [&](int64_t n, int64_t y, int64_t x) {
    const float* offset = pixel_at(deformable.offsets, n, y, x);
    const float* mask = deformable.mask.data ? pixel_at(deformable.mask, n, y, x) : nullptr;
    for (int64_t first = 0; first < s.channels; first += channels) {
      for (int64_t tap = 0; tap < taps; ++tap, offset += 2) {
        const int64_t row = y * window.stride_y + tap / window.width * window.dilation_y - window.pad_top;
        const int64_t column = x * window.stride_x + tap % window.width * window.dilation_x - window.pad_left;
        const Blend blend(s.input, n, neighbours(float(row) + offset[0], s.input_height),
                          neighbours(float(column) + offset[1], s.input_width), mask ? *mask++ : 1.f);
        store_channels(pixel_at(s.output, n, y, x) + first * taps + tap, taps, channels,
                       [&](int64_t c, Lanes lanes) INLINE_LAMBDA { return blend.read(first + c, lanes); });
      }
    }
  });
}

void roi_align(const RoiAlignArguments& align, Team& team) {
  int64_t total = 0;
  for (int64_t picture = 0; picture < align.pictures; ++picture) {
    const int64_t count = integer_at(align.counts, align.count_type, picture);
    if (count < 0 || count > align.sampling.batch - total) return team.refuse(kBadLength);
    align.ends[picture] = total += count;
  }
  if (total != align.sampling.batch) return team.refuse(kBadLength);
  // Whole boxes, so that two threads do not write to one line of the cache.
  team.for_ranges(total, 1, [&](int64_t box, int64_t) {
    for (int64_t y = 0; y < align.sampling.output_height; ++y) {
      for (int64_t x = 0; x < align.sampling.output_width; ++x) align_bin(align, box, y, x);
    }
  });
}

EXPORT_KERNEL(grid_sample, GridSampleArguments)
EXPORT_KERNEL(deformable_columns, DeformableArguments)
EXPORT_KERNEL(roi_align, RoiAlignArguments)

}  // namespace oarlock::OARLOCK_ISA
