// Functions of one, two or three tensors. Each is written for adjacent elements only: a plane whose elements are not
// adjacent passes through a buffer in the first-level cache.

#include <cmath>
#include <limits>
#include <type_traits>

#include "elementwise_arguments.h"
#include "functions.h"
#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// data[0] is the output, and the inputs follow.
using Loop = void (*)(const MapArguments& map, void* const* data, int64_t count, Team& team);

template <int N>
void map_planes(const MapArguments& map, Team& team, Loop loop) {
  int64_t sizes[N] = {size_of(map.output.type)};
  for (int t = 1; t < N; ++t) sizes[t] = size_of(map.inputs[t - 1].type);
  for_planes<N>(map, team, [&](const Plane* planes, int64_t rows, int64_t columns, float* workspace) {
    // Rows that are long enough are worth a call each, if that spares the buffers.
    const auto adjacent = [](const Plane& plane) { return plane.column_stride == 1; };
    const int64_t calls = columns >= 64 && std::all_of(planes, planes + N, adjacent) ? rows : 1;
    rows /= calls;
    for (int64_t call = 0; call < calls; ++call) {
      void* data[N];
      for (int t = 0; t < N; ++t) {
        data[t] = static_cast<char*>(planes[t].data) + call * planes[t].row_stride * sizes[t];
        if (adjacent(planes[t]) && (rows == 1 || planes[t].row_stride == columns)) continue;
        data[t] = workspace + t * (2 * kPlaneElements + kLanes);
        if (t > 0) copy_plane({data[t], columns, 1}, planes[t], rows, columns, sizes[t]);
      }
      loop(map, data, rows * columns, team);
      if (data[0] == workspace) copy_plane(planes[0], {workspace, columns, 1}, rows, columns, sizes[0]);
    }
  });
}

void unary_loop(const MapArguments& map, void* const* data, int64_t count, Team&) {
  float* const output = static_cast<float*>(data[0]);
  const float* const input = static_cast<const float*>(data[1]);
  const auto each_vector = [&](auto function) {
    for_vectors(count, [&](int64_t i, Lanes lanes)
                           INLINE_LAMBDA { store(output + i, function(load(input + i, lanes)), lanes); });
  };
  const auto each_float = [&](float (*function)(float)) { std::transform(input, input + count, output, function); };
  const float alpha = map.alpha, beta = map.beta;
  switch (map.operation) {
    case kAffine:
      return each_vector([&](Vec x) { return x * alpha + beta; });
    case kErf:
      return each_vector([](Vec x) { return fma(normal_distribution(x * 1.41421356f), splat(2.f), splat(-1.f)); });
    case kExp:
      return each_vector([](Vec x) { return exp(x); });
    case kSqrt:
      return each_vector([](Vec x) { return sqrt(x); });
    case kAbs:
      return each_vector([](Vec x) { return abs(x); });
    case kLog:
      return each_float(::logf);
    case kFloor:
      return each_float(::floorf);
    case kCeil:
      return each_float(::ceilf);
    case kSin:
      return each_float(::sinf);
    case kCos:
      return each_float(::cosf);
    default:
      return with_activation(map.operation, alpha, beta, each_vector);
  }
}

// Integers wrap round, as NumPy's do.
template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, uint64_t, T>;

// Integer division as in C. The one quotient that overflows wraps round.
template <class T>
T truncated_quotient(T x, T y) {
  return y == -1 ? T(-Wrapping<T>(x)) : x / y;
}

// With the sign of the divisor.
template <class T>
T floored_remainder(T x, T y) {
  const T rest = y == -1 ? 0 : x % y;
  return rest != 0 && (rest < 0) != (y < 0) ? rest + y : rest;
}

template <class T>
void binary_loop(const MapArguments& map, void* const* data, int64_t count, Team& team) {
  const T *const xs = static_cast<const T*>(data[1]), *const ys = static_cast<const T*>(data[2]);
  const auto each = [&](auto function) {
    auto* const output = static_cast<decltype(function(T{}, T{}))*>(data[0]);
    for (int64_t i = 0; i < count; ++i) output[i] = function(xs[i], ys[i]);
  };
  switch (map.operation) {
    case kAdd:
      return each([](Wrapping<T> x, Wrapping<T> y) { return T(x + y); });
    case kSub:
      return each([](Wrapping<T> x, Wrapping<T> y) { return T(x - y); });
    case kMul:
      return each([](Wrapping<T> x, Wrapping<T> y) { return T(x * y); });
    case kMin:
      return each([](T x, T y) { return (x < y) | (x != x) ? x : y; });
    case kMax:
      return each([](T x, T y) { return (x > y) | (x != x) ? x : y; });
    case kEqual:
      return each([](T x, T y) { return x == y; });
    case kNotEqual:
      return each([](T x, T y) { return x != y; });
    case kLess:
      return each([](T x, T y) { return x < y; });
    case kLessEqual:
      return each([](T x, T y) { return x <= y; });
    case kGreater:
      return each([](T x, T y) { return x > y; });
    case kGreaterEqual:
      return each([](T x, T y) { return x >= y; });
    case kAnd:
      return each([](T x, T y) { return bool((x != 0) & (y != 0)); });
    case kOr:
      return each([](T x, T y) { return bool((x != 0) | (y != 0)); });
    case kXor:
      return each([](T x, T y) { return (x != 0) != (y != 0); });
  }
  if constexpr (std::is_floating_point_v<T>) {
    if (map.operation == kDiv) return each([](T x, T y) { return x / y; });
    each([](T x, T y) { return y == 2 ? x * x : std::pow(x, y); });
  } else if constexpr (std::is_signed_v<T>) {
    if (std::find(ys, ys + count, 0) != ys + count) return team.refuse(kDivisionByZero);
    if (map.operation == kDiv) return each(truncated_quotient<T>);
    if (map.operation == kMod) return each(floored_remainder<T>);
    each([](T x, T y) { return T(truncated_quotient(x, y) - (y != -1 && x % y != 0 && (x < 0) != (y < 0))); });
  }
}

