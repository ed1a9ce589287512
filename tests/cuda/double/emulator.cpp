// Runs a CUDA kernel on one host thread: each CUDA thread is a fibre, and blocks take turns.
//
// Kernels are compiled with -fsanitize=thread but linked against this file, which so hears of every load and store.
// It stops a kernel that leaves its allocation, misaligns an access, races on shared memory, reads shared memory that
// nothing wrote, or diverges at a barrier.
#include "emulator.h"

#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include <vector>

// The kernels declare these constant.
extern "C" {
__attribute__((visibility("default"))) Index threadIdx, blockIdx, blockDim, gridDim;
}

namespace {

constexpr int WARP = 32, MAX_THREADS = 1024, NOBODY = -1, SEVERAL = -2;
constexpr uintptr_t PAGE = 4096, GRANULE = 64;
constexpr uintptr_t STACK_BYTES = 64 * 1024 + 192;  // Uneven, to spread the stacks over the cache.

enum State { RUNNABLE, AT_COLLECTIVE, AT_BARRIER, FINISHED };

struct Copy {
  void* shared;
  char bytes[16];
  int group;
};

struct Thread {
  jmp_buf context;
  bool started;
  State state;
  int site;  // A barrier's line, or the collective.
  LaneOperands* operands;
  std::vector<Copy> copies;
  int groups;
};

// Who last touched two bytes of shared memory, and between which barriers.
struct History {
  uint64_t written, read;
  int writer, reader;
};

Thread threads[MAX_THREADS];
alignas(16) char stacks[MAX_THREADS][STACK_BYTES];
jmp_buf scheduler, launcher;
int current;
const KernelDescription* kernel;
const void* arguments;
const char* failure;

uintptr_t device_begin, device_bytes;
const uint8_t* valid_bytes;  // How much of each granule of device memory a kernel may touch.
uintptr_t shared_begin, shared_bytes;
std::vector<History> histories;
uint64_t epoch, block_epoch;
bool check_races;

[[noreturn]] void fail(const char* why) {
  failure = why;
  _longjmp(launcher, 1);
}

void check_shared(uintptr_t offset, uintptr_t size, bool write) {
  for (uintptr_t at = offset / 2; at < (offset + size + 1) / 2; ++at) {
    History& history = histories[at];
    if (history.written == epoch && history.writer != current) fail("a race on shared memory, after a write");
    const bool read_by_another = history.read == epoch && history.reader != current;
    if (write) {
      if (read_by_another) fail("a race on shared memory, after a read");
      history.written = epoch;
      history.writer = current;
    } else {
      if (history.written < block_epoch) fail("a read of shared memory that nothing wrote");
      history.read = epoch;
      history.reader = read_by_another ? SEVERAL : current;
    }
  }
}

inline void check(const void* pointer, uintptr_t size, bool write) {
  const auto address = reinterpret_cast<uintptr_t>(pointer);
  if (address - shared_begin < shared_bytes) {
    if (check_races) check_shared(address - shared_begin, size, write);
  } else if (const uintptr_t first = address - device_begin; first < device_bytes) {
    const uintptr_t last = first + size - 1;
    if (first % GRANULE >= valid_bytes[first / GRANULE] || last % GRANULE >= valid_bytes[last / GRANULE])
      fail(write ? "a write out of bounds" : "a read out of bounds");
    if (size <= 4 && address & (size - 1)) emulate_misaligned();
  } else if (address - reinterpret_cast<uintptr_t>(stacks) >= sizeof stacks &&
             (write || address - reinterpret_cast<uintptr_t>(arguments) >= uintptr_t(kernel->argument_bytes))) {
    fail("an access outside device memory");
  }
}

void yield(State state, int site) {
  Thread& thread = threads[current];
  thread.state = state;
  thread.site = site;
  if (!_setjmp(thread.context)) _longjmp(scheduler, 1);
}

void fibre() {
  for (;;) {
    reinterpret_cast<void (*)(const void*)>(kernel->entry)(arguments);
    yield(FINISHED, 0);
  }
}

// Only a fibre's first start goes through ucontext, whose switches each cost a system call.
[[noreturn]] __attribute__((noinline)) void start(int index) {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {stacks[index], 0, STACK_BYTES};
  makecontext(&context, fibre, 0);
  threads[index].started = true;
  setcontext(&context);
  __builtin_unreachable();
}

__attribute__((noinline)) void resume(int index) {
  threadIdx.x = current = index;
  if (_setjmp(scheduler)) return;
  if (!threads[index].started) start(index);
  _longjmp(threads[index].context, 1);
}

float half_of(unsigned pair, int which) { return __builtin_bit_cast(_Float16, uint16_t(pair >> 16 * which)); }

// The PTX manual's fragments: lane `4 * group + pair` holds elements `2 * pair` and the next of row or column `group`.
void multiply(Thread* lanes, int depth) {
  float a[16][16], b[16][8], product[16][8] = {};
  for (int lane = 0; lane < WARP; ++lane)
    for (int which = 0; which < 2; ++which) {
      const int group = lane / 4, k = lane % 4 * 2 + which;
      for (int i = 0; i < 4; ++i) a[group + i % 2 * 8][k + i / 2 * 8] = half_of(lanes[lane].operands->a[i], which);
      for (int i = 0; i < 2; ++i) b[k + i * 8][group] = half_of(lanes[lane].operands->b[i], which);
    }
  for (int row = 0; row < 16; ++row)
    for (int k = 0; k < depth; ++k)
      for (int column = 0; column < 8; ++column) product[row][column] += a[row][k] * b[k][column];
  for (int lane = 0; lane < WARP; ++lane)
    for (int i = 0; i < 4; ++i) lanes[lane].operands->sum[i] += product[lane / 4 + i / 2 * 8][lane % 4 * 2 + i % 2];
}

void load_matrices(Thread* lanes, bool transposed) {
  uint16_t rows[WARP][8];
  for (int lane = 0; lane < WARP; ++lane) memcpy(rows[lane], lanes[lane].operands->address, 16);
  for (int lane = 0; lane < WARP; ++lane)
    for (int matrix = 0; matrix < 4; ++matrix) {
      const auto* m = rows + 8 * matrix;
      const int group = lane / 4, k = lane % 4 * 2;
      lanes[lane].operands->a[matrix] = transposed ? m[k][group] | unsigned(m[k + 1][group]) << 16
                                                   : m[group][k] | unsigned(m[group][k + 1]) << 16;
    }
}

void shuffle(Thread* lanes) {
  uint64_t values[WARP];
  for (int lane = 0; lane < WARP; ++lane) values[lane] = lanes[lane].operands->shuffled;
  for (int lane = 0; lane < WARP; ++lane) lanes[lane].operands->shuffled = values[lane ^ lanes[lane].operands->a[0]];
}

// Runs a warp as far as it can go alone.
void run_warp(int first, bool reverse) {
  for (Thread* lanes = threads + first;;) {
    for (int lane = 0; lane < WARP; ++lane) resume(first + (reverse ? WARP - 1 - lane : lane));
    for (int lane = 1; lane < WARP; ++lane)
      if (lanes[lane].state != lanes->state || lanes[lane].site != lanes->site) fail("a warp diverges at a barrier");
    if (lanes->state != AT_COLLECTIVE) return;
    if (lanes->site == SHUFFLE_XOR) shuffle(lanes);
    else if (lanes->site == MMA_K8 || lanes->site == MMA_K16) multiply(lanes, lanes->site == MMA_K8 ? 8 : 16);
    else load_matrices(lanes, lanes->site == LOAD_MATRICES_TRANSPOSED);
  }
}

void run_block(bool reverse) {
  const int count = blockDim.x;
  block_epoch = epoch + 1;
  do {
    ++epoch;
    for (int first = 0; first < count; first += WARP) run_warp(reverse ? count - WARP - first : first, reverse);
    for (int first = WARP; first < count; first += WARP)
      if (threads[first].state != threads->state || threads[first].site != threads->site)
        fail("a block diverges at a barrier");
  } while (threads->state != FINISHED);
  for (int index = 0; index < count; ++index)
    if (!threads[index].copies.empty()) fail("a thread ends with copies in flight");
}

void check_chunk(const void* address, bool write) {
  if (reinterpret_cast<uintptr_t>(address) % 16) emulate_misaligned();
  check(address, 16, write);
}

// The host's touches of protected memory, which are noted and then let through.
uintptr_t watched_begin, watched_bytes, touches[256];
int touch_count;
struct sigaction previous_handler;

void on_fault(int, siginfo_t* info, void*) {
  const auto address = reinterpret_cast<uintptr_t>(info->si_addr);
  if (address - watched_begin >= watched_bytes) {
    sigaction(SIGSEGV, &previous_handler, nullptr);
    return;
  }
  touches[__atomic_fetch_add(&touch_count, 1, __ATOMIC_SEQ_CST) & 255] = address;
  mprotect(reinterpret_cast<void*>(address / PAGE * PAGE), PAGE, PROT_READ | PROT_WRITE);
}

}  // namespace

