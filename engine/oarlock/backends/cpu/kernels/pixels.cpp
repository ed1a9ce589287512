// From a picture's bytes to normalised floats.

#include "pixels_arguments.h"
#include "simd.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// With a constant number of channels, the compiler takes the pixels apart in vectors.
template <int Channels>
void normalise_row(const uint8_t* __restrict pixels, float* __restrict output, int64_t count, float scale,
                   float shift) {
  for (int64_t x = 0; x < count; ++x) output[x] = int32_t(pixels[x * Channels]) * scale + shift;
}

}  // namespace

void normalise(const NormaliseArguments& a, Team& team) {
  const auto convert = a.channels == 1   ? normalise_row<1>
                       : a.channels == 2 ? normalise_row<2>
                       : a.channels == 3 ? normalise_row<3>
                                         : normalise_row<4>;
  team.for_ranges(a.batch * a.height, kTaskElements / (a.width + 1), [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const int64_t picture = row / a.height, y = row % a.height;
      int64_t left = 0, right = a.width;
      if (a.windows) {
        const int32_t* const window = a.windows + 4 * picture;
        left = std::clamp<int64_t>(window[0], 0, a.width);
        right = y >= window[1] && y < window[3] ? std::clamp<int64_t>(window[2], left, a.width) : left;
      }
      for (int64_t c = 0; c < a.channels; ++c) {
        const uint8_t* const pixels = a.pixels + row * a.width * a.channels + (a.reverse ? a.channels - 1 - c : c);
        float* const output = a.output + ((picture * a.channels + c) * a.height + y) * a.width;
        fill_floats(output, a.fill[c], left);
        convert(pixels + left * a.channels, output + left, right - left, a.scale[c], a.shift[c]);
        fill_floats(output + right, a.fill[c], a.width - right);
      }
    }
  });
}

EXPORT_KERNEL(normalise, NormaliseArguments)

}  // namespace oarlock::OARLOCK_ISA
