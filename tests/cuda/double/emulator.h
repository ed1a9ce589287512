// What a kernel built for the host may ask of the emulator.
#pragma once

#include <stdint.h>

#define EXPORT extern "C" __attribute__((visibility("default")))

struct Index {
  unsigned x, y, z;
};

// Exported beside each kernel, as NAME_description.
struct KernelDescription {
  const char* arguments;
  int64_t argument_bytes;
  int64_t max_threads;
  void* entry;
  // Shared memory is the library's static storage.
  char* shared_begin;
  char* shared_end;
};

// One lane's part in an instruction that a whole warp executes together.
enum Collective { SHUFFLE_XOR, LOAD_MATRICES, LOAD_MATRICES_TRANSPOSED, MMA_K8, MMA_K16 };
struct LaneOperands {
  const void* address;
  uint64_t shuffled;
  unsigned a[4], b[2];
  float sum[4];
};

EXPORT void emulate_barrier(int line);
EXPORT void emulate_collective(Collective collective, LaneOperands* operands);
EXPORT void emulate_copy(void* shared, const void* global, bool valid);
EXPORT void emulate_commit();
EXPORT void emulate_wait(int pending);
EXPORT __attribute__((noreturn)) void emulate_misaligned();
