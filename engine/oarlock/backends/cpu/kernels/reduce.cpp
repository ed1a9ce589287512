// Sum, mean, product, least or greatest along one axis. The output's step is 0.

#include <cmath>

#include "lines.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// Sum, least or greatest. Integer tensors are mostly small, so this has no vectors.
template <class T>
void reduce_integers(const LinesArguments& lines, Team& team, T least, T greatest) {
  const Walk<2> walk(lines.shape, {&lines.output, &lines.input});
  team.for_ranges(walk.count(), kTaskElements / (lines.length + 8), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const auto offsets = walk.offsets(index);
      const T* line = static_cast<const T*>(lines.input.data) + offsets[1];
      uint64_t sum = 0;
      T low = greatest, high = least;
      for (int64_t step = 0; step < lines.length; ++step) {
        const T value = line[step * lines.input_step];
        sum += value;
        low = std::min(low, value);
        high = std::max(high, value);
      }
      static_cast<T*>(lines.output.data)[offsets[0]] = lines.operation == kAdd   ? T(sum)
                                                       : lines.operation == kMin ? low
                                                                                 : high;
    }
  });
}

}  // namespace

void reduce(const LinesArguments& lines, Team& team) {
  if (lines.input.type == kBool) return reduce_integers<uint8_t>(lines, team, 0, 1);
  if (lines.input.type == kInt32) return reduce_integers<int32_t>(lines, team, INT32_MIN, INT32_MAX);
  if (lines.input.type == kInt64) return reduce_integers<int64_t>(lines, team, INT64_MIN, INT64_MAX);
  const float divisor = lines.averages ? lines.length : 1;
  const auto run = [&](float neutral, auto combine) {
    for_lines(lines, team, [&](const auto line) {
      const auto element = [&](int64_t step) INLINE_LAMBDA { return line.read(step); };
      line.write_total(accumulate(line, neutral, element, combine) / divisor);
    });
  };
  switch (lines.operation) {
    case kAdd:
      return run(0.f, kSum);
    case kMul:
      return run(1.f, [](Vec a, Vec b) { return a * b; });
    case kMin:
      return run(INFINITY, [](Vec a, Vec b) { return a != a ? a : min(a, b); });
    case kMax:
      return run(-INFINITY, [](Vec a, Vec b) { return a != a ? a : max(a, b); });
  }
}

EXPORT_KERNEL(reduce, LinesArguments)

}  // namespace oarlock::OARLOCK_ISA
