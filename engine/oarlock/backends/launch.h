// The loop that runs a launch list. It is the same for every device: only the launch function differs.
#pragma once

#include <cstdint>

#define OARLOCK_EXPORT extern "C" __attribute__((visibility("default")))

// The signature of cuLaunchKernel.
using LaunchFunction = int (*)(void* function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                               unsigned block_y, unsigned block_z, unsigned shared_bytes, void* stream,
                               void** parameters, void** extra);

// How long a launch list may go on, and where it ended. runtime/control.py mirrors it.
struct Control {
  const int64_t* cancelled;  // another thread may set it at any time
  double seconds_left;
  const bool* condition;  // if there is one, the list is a loop's step, and runs for as long as this is true
  int64_t steps_left;     // counts the loop's steps down; the loop ends at 0, whatever its condition
  int64_t failed_record;
};

// The status of a list that was cancelled or ran out of time. A launch's own statuses are positive.
constexpr int kStopped = -1;

// Launches the records in order, skipping those whose grid is empty. Stops at the first status that is not zero,
// returns it, and sets `failed_record` to that record's index.
OARLOCK_EXPORT int oarlock_run(const int64_t* words, int64_t record_count, LaunchFunction launch, void* stream,
                               Control* control);
