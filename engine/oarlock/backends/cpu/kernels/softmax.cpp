#include <cmath>

#include "functions.h"
#include "lines.h"

namespace oarlock::OARLOCK_ISA {

void softmax(const LinesArguments& lines, Team& team) {
  for_lines(lines, team, [](const auto line) {
    const auto element = [&](int64_t step) INLINE_LAMBDA { return line.read(step); };
    const Vec greatest = accumulate(line, -INFINITY, element, [](Vec a, Vec b) { return max(a, b); });
    const auto power = [&](int64_t step) INLINE_LAMBDA { return exp(line.read(step) - greatest); };
    // A short line is quicker to compute twice than to read back through a masked store.
    const bool stores = line.steps() > 2;
    const auto kept_power = [&](int64_t step) INLINE_LAMBDA {
      const Vec value = power(step);
      if (stores) line.write(step, value);
      return value;
    };
    const Vec factor = 1.f / accumulate(line, 0.f, kept_power, kSum);
    for (int64_t step = 0; step < line.steps(); ++step)
      line.write(step, (stores ? line.reread(step) : power(step)) * factor);
  });
}

EXPORT_KERNEL(softmax, LinesArguments)

}  // namespace oarlock::OARLOCK_ISA
