#include <cmath>

#include "functions.h"
#include "lines.h"

namespace oarlock::OARLOCK_ISA {

void softmax(const LinesArguments& lines, Team& team) {
  for_lines(lines, team, [](const auto line) {
    const auto element = [&](int64_t step) INLINE_LAMBDA { return line.read(step); };
    const Vec greatest = accumulate(line, -INFINITY, element, [](Vec a, Vec b) { return max(a, b); });
    const auto stored_power = [&](int64_t step) INLINE_LAMBDA {
      const Vec power = exp(line.read(step) - greatest);
      line.write(step, power);
      return power;
    };
    const Vec factor = 1.f / accumulate(line, 0.f, stored_power, kSum);
    for (int64_t step = 0; step < line.steps(); ++step) line.write(step, line.reread(step) * factor);
  });
}

EXPORT_KERNEL(softmax, LinesArguments)

}  // namespace oarlock::OARLOCK_ISA
