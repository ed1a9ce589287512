#include "launch.h"

#include <algorithm>
#include <chrono>
#include <limits>

namespace {

// The head of a record. The kernel's argument struct follows it.
struct Record {
  int64_t function;
  int64_t grid[3];
  int64_t block[3];
  int64_t shared_bytes;
  int64_t argument_words;
};

// Saturates, so that a grid that is too large is refused by the driver instead of wrapping round to a small one.
unsigned narrow(int64_t size) { return std::min<int64_t>(size, std::numeric_limits<unsigned>::max()); }

double now() { return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count(); }

int run_once(const int64_t* words, int64_t record_count, LaunchFunction launch, void* stream, Control* control,
             double deadline) {
  for (int64_t index = 0; index < record_count; ++index) {
    if (__atomic_load_n(control->cancelled, __ATOMIC_RELAXED) || now() > deadline) return kStopped;
    const Record& record = *reinterpret_cast<const Record*>(words);
    const int64_t* arguments = words + sizeof(Record) / sizeof(int64_t);
    words = arguments + record.argument_words;
    if (record.grid[0] <= 0 || record.grid[1] <= 0 || record.grid[2] <= 0) continue;

    void* parameters[] = {const_cast<int64_t*>(arguments)};
    const int status = launch(reinterpret_cast<void*>(record.function), narrow(record.grid[0]), narrow(record.grid[1]),
                              narrow(record.grid[2]), narrow(record.block[0]), narrow(record.block[1]),
                              narrow(record.block[2]), narrow(record.shared_bytes), stream, parameters, nullptr);
    if (status != 0) {
      control->failed_record = index;
      return status;
    }
  }
  return 0;
}

}  // namespace

int oarlock_run(const int64_t* words, int64_t record_count, LaunchFunction launch, void* stream, Control* control) {
  const double deadline = now() + control->seconds_left;
  if (!control->condition) return run_once(words, record_count, launch, stream, control, deadline);
  for (; *control->condition && control->steps_left > 0; --control->steps_left) {
    if (const int status = run_once(words, record_count, launch, stream, control, deadline)) return status;
  }
  return 0;
}
