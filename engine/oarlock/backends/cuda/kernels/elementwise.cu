// Copies, casts, functions of broadcast tensors and chains of them; gathers; ranges; lists of sizes.
#include "epilogue.cuh"
#include "operands.cuh"

template <class T>
DEVICE bool is_wide(const T* at, int64_t step, int count) {
  return step == 1 && count >= 4 && is_aligned(at, 4 * sizeof(T));
}

// A thread's four neighbouring elements along `quad_axis`, in the output and in each input.
template <int INPUTS>
struct Elements {
  const Elementwise& a;
  int64_t offsets[1 + INPUTS] = {};
  int count = 0;

  DEVICE explicit Elements(const Elementwise& a, int64_t thread = thread_number()) : a(a) {
    const bool exists = walk(a.space, thread, [&](int axis, int64_t at) {
      if (axis == a.quad_axis) count = least<int64_t>(a.quad_length - (at *= 4), 4);
#pragma unroll
      for (int i = 0; i <= INPUTS; ++i) offsets[i] += at * a.operands[i].strides[axis];
    });
    if (!exists) count = 0;
  }

  template <int INDEX, class Number>
  DEVICE void load(Number (&values)[4]) const {
    if (!a.operands[INDEX].data) return;
    const int64_t step = a.operands[INDEX].strides[a.quad_axis];
    as_input<Number>(a.operands[INDEX], offsets[INDEX], [&](auto* from) { gather(values, from, step); });
  }

  // From any type.
  template <int INDEX>
  DEVICE void load_as_floats(float (&values)[4]) const {
    const Operand& operand = a.operands[INDEX];
    if (!operand.data || operand.type == kFloat32 || operand.type == kFloat16) return load<INDEX>(values);
    int64_t whole[4];
    load<INDEX>(whole);
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = whole[i];
  }

  template <class T, class Number>
  DEVICE void gather(Number (&values)[4], const T* from, int64_t step) const {
    Pack<T, 4> pack;
    if (sizeof(Number) == sizeof(float) && is_wide(from, step, count)) {
      pack = wide_at<Pack<T, 4>>(from);
    } else {
#pragma unroll
      for (int i = 0; i < 4; ++i) pack.at[i] = from[least(i, count - 1) * step];
    }
#pragma unroll
    for (int i = 0; i < 4; ++i) values[i] = pack.at[i];
  }

  template <class T, class Number>
  DEVICE bool store_wide(const Number (&values)[4], int type) const {
    T* to = static_cast<T*>(a.operands[0].data) + offsets[0];
    if (a.operands[0].type != type || !is_wide(to, a.operands[0].strides[a.quad_axis], count)) return false;
    wide_at<Pack<T, 4>>(to) = {{float(values[0]), float(values[1]), float(values[2]), float(values[3])}};
    return true;
  }

  template <class Number>
  DEVICE void store(const Number (&values)[4]) const {
    if (store_wide<float>(values, kFloat32) || store_wide<half>(values, kFloat16)) return;
#pragma unroll
    for (int i = 0; i < 4; ++i)
      if (i < count) store_as(a.operands[0], offsets[0] + i * a.operands[0].strides[a.quad_axis], values[i]);
  }
};

#define CASE(function, result)                          \
  case function:                                        \
    _Pragma("unroll") for (int i = 0; i < 4; ++i) {     \
      [[maybe_unused]] const auto x = xs[i], y = ys[i]; \
      xs[i] = result;                                   \
    }                                                   \
    break;

// The functions that are written alike for floats and integers.
#define SHARED_CASES                        \
  CASE(kAdd, x + y)                         \
  CASE(kSub, x - y)                         \
  CASE(kMul, x * y)                         \
  CASE(kMin, minimum(x, y))                 \
  CASE(kMax, maximum(x, y))                 \
  CASE(kEqual, x == y)                      \
  CASE(kNotEqual, x != y)                   \
  CASE(kLess, x < y)                        \
  CASE(kLessEqual, x <= y)                  \
  CASE(kGreater, x > y)                     \
  CASE(kGreaterEqual, x >= y)               \
  CASE(kAnd, x != 0 && y != 0)              \
  CASE(kOr, x != 0 || y != 0)               \
  CASE(kXor, (x != 0) != (y != 0))

