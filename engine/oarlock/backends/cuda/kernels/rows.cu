// Reductions, softmax and its likeliest element, and layer norm.
// A team of threads takes each row, and combines its parts in a fixed order.
#include "operands.cuh"

constexpr int kThreads = 256;

// This thread's row, and its place in that row's team. Threads beyond the last row stay for the barriers.
struct Team {
  int size, member, spacing;
  int64_t input = 0, output = 0, outermost = 0;
  bool exists;

  DEVICE explicit Team(const Rows& rows) : size(rows.team) {
    // Neighbouring threads take whatever lies side by side in memory: one row's elements, or several rows.
    const int teams = kThreads / size;
    spacing = rows.side_by_side ? teams : 1;
    member = threadIdx.x / spacing % size;
    const int team = rows.side_by_side ? threadIdx.x % teams : threadIdx.x / size;
    exists = walk(rows.space, int64_t(blockIdx.x) * teams + team, [&](int axis, int64_t at) {
      input += at * rows.input.strides[axis];
      output += at * rows.output.strides[axis];
      outermost = at;
    });
  }

  // Every member gets the result.
  template <class Number, class Combine>
  DEVICE Number all(Number value, Combine combine) const {
    __shared__ Number parts[kThreads];
    const int reach = size * spacing;
    for (int distance = spacing; distance < least(reach, kWarp); distance *= 2)
      value = combine(value, __shfl_xor_sync(kAllLanes, value, distance));
    if (size == 1 || reach <= kWarp) return value;
    __syncthreads();
    parts[threadIdx.x] = value;
    __syncthreads();
    const int first = threadIdx.x - member * spacing, step = most(spacing, kWarp);
    value = parts[first];
    for (int other = step; other < reach; other += step) value = combine(value, parts[first + other]);
    return value;
  }
};

template <class Number, class Combine>
DEVICE void fold(const Reduction& a, Number total, Combine combine) {
  const Team team(a.rows);
  // A long row is cut into parts, which make the outermost axis of the output.
  const int64_t begin = team.outermost * a.part_step;
  const int64_t end = team.exists ? least(begin + a.part_length, a.rows.length) : 0;
  as_input<Number>(a.rows.input, team.input, [&](auto* row) {
    // Eight integers at once would spill on sm_90.
#pragma unroll(sizeof(Number) == sizeof(float) ? 8 : 2)
    for (int64_t at = begin + team.member; at < end; at += team.size)
      total = combine(total, Number(row[at * a.rows.input_step]));
  });
  total = team.all(total, combine);
  if (team.exists && team.member == 0) store_as(a.rows.output, team.output, total / Number(a.divisor));
}

// One loop serves all four functions: it waits for memory anyway, so the branches cost nothing.
template <class Number>
DEVICE void reduce(const Reduction& a, Number lowest, Number highest) {
  const int function = a.function;
  const Number start = function == kAdd ? 0 : function == kMul ? 1 : function == kMax ? lowest : highest;
  fold(a, start, [=](Number x, Number y) {
    return function == kAdd ? x + y : function == kMul ? x * y : function == kMax ? maximum(x, y) : minimum(x, y);
  });
}

KERNEL(reduce_floats, Reduction, 256) { reduce<float>(a, -infinity(), infinity()); }

KERNEL(reduce_integers, Reduction, 256) { reduce<int64_t>(a, -0x7fffffffffffffff - 1, 0x7fffffffffffffff); }

// A row that is read several times, all but the first from the cache.
struct Row {
  const Rows& rows;
  const Team team;

  DEVICE explicit Row(const Rows& rows) : rows(rows), team(rows) {}

  template <class Visit>
  DEVICE void each(Visit visit) const {
    const real* input = static_cast<const real*>(rows.input.data) + team.input;
#pragma unroll 4
    for (int64_t at = team.member; at < (team.exists ? rows.length : 0); at += team.size)
      visit(at, float(input[at * rows.input_step]));
  }

  template <class Function>
  DEVICE float sum(Function function) const {
    float total = 0.0f;
    each([&](int64_t, float x) { total += function(x); });
    return team.all(total, [](float x, float y) { return x + y; });
  }

  DEVICE float greatest() const {
    float top = -infinity();
    each([&](int64_t, float x) { top = fmaxf(top, x); });
    return team.all(top, [](float x, float y) { return fmaxf(x, y); });
  }

  template <class Function>
  DEVICE void write(Function function) const {
    real* output = static_cast<real*>(rows.output.data) + team.output;
    each([&](int64_t at, float x) { output[at * rows.output_step] = function(at, x); });
  }
};

KERNEL(softmax, Rows, 256) {
  const Row row(a);
  const float top = row.greatest();
  const float factor = 1.0f / row.sum([=](float x) { return expf(x - top); });
  row.write([=](int64_t, float x) { return expf(x - top) * factor; });
}

KERNEL(likeliest, Choosing, 256) {
  const Row row(a.rows);
  const float top = row.greatest();
  float total = 0.0f;
  int first = a.rows.length - 1;
  row.each([&](int64_t at, float x) {
    total += expf(x - top);
    if (x == top) first = least<int>(first, at);
    if (x != x) first = 0;
  });
  total = row.team.all(total, [](float x, float y) { return x + y; });
  first = row.team.all(first, [](int x, int y) { return least(x, y); });
  if (!row.team.exists || row.team.member) return;
  a.indices[row.team.output] = first;
  store_as(a.rows.output, row.team.output, 1.0f / total);
}

KERNEL(layer_norm, Normalization, 256) {
  const Row row(a.rows);
  if (a.terms[0] && row.team.exists) {
    // A thread adds the very elements that it goes on to read, so no barrier is needed.
    const real *x = static_cast<const real*>(a.terms[0]), *y = static_cast<const real*>(a.terms[1]);
#pragma unroll 4
    for (int64_t at = row.team.input + row.team.member; at < row.team.input + a.rows.length; at += row.team.size)
      static_cast<real*>(a.rows.input.data)[at] = x[at] + y[at];
  }
  const float mean = row.sum([](float x) { return x; }) / a.rows.length;
  const float variance = row.sum([=](float x) { return (x - mean) * (x - mean); }) / a.rows.length;
  const float factor = 1.0f / sqrtf(variance + float(a.epsilon));
  row.write([&](int64_t at, float x) {
    return (x - mean) * factor * load_as<float>(a.scale, at * a.scale.strides[0]) +
           load_as<float>(a.bias, at * a.bias.strides[0]);
  });
}
