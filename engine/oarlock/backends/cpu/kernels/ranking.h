// Finds the best of many items. An item's score and place are packed into one integer, which sorts as it should.
#pragma once

#include <bit>
#include <functional>

#include "simd.h"

namespace oarlock::OARLOCK_ISA {

// Greater for a greater score and, of equal scores, for an earlier place.
using Key = uint64_t;
// For scores of 64 bits, or to carry more than a place.
using WideKey = unsigned __int128;

// Unsigned integers in the order of the numbers. NaN is the greatest, and both zeros are equal.
INLINE uint32_t rank_of(float score) {
  const uint32_t bits = std::bit_cast<uint32_t>(score + 0.f);
  return score != score ? UINT32_MAX : bits >> 31 ? ~bits : bits | 1u << 31;
}
INLINE uint32_t rank_of(int32_t score) { return uint32_t(score) ^ 1u << 31; }
INLINE uint64_t rank_of(int64_t score) { return uint64_t(score) ^ uint64_t{1} << 63; }

INLINE Key key_of(float score, uint32_t place) { return Key(rank_of(score)) << 32 | ~place; }
INLINE uint32_t place_of(Key key) { return ~uint32_t(key); }
INLINE float score_of(Key key) { return std::bit_cast<float>(uint32_t(key >> 63 ? key >> 32 ^ 1u << 31 : ~key >> 32)); }

// Keeps the `count` greatest of the keys that it is offered, in `room` for more than that.
template <class K>
class Best {
 public:
  Best(void* memory, int64_t count, int64_t room) : keys_(static_cast<K*>(memory)), count_(count), room_(room) {}

  INLINE void offer(K key) {
    if (key < least_) return;
    keys_[size_++] = key;
    if (size_ == room_) trim();
  }

  // Puts them in order, the greatest first, and returns how many there are.
  int64_t sort() {
    if (size_ > count_) trim();
    std::sort(keys_, keys_ + size_, std::greater<>());
    return size_;
  }

  K operator[](int64_t index) const { return keys_[index]; }

 private:
  void trim() {
    std::nth_element(keys_, keys_ + count_, keys_ + size_, std::greater<>());
    least_ = keys_[size_ = count_];
  }

  K* const keys_;
  const int64_t count_, room_;
  int64_t size_ = 0;
  K least_ = 0;
};

}  // namespace oarlock::OARLOCK_ISA
