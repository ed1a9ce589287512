// Nearest and bilinear interpolation, which may add another picture to the result as a feature pyramid does.

#include "epilogue.h"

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
void resize_row(const ResizeArguments resize, int64_t n, int64_t y) {
  const Place row = Ruler(resize, resize.input_height, resize.output_height, resize.ratio_y)[y];
  const Ruler columns(resize, resize.input_width, resize.output_width, resize.ratio_x);
  const float *upper = pixel_at(resize.input, n, row.low, 0), *lower = pixel_at(resize.input, n, row.high, 0);
  const float* gate = resize.gate ? resize.gate + n * resize.gate_stride : nullptr;
  for (int64_t x = 0; x < resize.output_width; ++x) {
    const Place column = columns[x];
    const int64_t left = column.low * resize.input.pixel_stride, right = column.high * resize.input.pixel_stride;
    float* output = pixel_at(resize.output, n, y, x);
    const float* addend = Adds ? pixel_at(resize.addend, n, y, x) : nullptr;
    for_vectors(resize.channels, [&](int64_t c, Lanes lanes) INLINE_LAMBDA {
      const auto mix = [](Vec a, Vec b, float share) INLINE_LAMBDA { return fma(a, splat(1.f - share), b * share); };
      Vec value = load(upper + left + c, lanes);
      if constexpr (Linear) {
        value = mix(mix(value, load(upper + right + c, lanes), column.share),
                    mix(load(lower + left + c, lanes), load(lower + right + c, lanes), column.share), row.share);
      }
      if constexpr (Adds) value = fma(load(addend + c, lanes), gate ? load(gate + c, lanes) : splat(1.f), value);
      store(output + c, value, lanes);
    });
  }
}

}  // namespace

void resize(const ResizeArguments& resize, Team& team) {
  const auto row_kernel = resize.addend.data ? (resize.linear ? resize_row<true, true> : resize_row<false, true>)
                                             : (resize.linear ? resize_row<true, false> : resize_row<false, false>);
  const int64_t row_size = std::max<int64_t>(resize.output_width * std::max<int64_t>(resize.channels, kLanes), 1);
  team.for_ranges(resize.batch * resize.output_height, kTaskElements / row_size, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row)
      row_kernel(resize, row / resize.output_height, row % resize.output_height);
  });
}

EXPORT_KERNEL(resize, ResizeArguments)

}  // namespace oarlock::OARLOCK_ISA
