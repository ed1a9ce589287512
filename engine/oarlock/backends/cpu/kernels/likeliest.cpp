// The greatest element of each line and its softmax, without storing the softmax of the others.

#include <cmath>

#include "functions.h"
#include "likeliest_arguments.h"
#include "lines.h"

namespace oarlock::OARLOCK_ISA {
namespace {

struct Choice {
  IntVec index;
  Vec probability;
};

// A lane's elements are numbered `start`, `start + advance` and so on. It gives the first that is the greatest of the
// line, or the line's last index if none is, or 0 if it meets a NaN.
template <class Line>
INLINE Choice choose(const Line& line, IntVec start, int32_t advance) {
  const auto element = [&](int64_t step) INLINE_LAMBDA { return line.read(step); };
  const Vec greatest = accumulate(line, -INFINITY, element, [](Vec a, Vec b) { return max(a, b); });
  IntVec first = IntVec{} + int32_t(line.length - 1);
  const auto power = [&](int64_t step) INLINE_LAMBDA {
    const Vec x = line.read(step);
    const IntVec index = start + int32_t(step) * advance;
    first = (x == greatest) & (index < first) ? index : first;
    first = x != x ? IntVec{} : first;
    return exp(x - greatest);
  };
  const Vec probability = 1.f / accumulate(line, 0.f, power, kSum);
  return {first, probability};
}

}  // namespace

void likeliest(const LikeliestArguments& lines, Team& team) {
  Walk<3> walk(lines.shape, {&lines.input, &lines.indices, &lines.probabilities});
  const auto inner = walk.take_adjacent(0);
  const bool along = lines.input_step == 1 && lines.length > kShortLine;
  const int64_t together = along ? 1 : kLanes, per_row = divide_up(inner.size, together);
  team.for_ranges(walk.count() * per_row, kTaskElements / (together * lines.length), [&](int64_t begin, int64_t end) {
    for (int64_t task = begin; task < end; ++task) {
      const int64_t x = task % per_row * together, count = std::min(together, inner.size - x);
      const auto offsets = walk.offsets(task / per_row);
      const float* const input = static_cast<const float*>(lines.input.data) + offsets[0] + x * inner.strides[0];
      Choice choice;
      if (along) {
        choice = choose(AlongLine{input, nullptr, lines.length}, lane_numbers(), kLanes);
        for (int lane = 1; lane < kLanes; ++lane) choice.index[0] = std::min(+choice.index[0], +choice.index[lane]);
      } else if (lines.length <= kShortLine && inner.strides[0] != 1) {
        alignas(Vec) float turned[kShortLine * kLanes];
        if (count < kLanes) fill_floats(turned, 0.f, lines.length * kLanes);
        copy_plane({turned, kLanes, 1}, {const_cast<float*>(input), lines.input_step, inner.strides[0]}, lines.length,
                   count, sizeof(float));
        choice = choose(AcrossLines{turned, nullptr, lines.length, kLanes, kLanes, 0, 1, 0}, IntVec{}, 1);
      } else {
        choice = choose(AcrossLines{input, nullptr, lines.length, count, lines.input_step, 0, inner.strides[0], 0},
                        IntVec{}, 1);
      }
      for (int lane = 0; lane < count; ++lane) {
        static_cast<int32_t*>(lines.indices.data)[offsets[1] + (x + lane) * inner.strides[1]] = choice.index[lane];
        static_cast<float*>(lines.probabilities.data)[offsets[2] + (x + lane) * inner.strides[2]] =
            choice.probability[lane];
      }
    }
  });
}

EXPORT_KERNEL(likeliest, LikeliestArguments)

}  // namespace oarlock::OARLOCK_ISA
