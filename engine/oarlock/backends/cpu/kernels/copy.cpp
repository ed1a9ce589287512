// Copies between any two layouts: transposition, concatenation, broadcasting and filling.

#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// Transposes up to kLanes x kLanes floats. Interleaving the two halves of the rows log2(kLanes) times does it.
INLINE void transpose_square(float* target, int64_t target_stride, const float* source, int64_t source_stride,
                             int64_t rows, int64_t columns) {
  Vec square[kLanes];
  UNROLL for (int i = 0; i < kLanes; ++i, advance(source, source_stride)) {
    square[i] = i < columns ? load(source, Lanes(rows)) : Vec{};
  }
  const IntVec low = lane_numbers() / 2 + lane_numbers() % 2 * kLanes, high = low + kLanes / 2;
  UNROLL for (int round = 1; round < kLanes; round *= 2) {
    Vec mixed[kLanes];
    UNROLL for (int i = 0; i < kLanes; ++i)
      mixed[i] = shuffle(square[i / 2], square[(i + kLanes) / 2], i % 2 ? high : low);
    UNROLL for (int i = 0; i < kLanes; ++i)
      square[i] = mixed[i];
  }
  UNROLL for (int i = 0; i < kLanes; ++i, advance(target, target_stride)) {
    if (i < rows) store(target, square[i], Lanes(columns));
  }
}

// Floats and 32-bit integers alike: vectors move their bits unchanged. Returns false if it has no fast way.
bool copy_words(Plane target, Plane source, int64_t rows, int64_t columns) {
  float* to = static_cast<float*>(target.data);
  const float* from = static_cast<const float*>(source.data);
  if (target.column_stride != 1) return false;
  if (source.column_stride == 1 && columns == 4) {  // boxes, and patches of pixels
    for (int64_t row = 0; row < rows; ++row)
      std::memcpy(to + row * target.row_stride, from + row * source.row_stride, 4 * sizeof(float));
    return true;
  }
  if (source.column_stride == 1) {
    for (int64_t row = 0; row < rows; ++row)
      copy_floats(to + row * target.row_stride, from + row * source.row_stride, columns);
    return true;
  }
  if (source.row_stride != 1 || source.column_stride == 0 || rows * columns < 4 * kLanes ||
      std::min(rows, columns) < 3) {
    return false;
  }
  for (int64_t y = 0; y < rows; y += kLanes) {
    for (int64_t x = 0; x < columns; x += kLanes) {
      transpose_square(to + y * target.row_stride + x, target.row_stride, from + x * source.column_stride + y,
                       source.column_stride, rows - y, columns - x);
    }
  }
  return true;
}

template <class T>
void copy_elements(Plane target, Plane source, int64_t rows, int64_t columns) {
  if (columns < 4 && rows > columns) {
    std::swap(rows, columns);
    std::swap(target.row_stride, target.column_stride);
    std::swap(source.row_stride, source.column_stride);
  }
  for (int64_t row = 0; row < rows; ++row) {
    T* __restrict to = static_cast<T*>(target.data) + row * target.row_stride;
    const T* __restrict from = static_cast<const T*>(source.data) + row * source.row_stride;
    if (target.column_stride == 1 && source.column_stride == 0) {
      std::fill_n(to, columns, *from);
    } else {
      for (int64_t x = 0; x < columns; ++x) to[x * target.column_stride] = from[x * source.column_stride];
    }
  }
}

}  // namespace

void copy_plane(Plane target, Plane source, int64_t rows, int64_t columns, int64_t element_size) {
  switch (element_size) {
    case 1:
      return copy_elements<uint8_t>(target, source, rows, columns);
    case 2:
      return copy_elements<uint16_t>(target, source, rows, columns);
    case 4:
      if (copy_words(target, source, rows, columns)) return;
      return copy_elements<uint32_t>(target, source, rows, columns);
    default:
      return copy_elements<uint64_t>(target, source, rows, columns);
  }
}

void copy(const MapArguments& map, Team& team) {
  const int64_t element_size = size_of(map.output.type);
  for_planes<2>(map, team, [&](const Plane* planes, int64_t rows, int64_t columns, float*) {
    copy_plane(planes[0], planes[1], rows, columns, element_size);
  });
}

EXPORT_KERNEL(copy, MapArguments)

}  // namespace oarlock::OARLOCK_ISA
