// The largest or smallest elements of each row, in order. Of equal ones, the first comes first. Sorting takes them all.

#include "detection_arguments.h"
#include "ranking.h"

namespace oarlock::OARLOCK_ISA {
namespace {

template <class T, class K>
void choose(const TopKArguments& top, Team& team) {
  using Rank = decltype(rank_of(T{}));
  const Rank flip = top.largest ? 0 : ~Rank{0};
  team.for_ranges(top.rows, kTaskElements / top.length, [&](int64_t begin, int64_t end) {
    for (int64_t row = begin; row < end; ++row) {
      const T* const input = static_cast<const T*>(top.input) + row * top.length;
      Best<K> best(static_cast<WideKey*>(top.scratch) + begin * top.room, top.count, top.room);
      for (int64_t place = 0, length = top.length; place < length; ++place)
        best.offer(K(rank_of(input[place]) ^ flip) << 32 | ~uint32_t(place));
      for (int64_t index = 0, count = best.sort(); index < count; ++index) {
        const int64_t place = top.indices[row * count + index] = place_of(best[index]);
        static_cast<T*>(top.values)[row * count + index] = input[place];
      }
    }
  });
}

}  // namespace

void top_k(const TopKArguments& top, Team& team) {
  if (!top.count) return;
  if (top.length > UINT32_MAX) return team.refuse(kTooManyScores);
  if (top.type == kFloat32) return choose<float, Key>(top, team);
  top.type == kInt32 ? choose<int32_t, Key>(top, team) : choose<int64_t, WideKey>(top, team);
}

EXPORT_KERNEL(top_k, TopKArguments)

}  // namespace oarlock::OARLOCK_ISA
