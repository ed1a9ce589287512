// Nearest and bilinear interpolation, which may add another picture to the result as a feature pyramid does.

#include "resize.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// Where an output pixel lies along one axis of the input: between `low` and `high`, `share` of the way.
struct Place {
  int64_t low, high;
  float share;
};

// Paddle works positions out in single precision, and which pixel is the nearest depends on that.
class Ruler {
 public:
  Ruler(const ResizeArguments& resize, int64_t input_size, int64_t output_size, double given_ratio)
      : last_(input_size - 1),
        ratio_(output_size == 1       ? 0.f
               : resize.align_corners ? float(input_size - 1) / float(output_size - 1)
               : given_ratio          ? float(given_ratio)
                                      : float(input_size) / float(output_size)),
        half_(resize.half_pixel ? 0.5f : 0.f),
        rounding_(resize.align_corners && !resize.linear ? 0.5f : 0.f) {
    if (resize.input_height == resize.output_height && resize.input_width == resize.output_width) ratio_ = 1.f;
  }

  Place operator[](int64_t index) const {
    const float position = ratio_ * (float(index) + half_) - half_ + rounding_;
    const float inside = position > 0.f ? std::min(position, float(last_)) : 0.f;
    const int64_t low = std::min(int64_t(inside), last_);
    return {low, std::min(low + 1, last_), inside - float(low)};
  }

 private:
  int64_t last_;
  float ratio_, half_, rounding_;
};

template <bool Linear, bool Adds>
void resize_rows(const ResizeArguments& resize, int64_t n, Rectangle area, Image output, Image addend) {
  const Ruler rows(resize, resize.input_height, resize.output_height, resize.ratio_y);
  const Ruler columns(resize, resize.input_width, resize.output_width, resize.ratio_x);
  const float *input_gate = factors_of(resize.input_gate, n), *addend_gate = factors_of(resize.addend_gate, n);
  const Image input = resize.input;
  const int64_t channels = resize.channels;
  if (area.width < resize.output_width && area.width > 0 && area.height > 0) {
    const int64_t top = rows[area.y].low, left = columns[area.x].low;
    const int64_t bottom = rows[area.y + area.height - 1].high, right = columns[area.x + area.width - 1].high;
    draw_in(input, n, {top, left, bottom - top + 1, right - left + 1}, channels);
  }
  // Every row has the same places, so a stretch of them is worked out once.
  constexpr int64_t kStretch = 40;
  for (int64_t start = 0; start < area.width; start += kStretch) {
    const int64_t count = std::min(kStretch, area.width - start);
    Place places[kStretch];
    for (int64_t x = 0; x < count; ++x) {
      const auto [low, high, share] = columns[area.x + start + x];
      places[x] = {low * input.pixel_stride, high * input.pixel_stride, share};
    }
    for (int64_t y = 0; y < area.height; ++y) {
      const Place row = rows[area.y + y];
      const float *upper = pixel_at(input, n, row.low, 0), *lower = pixel_at(input, n, row.high, 0);
      for_vectors(channels, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
        const auto factor = [&](const float* gate) INLINE_LAMBDA { return gate ? load(gate + c, lanes) : splat(1.f); };
        const auto mix = [](Vec a, Vec b, float share) INLINE_LAMBDA { return fma(a, splat(1.f - share), b * share); };
        const Vec input_factor = factor(input_gate), addend_factor = factor(addend_gate);
        float* target = pixel_at(output, 0, y, start) + c;
        const float* added = Adds ? pixel_at(addend, 0, y, start) + c : nullptr;
        for (int64_t x = 0; x < count; ++x, target += output.pixel_stride) {
          const auto [left, right, share] = places[x];
          Vec value = load(upper + c + left, lanes);
          if constexpr (Linear) {
            value = mix(mix(value, load(upper + c + right, lanes), share),
                        mix(load(lower + c + left, lanes), load(lower + c + right, lanes), share), row.share);
          }
          value *= input_factor;
          if constexpr (Adds) value = fma(load(added + x * addend.pixel_stride, lanes), addend_factor, value);
          store(target, value, lanes);
        }
      });
    }
  }
}

}  // namespace

void resize_area(const ResizeArguments& resize, int64_t n, Rectangle area, const Image& output, const Image& addend) {
  const auto kernel = addend.data ? (resize.linear ? resize_rows<true, true> : resize_rows<false, true>)
                                  : (resize.linear ? resize_rows<true, false> : resize_rows<false, false>);
  kernel(resize, n, area, output, addend);
}

void resize(const ResizeArguments& resize, Team& team) {
  const int64_t row_size = resize.output_width * std::max<int64_t>(resize.channels, kLanes);
  const int64_t band_rows = divide_up(2 * kTaskElements, std::max<int64_t>(row_size, 1));
  const int64_t bands = divide_up(resize.output_height, band_rows);
  team.for_ranges(resize.batch * bands, 1, [&](int64_t band, int64_t) {
    const int64_t n = band / bands, y = band % bands * band_rows;
    const Rectangle area{y, 0, std::min(band_rows, resize.output_height - y), resize.output_width};
    resize_area(resize, n, area, starting_at(resize.output, n, y, 0), starting_at(resize.addend, n, y, 0));
  });
}

EXPORT_KERNEL(resize, ResizeArguments)

}  // namespace oarlock::OARLOCK_ISA