template <class T>
void where_loop(const MapArguments&, void* const* data, int64_t count, Team&) {
  const uint8_t* const condition = static_cast<const uint8_t*>(data[1]);
  const T *const xs = static_cast<const T*>(data[2]), *const ys = static_cast<const T*>(data[3]);
  T* const output = static_cast<T*>(data[0]);
  for (int64_t i = 0; i < count; ++i) {
    const T x = xs[i], y = ys[i];
    output[i] = condition[i] ? x : y;
  }
}

// C++ leaves a float that an integer cannot hold undefined. It becomes the least integer, as on x86.
template <class To, class From>
To convert(From x) {
  if constexpr (std::is_floating_point_v<From> && std::is_integral_v<To> && !std::is_same_v<To, bool>) {
    using Wide = std::conditional_t<sizeof(To) == 8, int64_t, int32_t>;
    constexpr From kLeast = std::numeric_limits<Wide>::min();
    return To(Wide(x > kLeast && x < -kLeast ? x : kLeast));
  } else {
    return To(x);
  }
}

template <class To, class From>
void cast_loop(const MapArguments&, void* const* data, int64_t count, Team&) {
  std::transform(static_cast<const From*>(data[1]), static_cast<const From*>(data[1]) + count,
                 static_cast<To*>(data[0]), [](From x) { return convert<To>(x); });
}

Loop cast_loop_for(int64_t to_type, int64_t from_type) {
  Loop loop = nullptr;
  with_type(from_type, [&](auto from) {
    with_type(to_type, [&](auto to) { loop = cast_loop<decltype(to), decltype(from)>; });
    if (to_type == kBool) loop = cast_loop<bool, decltype(from)>;
  });
  return loop;
}

// Runs the loops above one after another, on a piece that stays in the first-level cache.
void chain_loop(const MapArguments& map, void* const* data, int64_t count, Team& team) {
  const auto& chain = reinterpret_cast<const ElementwiseChainArguments&>(map);  // `map` is its first member
  alignas(Vec) float converted[3][kPlaneElements], between[2][kPlaneElements];
  const auto cast = [&](void* output, int64_t to, void* input, int64_t from) {
    void* const pair[] = {output, input};
    cast_loop_for(to, from)(map, pair, count, team);
    return output;
  };
  void* inputs[3] = {};
  for (int t = 0; t < chain.input_count; ++t) {
    const int64_t type = map.inputs[t].type;
    inputs[t] = type == kFloat32 ? data[t + 1] : cast(converted[t], kFloat32, data[t + 1], type);
  }
  void* value = inputs[0];
  MapArguments step;
  for (int index = 0; index < chain.link_count; ++index) {
    const Link& link = chain.links[index];
    const bool is_stored = index + 1 == chain.link_count && map.output.type == kFloat32;
    void* const other = link.operand < 0 ? nullptr : inputs[link.operand];
    void* operands[] = {is_stored ? data[0] : between[index % 2], value, other};
    if (link.swapped) std::swap(operands[1], operands[2]);
    step.operation = link.operation, step.alpha = link.alpha, step.beta = link.beta;
    (other ? binary_loop<float> : unary_loop)(step, operands, count, team);
    value = operands[0];
  }
  if (value != data[0]) cast(data[0], map.output.type, value, kFloat32);
}

}  // namespace

void unary(const MapArguments& map, Team& team) { map_planes<2>(map, team, unary_loop); }

// For booleans (predicates only), 32-bit and 64-bit integers (no power) and floats (no floored division).
void binary(const MapArguments& map, Team& team) {
  const int64_t type = map.inputs[0].type;
  map_planes<3>(map, team,
                type == kFloat32 ? binary_loop<float>
                : type == kInt32 ? binary_loop<int32_t>
                : type == kInt64 ? binary_loop<int64_t>
                                 : binary_loop<uint8_t>);
}

void where(const MapArguments& map, Team& team) {
  with_type(map.output.type, [&](auto element) { map_planes<4>(map, team, where_loop<decltype(element)>); });
}

void cast(const MapArguments& map, Team& team) {
  map_planes<2>(map, team, cast_loop_for(map.output.type, map.inputs[0].type));
}

void elementwise_chain(const ElementwiseChainArguments& chain, Team& team) {
  constexpr std::array walkers{map_planes<2>, map_planes<3>, map_planes<4>};
  walkers[chain.input_count - 1](chain.map, team, chain_loop);
}

EXPORT_KERNEL(unary, MapArguments)
EXPORT_KERNEL(binary, MapArguments)
EXPORT_KERNEL(where, MapArguments)
EXPORT_KERNEL(cast, MapArguments)
EXPORT_KERNEL(elementwise_chain, ElementwiseChainArguments)

}  // namespace oarlock::OARLOCK_ISA
