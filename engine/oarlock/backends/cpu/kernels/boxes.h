// How much boxes overlap. A box is left, top, right and bottom; `extra` is 1 if its far edges count as pixels.
#pragma once

#include "simd.h"

namespace oarlock::OARLOCK_ISA {

INLINE float area(const float* box, float extra) {
  const float width = box[2] - box[0], height = box[3] - box[1];
  return width < 0 || height < 0 ? 0 : (width + extra) * (height + extra);
}

// Boxes stored one coordinate after another, so that a box is compared with a vector of them at once.
class BoxList {
 public:
  static constexpr int kFloatsPerBox = 5;

  BoxList(void* memory, int64_t room, float extra) : data_(static_cast<float*>(memory)), room_(room), extra_(extra) {}

  int64_t size() const { return size_; }

  void add(const float* box) {
    for (int side = 0; side < 4; ++side) data_[side * room_ + size_] = box[side];
    data_[4 * room_ + size_++] = area(box, extra_);
  }

  struct Overlaps {
    IntVec touching;  // false beyond the end of the list
    Vec iou;          // NaN for coinciding boxes without area
  };

  // With the boxes from `first` on.
  INLINE Overlaps overlaps(const float* box, int64_t first) const {
    const Lanes lanes(size_ - first);
    const auto column = [&](int side) INLINE_LAMBDA { return load(data_ + side * room_ + first, lanes); };
    const Vec left = column(0), top = column(1), right = column(2), bottom = column(3);
    const IntVec apart = (left > box[2]) | (right < box[0]) | (top > box[3]) | (bottom < box[1]);
    const Vec shared = (min(right, splat(box[2])) - max(left, splat(box[0])) + extra_) *
                       (min(bottom, splat(box[3])) - max(top, splat(box[1])) + extra_);
    const IntVec listed = lane_numbers() < int32_t(std::min<int64_t>(size_ - first, kLanes));
    return {listed & ~apart, shared / (column(4) + area(box, extra_) - shared)};
  }

 private:
  float* const data_;
  const int64_t room_;
  const float extra_;
  int64_t size_ = 0;
};

}  // namespace oarlock::OARLOCK_ISA
