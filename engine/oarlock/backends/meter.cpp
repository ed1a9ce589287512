// An allocator for NumPy's arrays that asks before it takes more than it has been granted. See runtime/meter.py.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdlib>
#include <cstring>

#include "launch.h"

namespace {

// Returns how many more bytes are granted: at least those that are lacking, or none.
using Grant = int64_t (*)(int64_t lacking);

constexpr size_t kLargest = size_t{1} << 62;
constexpr int64_t kArrayObjectBytes = 128;  // What Python spends on an array, however small.

struct Meter {
  Grant grant;
  int64_t spare;
  int64_t run;
};

// Precedes each allocation. An array may outlive its run, and then gives nothing back to a later one.
struct alignas(std::max_align_t) Header {
  int64_t size;
  int64_t run;
};

std::atomic<int64_t> runs{0};
thread_local Meter meter{};

void* allocate(size_t size, bool zeroed) {
  if (size > kLargest) return nullptr;
  const int64_t cost = size + kArrayObjectBytes;
  if (meter.grant && cost > meter.spare) {
    meter.spare += meter.grant(cost - meter.spare);
    if (cost > meter.spare) return nullptr;
  }
  void* memory = zeroed ? std::calloc(1, sizeof(Header) + size) : std::malloc(sizeof(Header) + size);
  if (!memory) return nullptr;
  meter.spare -= cost;
  Header* header = static_cast<Header*>(memory);
  *header = {static_cast<int64_t>(size), meter.run};
  return header + 1;
}

void release(void*, void* data, size_t) {
  if (!data) return;
  Header* header = static_cast<Header*>(data) - 1;
  if (header->run == meter.run) meter.spare += header->size + kArrayObjectBytes;
  std::free(header);
}

void* allocate_plain(void*, size_t size) { return allocate(size, false); }

void* allocate_zeroed(void*, size_t count, size_t item_size) {
  size_t size;
  return __builtin_mul_overflow(count, item_size, &size) ? nullptr : allocate(size, true);
}

void* reallocate(void*, void* data, size_t size) {
  void* moved = allocate(size, false);
  if (moved && data) {
    std::memcpy(moved, data, std::min<size_t>(size, (static_cast<Header*>(data) - 1)->size));
    release(nullptr, data, 0);
  }
  return moved;
}

}  // namespace

// NumPy's PyDataMem_Handler, version 1.
struct NumpyHandler {
  char name[127];
  uint8_t version;
  void* context;
  void* (*malloc)(void*, size_t);
  void* (*calloc)(void*, size_t, size_t);
  void* (*realloc)(void*, void*, size_t);
  void (*free)(void*, void*, size_t);
};

OARLOCK_EXPORT const NumpyHandler oarlock_metered_handler{"oarlock",       1,          nullptr, allocate_plain,
                                                          allocate_zeroed, reallocate, release};

// Starts the calling thread's count afresh. Without `grant`, nothing is refused.
OARLOCK_EXPORT void oarlock_start_meter(Grant grant, int64_t spare) { meter = {grant, spare, ++runs}; }
