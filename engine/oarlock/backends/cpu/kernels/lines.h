// The frame of the kernels that work along one axis of a tensor of floats.
//
// If a line's elements are adjacent, vectors run along it. Otherwise each lane of a vector takes a line of its own.
// A kernel is written once, against either kind of `Line`.
#pragma once

#include "strided.h"

namespace oarlock::OARLOCK_ISA {

// One line. Lanes past its end read as `filler`.
struct AlongLine {
  const float* input;
  float* output;
  int64_t length;

  int64_t steps() const { return divide_up(length, kLanes); }
  INLINE Vec mask(int64_t step, Vec value, float filler) const {
    const int64_t rest = length - step * kLanes;
    return rest >= kLanes ? value : lane_numbers() < int32_t(rest) ? value : splat(filler);
  }
  INLINE Vec read(const float* line, int64_t step) const {
    return load(line + step * kLanes, Lanes(length - step * kLanes));
  }
  INLINE Vec read(int64_t step) const { return read(input, step); }
  INLINE Vec reread(int64_t step) const { return read(output, step); }
  INLINE void write(int64_t step, Vec value) const {
    store(output + step * kLanes, value, Lanes(length - step * kLanes));
  }
  INLINE void write_total(Vec value) const { *output = value[0]; }
  template <class Combine>
  INLINE Vec finish(Vec value, Combine combine) const {
    return splat(fold(value, combine));
  }
};

// Up to kLanes lines.
struct AcrossLines {
  const float* input;
  float* output;
  int64_t length, count, input_step, output_step, input_stride, output_stride;

  int64_t steps() const { return length; }
  INLINE Vec mask(int64_t, Vec value, float) const { return value; }
  INLINE Vec read(const float* shared, int64_t step) const { return splat(shared[step]); }
  INLINE Vec read(int64_t step) const { return load_strided(input + step * input_step, input_stride, count); }
  INLINE Vec reread(int64_t step) const { return load_strided(output + step * output_step, output_stride, count); }
  INLINE void write(int64_t step, Vec value) const {
    store_strided(output + step * output_step, value, output_stride, count);
  }
  INLINE void write_total(Vec value) const { write(0, value); }
  template <class Combine>
  INLINE Vec finish(Vec value, Combine) const {
    return value;
  }
};

// Combines term(step) over a line, in four chains that hide each other's latency.
template <class Line, class Term, class Combine>
INLINE Vec accumulate(const Line& line, float neutral, Term term, Combine combine) {
  const auto masked = [&](int64_t step) INLINE_LAMBDA { return line.mask(step, term(step), neutral); };
  Vec chains[4] = {splat(neutral), splat(neutral), splat(neutral), splat(neutral)};
  int64_t step = 0;
  if (line.steps() >= 4) {
    for (; step + 4 <= line.steps(); step += 4) {
      UNROLL for (int c = 0; c < 4; ++c)
        chains[c] = combine(chains[c], masked(step + c));
    }
    chains[0] = combine(combine(chains[0], chains[1]), combine(chains[2], chains[3]));
  }
  for (; step < line.steps(); ++step) chains[0] = combine(chains[0], masked(step));
  return line.finish(chains[0], combine);
}

constexpr auto kSum = [](Vec a, Vec b) INLINE_LAMBDA { return a + b; };

// Lines this short would leave most lanes idle, so they are turned on their side in a buffer.
constexpr int64_t kShortLine = 32;

template <class Body>
void across_buffer(const AcrossLines& lines, const Body& body) {
  alignas(Vec) float input[kShortLine * kLanes], output[kShortLine * kLanes];
  if (lines.count < kLanes) fill_floats(input, 0.f, lines.length * kLanes);
  copy_plane({input, kLanes, 1}, {const_cast<float*>(lines.input), lines.input_step, lines.input_stride}, lines.length,
             lines.count, sizeof(float));
  body(AcrossLines{input, output, lines.length, kLanes, kLanes, kLanes, 1, 1});
  if (lines.output_step == 0) return store_strided(lines.output, load(output), lines.output_stride, lines.count);
  if (lines.output_stride == 1)
    return copy_plane({lines.output, lines.output_step, 1}, {output, kLanes, 1}, lines.length, lines.count,
                      sizeof(float));
  copy_plane({lines.output, lines.output_stride, lines.output_step}, {output, 1, kLanes}, lines.count, lines.length,
             sizeof(float));
}

// Calls body(line) until every line is covered.
template <class Body>
void for_lines(const LinesArguments& lines, Team& team, const Body& body) {
  Walk<2> walk(lines.shape, {&lines.output, &lines.input});
  const bool is_short = lines.length <= kShortLine;
  const bool along = !is_short && lines.input_step == 1 && (lines.output_step == 1 || lines.output_step == 0);
  const auto inner = along ? walk.take_innermost() : walk.take_adjacent(1);
  const int64_t together = along ? 1 : kLanes, per_row = divide_up(inner.size, together);
  const int64_t grain = kTaskElements / (together * std::max<int64_t>(lines.length, 4));
  team.for_ranges(walk.count() * per_row, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end;) {
      const auto offsets = walk.offsets(index / per_row);
      for (int64_t x = index % per_row * together; x < inner.size && index < end; x += together, ++index) {
        float* output = static_cast<float*>(lines.output.data) + offsets[0] + x * inner.strides[0];
        const float* input = static_cast<const float*>(lines.input.data) + offsets[1] + x * inner.strides[1];
        const AcrossLines across{input,
                                 output,
                                 lines.length,
                                 std::min(together, inner.size - x),
                                 lines.input_step,
                                 lines.output_step,
                                 inner.strides[1],
                                 inner.strides[0]};
        if (along) {
          body(AlongLine{input, output, lines.length});
        } else if (is_short && inner.strides[1] != 1 && lines.length > 0) {
          across_buffer(across, body);
        } else {
          body(across);
        }
      }
    }
  });
}

}  // namespace oarlock::OARLOCK_ISA
