// Layer norm, alone or with the residual sum before it.

#include "layer_norm_arguments.h"
#include "lines.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// `total` is the sum of the line.
template <class Line>
INLINE void normalize(const Line& line, Vec total, const float* scale, const float* bias, float epsilon) {
  const float length = line.length;
  const Vec mean = total / length;
  const auto square = [&](int64_t step) INLINE_LAMBDA { return (line.read(step) - mean) * (line.read(step) - mean); };
  const Vec factor = 1.f / sqrt(accumulate(line, 0.f, square, kSum) / length + epsilon);
  for (int64_t step = 0; step < line.steps(); ++step)
    line.write(step, fma((line.read(step) - mean) * factor, line.read(scale, step), line.read(bias, step)));
}

}  // namespace

void layer_norm(const LinesArguments& lines, Team& team) {
  for_lines(lines, team, [&](const auto line) {
    const Vec total = accumulate(line, 0.f, [&](int64_t step) INLINE_LAMBDA { return line.read(step); }, kSum);
    normalize(line, total, lines.scale, lines.bias, lines.epsilon);
  });
}

void add_layer_norm(const AddLayerNormArguments& norm, Team& team) {
  const Walk<4> walk(norm.shape, {&norm.output, &norm.sum, &norm.input, &norm.addend});
  team.for_ranges(walk.count(), kTaskElements / std::max<int64_t>(norm.length, 1), [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) {
      const auto offsets = walk.offsets(index);
      const auto at = [&](const Strided& tensor, int t) { return static_cast<float*>(tensor.data) + offsets[t]; };
      const AlongLine adding{at(norm.input, 2), at(norm.sum, 1), norm.length};
      const auto stored_sum = [&](int64_t step) INLINE_LAMBDA {
        const Vec sum = adding.read(step) + adding.read(at(norm.addend, 3), step);
        adding.write(step, sum);
        return sum;
      };
      const Vec total = accumulate(adding, 0.f, stored_sum, kSum);
      normalize(AlongLine{adding.output, at(norm.output, 0), norm.length}, total, norm.scale, norm.bias, norm.epsilon);
    }
  });
}

EXPORT_KERNEL(layer_norm, LinesArguments)
EXPORT_KERNEL(add_layer_norm, AddLayerNormArguments)

}  // namespace oarlock::OARLOCK_ISA
