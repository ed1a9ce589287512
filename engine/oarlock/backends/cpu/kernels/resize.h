// Lets a chain of kernels resize just the part of a picture that a tile needs.
#pragma once

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {

struct Rectangle {
  int64_t y, x, height, width;
};

// Brings an area into the cache by reading a number from each of its cache lines. The rows of a tile are too short for
// the hardware's prefetcher, and processors drop prefetch instructions that come in a burst.
inline void draw_in(const Image& picture, int64_t n, Rectangle area, int64_t channels) {
  if (area.width == 0 || picture.pixel_stride > 2 * channels + 16) return;
  for (int64_t y = area.y; y < area.y + area.height; ++y) {
    const volatile float* row = pixel_at(picture, n, y, area.x);
    for (int64_t x = 0; x < (area.width - 1) * picture.pixel_stride + channels; x += 16) static_cast<void>(row[x]);
  }
}

// Computes an area of picture n of the output. `output` and `addend` start at that area's corner.
void resize_area(const ResizeArguments& resize, int64_t n, Rectangle area, const Image& output, const Image& addend);

}  // namespace oarlock::OARLOCK_ISA
