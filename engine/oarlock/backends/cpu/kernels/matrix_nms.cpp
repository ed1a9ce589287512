// Matrix NMS: better boxes of the same class lower a box's score, the less so the more they are overlapped themselves.

#include <cmath>

#include "boxes.h"
#include "detection_arguments.h"
#include "ranking.h"

namespace oarlock::OARLOCK_ISA {
namespace {

// The factor for the next box's score. `worst` has each listed box's largest IoU with a better one, and gets this one's.
float decay(const MatrixNmsArguments& matrix, const BoxList& better, const float* box, float* worst) {
  const float sigma = matrix.sigma;
  Vec largest{}, least = splat(matrix.gaussian ? 0.f : 1.f);
  for (int64_t first = 0; first < better.size(); first += kLanes) {
    const auto [touching, iou] = better.overlaps(box, first);
    const Vec excuse = load(worst + first, Lanes(better.size() - first));
    const Vec term = matrix.gaussian ? (excuse * excuse - iou * iou) * sigma : (1.f - iou) / (1.f - excuse);
    largest = touching ? max(iou, largest) : largest;
    least = touching ? min(term, least) : least;
  }
  worst[better.size()] = fold(largest, max);
  return matrix.gaussian ? std::exp(fold(least, min)) : fold(least, min);
}

void detect(const MatrixNmsArguments& matrix, int64_t picture) {
  const SuppressArguments& nms = matrix.nms;
  const float* const boxes = nms.boxes + picture * nms.count * 4;
  int64_t* const scratch = nms.scratch + picture * (4 * nms.per_picture + 4 + 4 * nms.count);
  int64_t* const keys = scratch + 4 * nms.per_picture + 2;
  float* const worst = reinterpret_cast<float*>(keys + nms.count + 1);
  const int64_t per_class = nms.per_class < 0 ? nms.count : std::min(nms.per_class, nms.count);

  // Of equal scores, the one that was judged first wins. The low half of a key is its place in [classes, count].
  Best<WideKey> detections(scratch, nms.per_picture, 2 * nms.per_picture + 1);
  uint32_t judged = 0;
  for (int64_t label = 0; label < nms.classes; ++label) {
    if (label == nms.background) continue;
    const float* const scores = nms.scores + picture * nms.picture_stride + label * nms.class_stride;
    Best<Key> best(keys, per_class, nms.count + 1);
    for (int64_t box = 0, count = nms.count; box < count; ++box) {
      if (scores[box] > float(nms.score_threshold)) best.offer(key_of(scores[box], box));
    }
    BoxList better(worst + nms.count, per_class, nms.pixels);
    for (int64_t index = 0, count = best.sort(); index < count; ++index) {
      const int64_t box = place_of(best[index]);
      const float score = scores[box] * decay(matrix, better, boxes + box * 4, worst);
      better.add(boxes + box * 4);
      if (score > float(nms.threshold)) detections.offer(WideKey(key_of(score, judged++)) << 64 | (label * nms.count + box));
    }
  }

  const int64_t found = nms.found[picture] = detections.sort();
  for (int64_t index = 0; index < found; ++index) {
    const int64_t place = int64_t(detections[index]), box = place % nms.count;
    float* const row = nms.rows + (picture * nms.per_picture + index) * 6;
    row[0] = place / nms.count;
    row[1] = score_of(detections[index] >> 64);
    std::copy_n(boxes + box * 4, 4, row + 2);
    nms.places[picture * nms.per_picture + index] = picture * nms.count + box;
  }
}

}  // namespace

void matrix_nms(const MatrixNmsArguments& matrix, Team& team) {
  if (matrix.nms.classes * matrix.nms.count > UINT32_MAX) return team.refuse(kTooManyScores);
  team.for_ranges(matrix.nms.pictures, 1, [&](int64_t picture, int64_t) { detect(matrix, picture); });
}

EXPORT_KERNEL(matrix_nms, MatrixNmsArguments)

}  // namespace oarlock::OARLOCK_ISA