// Whether a remainder, which has the dividend's sign in C, must be moved to have the divisor's, as in Python.
template <class Number>
DEVICE bool wraps(Number remainder, Number divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0);
}

DEVICE float floor_modulo(float x, float y) {
  const float remainder = fmodf(x, y);
  return wraps(remainder, y) ? remainder + y : remainder;
}

DEVICE float floor_divide(float x, float y) {
  const float remainder = fmodf(x, y);
  return y == 0.0f ? x / y : rintf((x - remainder) / y) - wraps(remainder, y);
}

DEVICE void apply(float (&values)[1][4], int function, float alpha, float beta) {
  float(&xs)[4] = values[0], (&ys)[4] = xs;
  switch (function) {
    CASE(kAffine, __fmul_rn(x, alpha) + beta)
    CASE(kErf, erff(x))
    CASE(kExp, expf(x))
    CASE(kLog, logf(x))
    CASE(kSqrt, sqrtf(x))
    CASE(kAbs, fabsf(x))
    CASE(kFloor, floorf(x))
    CASE(kCeil, ceilf(x))
    default: activate(values, function, alpha, beta);
  }
}

DEVICE void combine(float (&xs)[4], const float (&ys)[4], int function) {
  switch (function) {
    SHARED_CASES
    CASE(kDiv, x / y)
  }
}

KERNEL(map_floats, Elementwise, 256) {
  const Elements<2> elements(a);
  if (elements.count <= 0) return;
  float values[1][4], others[4] = {};
  elements.load<1>(values[0]);
  elements.load<2>(others);
  if (a.operands[2].data) combine(values[0], others, a.function);
  else apply(values, a.function, a.alpha, a.beta);
  elements.store(values[0]);
}

KERNEL(copy_several, Copying, 256) {
  int which = 0;
  while (blockIdx.x >= a.ends[which]) ++which;
  const Elements<1> elements(a.maps[which], thread_number() - (which ? a.ends[which - 1] * blockDim.x : 0));
  if (elements.count <= 0) return;
  float values[4];
  elements.load<1>(values);
  elements.store(values);
}

KERNEL(chain, Chaining, 256) {
  const Elements<4> elements(a.map);
  if (elements.count <= 0) return;
  float values[1][4], inputs[4][4] = {};
  elements.load_as_floats<1>(inputs[0]);
  elements.load_as_floats<2>(inputs[1]);
  elements.load_as_floats<3>(inputs[2]);
  elements.load_as_floats<4>(inputs[3]);
#pragma unroll
  for (int i = 0; i < 4; ++i) values[0][i] = inputs[0][i];
#pragma unroll 1
  for (int index = 0; index < int(a.length); ++index) {
    const Link& link = a.links[index];
    const int which = link.operand;
    if (!which) {
      apply(values, link.function, link.alpha, link.beta);
      continue;
    }
    // Indexing `inputs` by `which` would move it out of the registers.
    float others[4];
#pragma unroll
    for (int i = 0; i < 4; ++i) {
      const float other =
          which == 1 ? inputs[0][i] : which == 2 ? inputs[1][i] : which == 3 ? inputs[2][i] : inputs[3][i];
      others[i] = link.swapped ? values[0][i] : other;
      if (link.swapped) values[0][i] = other;
    }
    combine(values[0], others, link.function);
  }
  elements.store(values[0]);
}

KERNEL(quantize, Elementwise, 256) {
  const Elements<1> elements(a);
  if (elements.count <= 0) return;
  float xs[4];
  elements.load<1>(xs);
#pragma unroll
  for (int i = 0; i < 4; ++i) {
    const float inside = minimum(maximum(__fmul_rn(xs[i], a.alpha), float(a.low)), float(a.high));
    xs[i] = (a.halves_away ? roundf(inside) : rintf(inside)) * float(a.beta);
  }
  elements.store(xs);
}

