// Making indices, and picking by them.

#include "strided.h"

namespace oarlock::OARLOCK_ISA {

void range(const RangeArguments& range, Team&) {
  with_type(range.type, [&](auto element) {
    using T = decltype(element);
    for (int64_t index = 0; index < range.count; ++index) static_cast<T*>(range.output)[index] = T(index);
  });
}

void list(const ListArguments& list, Team&) {
  with_type(list.numbers.type, [&](auto element) {
    std::copy_n(list.values, list.numbers.count, static_cast<decltype(element)*>(list.numbers.output));
  });
}

// Each index is read once, so a caller that changes them meanwhile still cannot reach outside the input.
void take(const GatherArguments& gather, Team& team) {
  const int64_t bytes = gather.bytes;
  // Indices are checked even if there is nothing to copy.
  const int64_t outer = std::max<int64_t>(gather.outer, 1);
  const bool copies = gather.outer && bytes;
  team.for_ranges(outer * gather.count, 4 * kTaskElements / (bytes + 16), [&](int64_t begin, int64_t end) {
    int64_t slab = begin / gather.count, position = begin % gather.count;
    for (int64_t item = begin; item < end; ++item) {
      const int64_t index = integer_at(gather.indices, gather.index_type, position);
      if (index < -gather.size || index >= gather.size) return team.refuse(kIndexOutOfRange);
      const int64_t row = slab * gather.size + (index < 0 ? index + gather.size : index);
      if (copies) std::memcpy(gather.output + item * bytes, gather.input + row * bytes, bytes);
      if (++position == gather.count) position = 0, ++slab;
    }
  });
}

// The reverse of `take`, for one index: `input` holds the values, and `output` is updated in place.
void put(const GatherArguments& gather, Team& team) {
  const int64_t index = integer_at(gather.indices, gather.index_type, 0), bytes = gather.bytes;
  if (index < -gather.size || index >= gather.size) return team.refuse(kIndexOutOfRange);
  const int64_t position = index < 0 ? index + gather.size : index;
  for (int64_t slab = 0; bytes && slab < gather.outer; ++slab)
    std::memcpy(gather.output + (slab * gather.size + position) * bytes, gather.input + slab * bytes, bytes);
}

EXPORT_KERNEL(range, RangeArguments)
EXPORT_KERNEL(list, ListArguments)
EXPORT_KERNEL(take, GatherArguments)
EXPORT_KERNEL(put, GatherArguments)

}  // namespace oarlock::OARLOCK_ISA
