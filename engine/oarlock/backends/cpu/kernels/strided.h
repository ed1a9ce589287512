// Walks over tensors that have any strides.
#pragma once

#include <array>

#include "arguments.h"
#include "simd.h"

namespace oarlock::OARLOCK_ISA {

// Calls body(T{}) for the C++ type that stands for an ElementType. A boolean is a byte that is 0 or 1.
template <class Body>
void with_type(int64_t type, const Body& body) {
  switch (type) {
    case kBool:
    case kUint8:
      return body(uint8_t{});
    case kInt8:
      return body(int8_t{});
    case kInt16:
      return body(int16_t{});
    case kInt32:
      return body(int32_t{});
    case kInt64:
      return body(int64_t{});
    case kFloat32:
      return body(float{});
    case kFloat64:
      return body(double{});
  }
}

inline int64_t size_of(int64_t type) {
  int64_t size = 0;
  with_type(type, [&](auto element) { size = sizeof element; });
  return size;
}

// An element of a tensor of 32-bit or 64-bit integers.
INLINE int64_t integer_at(const void* data, int64_t type, int64_t index) {
  return type == kInt64 ? static_cast<const int64_t*>(data)[index] : static_cast<const int32_t*>(data)[index];
}

// The axes of N tensors of one shape. Those of size 1 are dropped, and neighbours that can be walked as one are merged.
template <int N>
class Walk {
 public:
  using Offsets = std::array<int64_t, N>;

  struct Axis {
    int64_t size = 1;
    Offsets strides{};
  };

  Walk(const Shape& shape, const std::array<const Strided*, N>& tensors) {
    for (int index = 0; index < shape.rank; ++index) {
      Axis axis{shape.sizes[index]};
      if (axis.size == 1) continue;
      bool merges = rank_ > 0;
      for (int t = 0; t < N; ++t) {
        axis.strides[t] = tensors[t]->strides[index];
        merges = merges && axes_[rank_ - 1].strides[t] == axis.strides[t] * axis.size;
      }
      if (merges) axis.size *= axes_[--rank_].size;
      axes_[rank_++] = axis;
    }
  }

  // Takes the innermost axis out of the walk, or one of size 1 if none is left.
  Axis take_innermost() { return rank_ ? axes_[--rank_] : Axis{}; }

  // The same, but prefers an axis along which a tensor's elements are adjacent.
  Axis take_adjacent(int tensor) {
    Axis* const end = axes_ + rank_;
    Axis* const found = std::find_if(axes_, end, [&](const Axis& axis) { return axis.strides[tensor] == 1; });
    if (found != end) std::rotate(found, found + 1, end);
    return take_innermost();
  }

  int64_t count() const {
    int64_t count = 1;
    for (int index = 0; index < rank_; ++index) count *= axes_[index].size;
    return count;
  }

  Offsets offsets(int64_t position) const {
    Offsets offsets{};
    for (int index = rank_ - 1; index >= 0; position /= axes_[index--].size) {
      for (int t = 0; t < N; ++t) offsets[t] += position % axes_[index].size * axes_[index].strides[t];
    }
    return offsets;
  }

 private:
  Axis axes_[sizeof(Shape::sizes) / sizeof(int64_t)];
  int rank_ = 0;
};

// A matrix of elements of any one size.
struct Plane {
  void* data;
  int64_t row_stride;
  int64_t column_stride;
};

void copy_plane(Plane target, Plane source, int64_t rows, int64_t columns, int64_t element_size);

// Loads or stores `count` floats, at most kLanes, that lie `stride` apart.
INLINE Vec load_strided(const float* source, int64_t stride, int64_t count) {
  if (stride == 1) return load(source, Lanes(count));
  Vec value{};
  for (int lane = 0; lane < count; ++lane) value[lane] = source[lane * stride];
  return value;
}

INLINE void store_strided(float* target, Vec value, int64_t stride, int64_t count) {
  if (stride == 1) return store(target, value, Lanes(count));
  for (int lane = 0; lane < count; ++lane) target[lane * stride] = value[lane];
}

// Cuts the tensors of a MapArguments into small planes, and calls body(planes, rows, columns, workspace) for each.
// The output comes first, then N - 1 inputs.
constexpr int64_t kPlaneElements = 2048;

template <int N, class Body>
void for_planes(const MapArguments& map, Team& team, const Body& body) {
  std::array<const Strided*, N> tensors{&map.output};
  for (int t = 1; t < N; ++t) tensors[t] = &map.inputs[t - 1];
  int64_t sizes[N];
  for (int t = 0; t < N; ++t) sizes[t] = size_of(tensors[t]->type);

  Walk<N> walk(map.shape, tensors);
  const auto across = walk.take_innermost();
  // An input that is transposed against the output is read in squares, which use whole cache lines of both.
  int transposed = 0;
  for (int t = 1; t < N; ++t) transposed = across.strides[t] > 1 ? t : transposed;
  const auto down = transposed ? walk.take_adjacent(transposed) : walk.take_innermost();
  if (!across.size || !down.size) return;
  const int64_t least_rows = transposed ? std::min<int64_t>(down.size, 32) : 1;
  const int64_t columns = std::min(across.size, kPlaneElements / least_rows / kLanes * kLanes);
  const int64_t rows = std::min(down.size, kPlaneElements / columns);
  const int64_t planes_across = divide_up(across.size, columns), planes_down = divide_up(down.size, rows);
  const int64_t count = walk.count() * planes_down * planes_across, grain = 2 * kTaskElements / (rows * columns);

  team.share(divide_up(count, grain), [&](Tasks& tasks) {
    for (int64_t task; tasks.next(task);) {
      for (int64_t index = task * grain; index < std::min(count, (task + 1) * grain); ++index) {
        const int64_t x = index % planes_across * columns, y = index / planes_across % planes_down * rows;
        const auto offsets = walk.offsets(index / planes_across / planes_down);
        Plane planes[N];
        for (int t = 0; t < N; ++t) {
          const int64_t offset = offsets[t] + y * down.strides[t] + x * across.strides[t];
          planes[t] = {static_cast<char*>(tensors[t]->data) + offset * sizes[t], down.strides[t], across.strides[t]};
        }
        body(planes, std::min(rows, down.size - y), std::min(columns, across.size - x), tasks.workspace);
      }
    }
  });
}

}  // namespace oarlock::OARLOCK_ISA
