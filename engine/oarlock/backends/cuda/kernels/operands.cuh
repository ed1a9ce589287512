// Tensors of any type and any strides, for the generic kernels.
#pragma once

#include "common.cuh"

// Calls `visit` with a pointer of the operand's own type. `Number` is the type in which the caller computes.
template <class Number, class Visit>
DEVICE void as_input(const Operand& operand, int64_t offset, Visit visit) {
  if constexpr (sizeof(Number) == sizeof(float)) {
    if (operand.type == kFloat16) return visit(static_cast<half*>(operand.data) + offset);
    return visit(static_cast<float*>(operand.data) + offset);
  } else {
    switch (operand.type) {
      case kInt64: return visit(static_cast<int64_t*>(operand.data) + offset);
      case kInt32: return visit(static_cast<int*>(operand.data) + offset);
      case kInt16: return visit(static_cast<short*>(operand.data) + offset);
      case kInt8: return visit(static_cast<signed char*>(operand.data) + offset);
      default: return visit(static_cast<unsigned char*>(operand.data) + offset);
    }
  }
}

// Stores a number as NumPy's `astype` would.
template <class Number>
DEVICE void store_as(const Operand& operand, int64_t offset, Number value) {
  switch (operand.type) {
    case kFloat64: static_cast<double*>(operand.data)[offset] = value; return;
    case kFloat32: static_cast<float*>(operand.data)[offset] = value; return;
    case kFloat16: static_cast<half*>(operand.data)[offset] = float(value); return;
    case kBool: static_cast<unsigned char*>(operand.data)[offset] = value != 0; return;
    default: as_input<int64_t>(operand, offset, [=](auto* to) { *to = int64_t(value); });
  }
}

template <class Number>
DEVICE Number load_as(const Operand& operand, int64_t offset) {
  Number value;
  as_input<Number>(operand, offset, [&](auto* from) { value = *from; });
  return value;
}

// Turns a flat index into coordinates, innermost first, and hands each to `visit`. False if it is beyond the end.
template <class Visit>
DEVICE bool walk(const Space& space, int64_t index, Visit visit) {
  const int last = space.rank - 1;
#pragma unroll 1
  for (int axis = 0; axis < last; ++axis) visit(axis, peel(index, space.axes[axis]));
  visit(last, index);
  return index < space.axes[last].size;
}
