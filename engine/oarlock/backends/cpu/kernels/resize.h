// Lets a chain of kernels resize just the part of a picture that a tile needs.
#pragma once

#include "epilogue.h"

namespace oarlock::OARLOCK_ISA {

struct Rectangle {
  int64_t y, x, height, width;
};

// Computes an area of picture n of the output. `output` and `addend` start at that area's corner.
void resize_area(const ResizeArguments& resize, int64_t n, Rectangle area, const Image& output, const Image& addend);

}  // namespace oarlock::OARLOCK_ISA
