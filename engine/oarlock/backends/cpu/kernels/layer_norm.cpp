#include "lines.h"

namespace oarlock::OARLOCK_ISA {

void layer_norm(const LinesArguments& lines, Team& team) {
  const float length = lines.length, epsilon = lines.epsilon;
  for_lines(lines, team, [&](const auto line) {
    const Vec mean = accumulate(line, 0.f, [&](int64_t step) INLINE_LAMBDA { return line.read(step); }, kSum) / length;
    const auto square = [&](int64_t step) INLINE_LAMBDA { return (line.read(step) - mean) * (line.read(step) - mean); };
    const Vec factor = 1.f / sqrt(accumulate(line, 0.f, square, kSum) / length + epsilon);
    for (int64_t step = 0; step < line.steps(); ++step) {
      line.write(step,
                 fma((line.read(step) - mean) * factor, line.read(lines.scale, step), line.read(lines.bias, step)));
    }
  });
}

EXPORT_KERNEL(layer_norm, LinesArguments)

}  // namespace oarlock::OARLOCK_ISA
