// Rounds a tensor with any strides to the levels of a quantised model, as floats or as bytes.

#include "rounding.h"
#include "strided.h"

namespace oarlock::OARLOCK_ISA {

void quantize(const QuantizeArguments& arguments, Team& team) {
  const bool to_bytes = arguments.map.output.type == kUint8;
  for_planes<2>(arguments.map, team, [&](const Plane* planes, int64_t rows, int64_t columns, float* workspace) {
    const Rounder rounder(arguments.rounding);
    const float step = arguments.step;
    Plane input = planes[1], output = planes[0];
    // Short or strided rows pass through the workspace, where they make one long row.
    const bool buffered = columns < kLanes || input.column_stride != 1 || output.column_stride != 1;
    if (buffered) {
      input = {workspace, columns, 1}, output = {workspace + kPlaneElements, columns, 1};
      copy_plane(input, planes[1], rows, columns, sizeof(float));
    }
    const int64_t length = buffered ? rows * columns : columns;
    for (int64_t row = 0; row < (buffered ? 1 : rows); ++row) {
      const float* const source = static_cast<const float*>(input.data) + row * input.row_stride;
      const int64_t start = row * output.row_stride;
      for_vectors(length, [&](int64_t i, Lanes lanes) INLINE_LAMBDA {
        const Vec x = load(source + i, lanes);
        if (to_bytes) return rounder.store_bytes(static_cast<uint8_t*>(output.data) + start + i, x, length - i);
        store(static_cast<float*>(output.data) + start + i, rounder.levels(x) * step, lanes);
      });
    }
    if (buffered) copy_plane(planes[0], output, rows, columns, to_bytes ? 1 : sizeof(float));
  });
}

EXPORT_KERNEL(quantize, QuantizeArguments)

}  // namespace oarlock::OARLOCK_ISA