// `visible` holds the addresses that the host is given, and `backing` those at which kernels find the same bytes.
EXPORT void emulator_set_memory(uintptr_t visible, uintptr_t backing, uintptr_t bytes, const uint8_t* valid) {
  watched_begin = visible, device_begin = backing, watched_bytes = device_bytes = bytes, valid_bytes = valid;
  struct sigaction handler = {};
  handler.sa_sigaction = on_fault;
  handler.sa_flags = SA_SIGINFO | SA_ONSTACK;
  sigaction(SIGSEGV, &handler, &previous_handler);
}

// The next protected address that the host has touched, or 0.
EXPORT uintptr_t emulator_next_touch() {
  static int taken;
  return taken == __atomic_load_n(&touch_count, __ATOMIC_SEQ_CST) ? 0 : touches[taken++ & 255];
}

// Blocks are one-dimensional and made of whole warps. Returns null, or what went wrong.
EXPORT const char* emulator_run(const KernelDescription* description, const void* argument_struct, const Index* grid,
                                unsigned block, bool reverse, bool races) {
  kernel = description, arguments = argument_struct, gridDim = *grid, blockDim = {block, 1, 1}, check_races = races;
  shared_begin = reinterpret_cast<uintptr_t>(kernel->shared_begin);
  shared_bytes = kernel->shared_end - kernel->shared_begin;
  if (histories.size() < shared_bytes) histories.resize(shared_bytes, {0, 0, NOBODY, NOBODY});
  if (_setjmp(launcher)) {
    for (Thread& thread : threads) thread.started = false, thread.copies.clear();
    return failure;
  }
  const uint64_t count = uint64_t(grid->x) * grid->y * grid->z;
  for (uint64_t turn = 0; turn < count; ++turn) {
    const uint64_t index = reverse ? count - 1 - turn : turn;
    blockIdx = {unsigned(index % grid->x), unsigned(index / grid->x % grid->y), unsigned(index / grid->x / grid->y)};
    run_block(reverse);
  }
  return nullptr;
}

