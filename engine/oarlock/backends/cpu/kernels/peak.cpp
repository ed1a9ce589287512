// Multiplies and adds in registers as fast as the processor can: the roof against which a profile is read.

#include "arguments.h"
#include "simd.h"

namespace oarlock::OARLOCK_ISA {

void peak(const PeakArguments& peak, Team& team) {
  constexpr int kChains = 12, kTurns = 20'000;
  team.share(peak.tasks, [](Tasks& tasks) {
    for (int64_t task; tasks.next(task);) {
      Vec sums[kChains];
      const Vec factor = splat(1.f / float(task + 2));
      UNROLL for (int chain = 0; chain < kChains; ++chain)
        sums[chain] = splat(chain);
      for (int turn = 0; turn < kTurns; ++turn) {
        UNROLL for (int chain = 0; chain < kChains; ++chain)
          sums[chain] = fma(sums[chain], factor, factor);
      }
      UNROLL for (int chain = 0; chain < kChains; ++chain)
        store(tasks.workspace + chain * kLanes, sums[chain]);
    }
  });
  *peak.flops = peak.tasks * kTurns * kChains * kLanes * 2;
}

EXPORT_KERNEL(peak, PeakArguments)

}  // namespace oarlock::OARLOCK_ISA
