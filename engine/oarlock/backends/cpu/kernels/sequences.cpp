// Sequences that lie end to end: their lengths, and the best path of tags through each.

#include <limits>

#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// The first tag for which scores[tag] + bonus[tag * stride] is highest.
int64_t best_tag(const float* scores, const float* bonus, int64_t stride, int64_t tags) {
  int64_t best = 0;
  for (int64_t tag = 1; tag < tags; ++tag) {
    if (scores[tag] + bonus[tag * stride] > scores[best] + bonus[best * stride]) best = tag;
  }
  return best;
}

// The way forward keeps only scores. The way back finds each step's best predecessor again, for one tag alone.
float decode(const ViterbiArguments& crf, int64_t begin, int64_t end) {
  const int64_t tags = crf.tags;
  for (int64_t row = begin; row < end; ++row) {
    float* const scores = crf.reached + row * tags;
    for_vectors(tags, [&](int64_t to, Lanes lanes) {
      Vec best = row == begin ? load(crf.first + to, lanes) : splat(-std::numeric_limits<float>::infinity());
      for (int64_t from = 0; from < tags && row > begin; ++from) {
        best = max(best, scores[from - tags] + load(crf.transitions + from * tags + to, lanes));
      }
      store(scores + to, best + load(crf.emissions + row * tags + to, lanes), lanes);
    });
  }
  const float* const final = crf.reached + (end - 1) * tags;
  const int64_t last = crf.path[end - 1] = best_tag(final, crf.last, 1, tags);
  for (int64_t row = end - 2; row >= begin; --row) {
    crf.path[row] = best_tag(crf.reached + row * tags, crf.transitions + crf.path[row + 1], tags, tags);
  }
  return final[last] + crf.last[last];
}

}  // namespace

void lengths(const LengthsArguments& groups, Team& team) {
  int64_t start = integer_at(groups.offsets, groups.type, 0);
  if (start != 0) return team.refuse(kBadOffsets);
  for (int64_t group = 0; group < groups.count; ++group) {
    const int64_t end = integer_at(groups.offsets, groups.type, group + 1);
    if (end < start) return team.refuse(kBadOffsets);
    groups.lengths[group] = end - start;
    start = end;
  }
  if (start != groups.rows) team.refuse(kBadOffsets);
}

void viterbi(const ViterbiArguments& crf, Team& team) {
  crf.starts[0] = 0;
  for (int64_t s = 0; s < crf.count; ++s) {
    const int64_t length = integer_at(crf.lengths, crf.length_type, s);
    if (length < 0 || length > crf.rows - crf.starts[s]) return team.refuse(kBadLength);
    crf.starts[s + 1] = crf.starts[s] + length;
  }
  if (crf.starts[crf.count] != crf.rows) return team.refuse(kBadLength);

  team.for_ranges(crf.count, 1, [&](int64_t s, int64_t) {
    crf.scores[s] = crf.starts[s] < crf.starts[s + 1] ? decode(crf, crf.starts[s], crf.starts[s + 1]) : 0;
  });
}

EXPORT_KERNEL(lengths, LengthsArguments)
EXPORT_KERNEL(viterbi, ViterbiArguments)

}  // namespace oarlock::OARLOCK_ISA