// Long library routines, kept apart so that the usual functions need few registers and no local memory.
KERNEL(map_floats_slowly, Elementwise, 256) {
  const Elements<2> elements(a);
  if (elements.count <= 0) return;
  float xs[4], ys[4] = {};
  elements.load<1>(xs);
  elements.load<2>(ys);
  switch (a.function) {
    CASE(kFloordiv, floor_divide(x, y))
    CASE(kMod, floor_modulo(x, y))
    CASE(kPow, powf(x, y))
    CASE(kSin, sinf(x))
    CASE(kCos, cosf(x))
  }
  elements.store(xs);
}

DEVICE int64_t divide(const Elementwise& a, int64_t x, int64_t y) {
  if (y == 0) *a.status = kDividedByZero;
  // The most negative dividend over -1 overflows.
  const int64_t quotient = y == 0 || y == -1 ? 0ull - x : x / y, remainder = x - quotient * y;
  if (a.function == kDiv) return quotient;
  return a.function == kMod ? remainder + wraps(remainder, y) * y : quotient - wraps(remainder, y);
}

// It also moves and selects elements of any other type, as integers of the same width.
KERNEL(map_integers, Elementwise, 256) {
  const Elements<3> elements(a);
  if (elements.count <= 0) return;
  int64_t xs[4], ys[4] = {}, conditions[4] = {};
  elements.load<1>(xs);
  elements.load<2>(ys);
  elements.load<3>(conditions);
  constexpr int kCopy = -1, kWhere = -2;
  switch (a.operands[3].data ? kWhere : a.operands[2].data || a.function == kAbs ? a.function : kCopy) {
    SHARED_CASES
    CASE(kWhere, conditions[i] ? x : y)
    CASE(kAbs, x < 0 ? -x : x)
    case kFloordiv:
    case kMod:
    CASE(kDiv, divide(a, x, y))
  }
  elements.store(xs);
}

KERNEL(gather, Gathering, 256) {
  int64_t to = 0, from = 0, at = 0;
  const bool exists = walk(a.space, thread_number(), [&](int axis, int64_t coordinate) {
    to += coordinate * a.output.strides[axis];
    from += coordinate * a.source.strides[axis];
    at += coordinate * a.indices.strides[axis];
  });
  if (!exists) return;
  int64_t index = load_as<int64_t>(a.indices, at);
  if (index < 0) index += a.choices;
  const bool valid = index >= 0 && index < a.choices;
  if (!valid) *a.status = kIndexOutOfRange;
  store_as<int64_t>(a.output, to, valid ? load_as<int64_t>(a.source, from + index * a.choice_stride) : 0);
}

// The reverse of `gather`, for one index. The first thread checks it even if there is nothing to write.
KERNEL(set_at, Gathering, 256) {
  int64_t to = 0, from = 0, index = load_as<int64_t>(a.indices, 0);
  if (index < 0) index += a.choices;
  const bool valid = index >= 0 && index < a.choices;
  if (!valid && thread_number() == 0) *a.status = kIndexOutOfRange;
  for (int axis = 0; axis < a.space.rank; ++axis)
    if (a.space.axes[axis].size == 0) return;
  const bool exists = walk(a.space, thread_number(), [&](int axis, int64_t coordinate) {
    to += coordinate * a.output.strides[axis];
    from += coordinate * a.source.strides[axis];
  });
  if (valid && exists) store_as<int64_t>(a.output, to + index * a.choice_stride, load_as<int64_t>(a.source, from));
}

KERNEL(range, Counting, 256) {
  if (thread_number() < a.count) store_as(a.output, thread_number() * a.output.strides[0], thread_number());
}

KERNEL(write_numbers, Listing, 32) {
  if (thread_number() < a.count) store_as(a.output, thread_number(), a.numbers[thread_number()]);
}