void emulate_barrier(int line) { yield(AT_BARRIER, line); }

void emulate_misaligned() { fail("a misaligned access"); }

void emulate_collective(Collective collective, LaneOperands* operands) {
  if (collective == LOAD_MATRICES || collective == LOAD_MATRICES_TRANSPOSED) check_chunk(operands->address, false);
  threads[current].operands = operands;
  yield(AT_COLLECTIVE, collective);
}

// A copy may land at any time until it is waited for: it counts as a write at both ends, with NaN in between.
void emulate_copy(void* shared, const void* global, bool valid) {
  Copy copy{shared, {}, threads[current].groups};
  check_chunk(shared, true);
  check_chunk(global, false);
  if (valid) memcpy(copy.bytes, global, 16);
  memset(shared, 0xff, 16);
  threads[current].copies.push_back(copy);
}

void emulate_commit() { ++threads[current].groups; }

void emulate_wait(int pending) {
  std::vector<Copy>& copies = threads[current].copies;
  auto copy = copies.begin();
  for (; copy != copies.end() && copy->group < threads[current].groups - pending; ++copy) {
    check(copy->shared, 16, true);
    memcpy(copy->shared, copy->bytes, 16);
  }
  copies.erase(copies.begin(), copy);
}

#define HOOKS(size)                                                                    \
  EXPORT void __tsan_read##size(void* at) { check(at, size, false); }                  \
  EXPORT void __tsan_write##size(void* at) { check(at, size, true); }                  \
  EXPORT void __tsan_unaligned_read##size(void* at) { check(at, size, false); }        \
  EXPORT void __tsan_unaligned_write##size(void* at) { check(at, size, true); }
HOOKS(1) HOOKS(2) HOOKS(4) HOOKS(8) HOOKS(16)
EXPORT void __tsan_read_range(void* at, uintptr_t size) { check(at, size, false); }
EXPORT void __tsan_write_range(void* at, uintptr_t size) { check(at, size, true); }
EXPORT void __tsan_func_entry(void*) {}
EXPORT void __tsan_func_exit() {}
EXPORT void __tsan_init() {}
