// Multi-class non-maximum suppression.
//
// Only a better box suppresses a box. So the candidates of all classes are judged together, best first, and judging
// stops as soon as the picture has its fill of detections: most candidates are never even sorted.

#include "boxes.h"
#include "detection_arguments.h"
#include "ranking.h"
#include "strided.h"

namespace oarlock::OARLOCK_ISA {
namespace {

struct ClassState {
  int64_t judged;
  int64_t last_kept;
  float threshold;
};

struct Kept {
  Key key;
  int64_t previous;  // of the same class
};

// Coinciding boxes without area have no IoU, and clash.
bool clash(const float* a, const float* b, float extra, float threshold) {
  if (a[0] > b[2] || a[2] < b[0] || a[1] > b[3] || a[3] < b[1]) return false;
  const float shared =
      (std::min(a[2], b[2]) - std::max(a[0], b[0]) + extra) * (std::min(a[3], b[3]) - std::max(a[1], b[1]) + extra);
  return !(shared / (area(a, extra) + area(b, extra) - shared) <= threshold);
}

// Scans the scores in the order that they have in memory, and returns the end of the keys. Their places are in
// [classes, count].
Key* find_candidates(const SuppressArguments& nms, const float* scores, Key* keys) {
  const bool by_class = nms.box_stride == 1;
  const int64_t lines = by_class ? nms.classes : nms.count, length = by_class ? nms.count : nms.classes;
  const float least = nms.score_threshold;
  for (int64_t line = 0; line < lines; ++line) {
    const float* values = scores + line * (by_class ? nms.class_stride : nms.box_stride);
    for_vectors(length, [&](int64_t start, Lanes lanes) INLINE_LAMBDA {
      for (unsigned passing = lanes_above(load(values + start, lanes), least); passing; passing &= passing - 1) {
        const int64_t index = start + std::countr_zero(passing), label = by_class ? line : index;
        if (index >= length || label == nms.background) continue;
        *keys++ = key_of(values[index], label * nms.count + (by_class ? index : line));
      }
    });
  }
  return keys;
}

// `nms` has this picture's count of boxes, the `first` of which has that number among all pictures'.
void suppress_picture(const SuppressArguments& nms, int64_t picture, int64_t first, bool boxes_by_class) {
  const auto box_number = [&](Key key) {
    const int64_t box = first + place_of(key) % nms.count;
    return boxes_by_class ? box * nms.classes + place_of(key) / nms.count : box;
  };
  const float* scores = nms.scores + (boxes_by_class ? first * nms.classes : picture * nms.picture_stride);
  int64_t* scratch = nms.scratch + first * nms.classes + picture * (3 * nms.classes + 2 * nms.per_picture);
  ClassState* const classes = reinterpret_cast<ClassState*>(scratch);
  Kept* const kept = reinterpret_cast<Kept*>(classes + nms.classes);
  Key* next = reinterpret_cast<Key*>(kept + nms.per_picture);
  Key *const end = find_candidates(nms, scores, next), *sorted = next;
  std::fill_n(classes, nms.classes, ClassState{0, -1, float(nms.threshold)});
  const auto box_of = [&](Key key) { return nms.boxes + box_number(key) * 4; };

  int64_t found = 0;
  for (int64_t batch = 2 * nms.per_picture; next < end && found < nms.per_picture; ++next) {
    if (next == sorted) {
      sorted += std::min(batch, end - next);
      std::nth_element(next, sorted, end, std::greater<>());
      std::sort(next, sorted, std::greater<>());
      batch *= 4;
    }
    ClassState& state = classes[place_of(*next) / nms.count];
    if (nms.per_class >= 0 && state.judged++ >= nms.per_class) continue;
    int64_t rival = state.last_kept;
    while (rival >= 0 && !clash(box_of(kept[rival].key), box_of(*next), nms.pixels, state.threshold))
      rival = kept[rival].previous;
    if (rival >= 0) continue;
    kept[found] = {*next, state.last_kept};
    state.last_kept = found++;
    if (nms.eta < 1 && state.threshold > 0.5f) state.threshold *= float(nms.eta);
  }

  const auto label_of = [&](const Kept& box) { return place_of(box.key) / nms.count; };
  std::sort(kept, kept + found, [&](const Kept& a, const Kept& b) {
    if (boxes_by_class) return place_of(a.key) < place_of(b.key);
    return label_of(a) != label_of(b) ? label_of(a) < label_of(b) : a.key > b.key;
  });
  for (int64_t index = 0; index < found; ++index) {
    const int64_t label = label_of(kept[index]), box = place_of(kept[index].key) % nms.count;
    float* row = nms.rows + (picture * nms.per_picture + index) * 6;
    row[0] = label;
    row[1] = scores[label * nms.class_stride + box * nms.box_stride];
    std::copy_n(box_of(kept[index].key), 4, row + 2);
    nms.places[picture * nms.per_picture + index] = box_number(kept[index].key);
  }
  nms.found[picture] = found;
}

}  // namespace

void suppress(const SuppressArguments& nms, Team& team) {
  if (nms.classes * nms.count > UINT32_MAX) return team.refuse(kTooManyScores);
  team.for_ranges(nms.pictures, 1, [&](int64_t picture, int64_t) {
    suppress_picture(nms, picture, picture * nms.count, false);
  });
}

void suppress_by_class(const SuppressByClassArguments& arguments, Team& team) {
  const SuppressArguments& nms = arguments.nms;
  if (nms.classes * nms.count > UINT32_MAX) return team.refuse(kTooManyScores);
  SuppressArguments one = nms;
  int64_t first = 0;
  for (int64_t picture = 0; picture < nms.pictures; ++picture, first += one.count) {
    one.count = integer_at(arguments.counts, arguments.counts_type, picture);
    if (one.count < 0 || one.count > nms.count - first) return team.refuse(kBadLength);
    suppress_picture(one, picture, first, true);
  }
  if (first != nms.count) team.refuse(kBadLength);
}

EXPORT_KERNEL(suppress, SuppressArguments)
EXPORT_KERNEL(suppress_by_class, SuppressByClassArguments)

}  // namespace oarlock::OARLOCK_ISA
