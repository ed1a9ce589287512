// Region proposals. The best anchors are moved and judged one by one, until the picture has its fill.

#include <cmath>

#include "boxes.h"
#include "detection_arguments.h"
#include "ranking.h"

namespace oarlock::OARLOCK_ISA {
namespace {

constexpr float kMaxGrowth = 4.13516656f;  // log(1000 / 16)

// Moves an anchor and clips it to the picture. Returns whether the box is large enough, which one with NaN is not.
bool move_anchor(const ProposalsArguments& rpn, int64_t picture, int64_t place, float* box) {
  const float *const anchor = rpn.anchors + place * 4, *const variance = rpn.variances + place * 4;
  const float *const delta = rpn.deltas + (picture * rpn.count + place) * 4, extra = rpn.pixels;
  const float* const size = rpn.sizes + picture * rpn.sizes_stride;
  for (int axis = 0; axis < 2; ++axis) {
    const float extent = anchor[axis + 2] - anchor[axis] + extra, end = size[1 - axis];
    const float centre = delta[axis] * variance[axis] * extent + (anchor[axis] + extent / 2);
    const float half = std::exp(std::min(delta[axis + 2] * variance[axis + 2], kMaxGrowth)) * extent / 2;
    box[axis] = std::max(std::min(centre - half, end - extra), 0.f);
    box[axis + 2] = std::max(std::min(centre + half - extra, end - extra), 0.f);
    const float side = box[axis + 2] - box[axis];
    if (!((rpn.scaled ? side / size[2] : side) + extra >= std::max<float>(rpn.min_size, 1))) return false;
    if (std::isnan(end) || (rpn.pixels && box[axis] + (side + 1) / 2 > end)) return false;
  }
  return true;
}

bool clashes(const BoxList& kept, const float* box, float threshold) {
  for (int64_t first = 0; first < kept.size(); first += kLanes) {
    const auto [touching, iou] = kept.overlaps(box, first);
    if (lanes_above(touching & ~(iou <= threshold) ? splat(1.f) : Vec{}, 0)) return true;
  }
  return false;
}

void propose(const ProposalsArguments& rpn, int64_t picture) {
  const float* const scores = rpn.scores + picture * rpn.count;
  const auto score = [&](int64_t place) { return std::isnan(scores[place]) ? -INFINITY : scores[place]; };
  int64_t* const scratch = rpn.scratch + picture * (5 * rpn.candidates + 1);
  Best<Key> best(scratch, rpn.candidates, 2 * rpn.candidates + 1);
  for (int64_t place = 0, count = rpn.count; place < count; ++place) best.offer(key_of(score(place), place));

  BoxList kept(scratch + 2 * rpn.candidates + 1, rpn.candidates, rpn.pixels);
  float *const boxes = rpn.boxes + picture * rpn.room * 4, *const kept_scores = rpn.kept_scores + picture * rpn.room;
  float threshold = rpn.threshold;
  // A picture with no proposal gets one of zeros.
  std::fill_n(boxes, 4, kept_scores[0] = 0);
  for (int64_t index = 0, count = best.sort(); index < count && kept.size() < rpn.room; ++index) {
    float box[4];
    const int64_t place = place_of(best[index]);
    if (!move_anchor(rpn, picture, place, box) || (rpn.threshold > 0 && clashes(kept, box, threshold))) continue;
    std::copy_n(box, 4, boxes + kept.size() * 4);
    kept_scores[kept.size()] = score(place);
    kept.add(box);
    if (rpn.eta < 1 && threshold > 0.5f) threshold *= float(rpn.eta);
  }
  rpn.found[picture] = std::max<int64_t>(kept.size(), 1);
}

}  // namespace

void proposals(const ProposalsArguments& rpn, Team& team) {
  if (rpn.count > INT32_MAX) return team.refuse(kTooManyScores);
  team.for_ranges(rpn.pictures, 1, [&](int64_t picture, int64_t) { propose(rpn, picture); });
}

EXPORT_KERNEL(proposals, ProposalsArguments)

}  // namespace oarlock::OARLOCK_ISA
