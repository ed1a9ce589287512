// The process's one pool of kernel threads, and the entry point that runs a launch list on it.

#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <memory>
#include <mutex>
#include <utility>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "../../launch.h"
#include "team.h"

namespace oarlock {
namespace {

constexpr int kMaxWorkers = 255;

// Long enough to bridge a small kernel that runs on one thread, and short enough not to eat a container's CPU quota.
constexpr std::chrono::microseconds kSpinTime{100};

// Denormal numbers are a hundred times slower on some processors, and mean nothing to a network.
class FlushDenormals {
 public:
  FlushDenormals() : saved_(mode()) { set_mode(saved_ | kFlush); }
  ~FlushDenormals() { set_mode(saved_); }

 private:
#if defined(__x86_64__)
  static constexpr uint64_t kFlush = 0x8040;  // MXCSR: flush to zero, denormals are zero
  static uint64_t mode() { return _mm_getcsr(); }
  static void set_mode(uint64_t value) { _mm_setcsr(value); }
#elif defined(__aarch64__)
  static constexpr uint64_t kFlush = 1 << 24;  // FPCR.FZ
  static uint64_t mode() {
    uint64_t value;
    asm volatile("mrs %0, fpcr" : "=r"(value));
    return value;
  }
  static void set_mode(uint64_t value) { asm volatile("msr fpcr, %0" : : "r"(value)); }
#else
  static constexpr uint64_t kFlush = 0;
  static uint64_t mode() { return 0; }
  static void set_mode(uint64_t) {}
#endif
  uint64_t saved_;
};

// Returns whether the condition came true within the spin time.
template <class Condition>
bool spin_until(const Condition& condition) {
  if (condition()) return true;
  const auto deadline = std::chrono::steady_clock::now() + kSpinTime;
  do {
    for (int turn = 0; turn < 16; ++turn) {
      if (condition()) return true;
#if defined(__x86_64__)
      _mm_pause();
#endif
    }
  } while (std::chrono::steady_clock::now() < deadline);
  return false;
}

// Lets one thread wait for a condition on atomics: it spins first, so a prompt hand-off makes no system call.
class Bell {
 public:
  template <class Condition>
  void wait(const Condition& condition) {
    if (spin_until(condition)) return;
    std::unique_lock lock(mutex_);
    while (true) {
      asleep_ = true;
      if (condition()) break;
      rung_.wait(lock);
      // The job may have been withdrawn during the wake-up. Another usually follows at once.
      lock.unlock();
      const bool met = spin_until(condition);
      lock.lock();
      if (met) break;
    }
    asleep_ = false;
  }

  void ring() {
    if (!asleep_ || !asleep_.exchange(false)) return;
    {
      std::lock_guard lock(mutex_);
    }
    rung_.notify_one();
  }

 private:
  std::atomic<bool> asleep_{false};
  std::mutex mutex_;
  std::condition_variable rung_;
};

// On small pages, a block that should just fit the second-level cache falls unevenly on its sets, and misses the TLB.
float* map_workspace() {
  constexpr size_t kHugePage = 2 << 20, kBytes = (kWorkspaceFloats + kChainFloats) * sizeof(float);
  size_t room = kBytes + kHugePage;
  void* memory = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
  std::align(kHugePage, kBytes, memory, room);
#if defined(MADV_HUGEPAGE)
  madvise(memory, kBytes, MADV_HUGEPAGE);
#endif
  return static_cast<float*>(memory);
}

struct Job {
  Team::Work work;
  const void* closure;
  int participants;
  TaskRange ranges[kMaxParticipants];
};

class alignas(64) Worker {
 public:
  bool start() {
    if (!workspace_) workspace_ = map_workspace();
    if (!workspace_) return false;
    // Signals are for the application's threads. A new thread inherits its creator's mask.
    sigset_t all, saved;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &saved);
    pthread_t thread;
    const auto main = [](void* self) -> void* { static_cast<Worker*>(self)->serve(); };
    const bool started = pthread_create(&thread, nullptr, main, this) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    if (!started) return false;
    pthread_setname_np(thread, "oarlock-kernel");
    pthread_detach(thread);
    return true;
  }

  bool claim() { return change(kIdle, kClaimed); }

  void offer(Job* job, int participant) {
    job_ = job;
    participant_ = participant;
    state_ = kOffered;
    offered_.ring();
  }

  // Withdraws the offer if the thread has not woken yet. Otherwise waits for its last task.
  void release() {
    if (change(kOffered, kIdle)) return;
    finished_.wait([&] { return state_ == kFinished; });
    state_ = kIdle;
  }

 private:
  enum State { kIdle, kClaimed, kOffered, kWorking, kFinished };

  bool change(State from, State to) { return state_.compare_exchange_strong(from, to); }

  [[noreturn]] void serve() {
    const FlushDenormals flush;
    while (true) {
      offered_.wait([&] { return state_ == kOffered; });
      if (!change(kOffered, kWorking)) continue;
      Tasks tasks(job_->ranges, job_->participants, participant_, workspace_);
      job_->work(job_->closure, tasks);
      state_ = kFinished;
      finished_.ring();
    }
  }

  std::atomic<State> state_{kIdle};
  Job* job_ = nullptr;
  int participant_ = 0;
  float* workspace_ = nullptr;
  Bell offered_, finished_;
};

class Pool {
 public:
  // Starts the threads that are missing. If the system refuses one, the pool makes do with those that it has.
  void start_workers(int count) {
    count = std::min(count, kMaxWorkers);
    if (started_ >= count) return;
    std::lock_guard lock(mutex_);
    while (started_ < count && workers_[started_].start()) ++started_;
  }

  // Claims up to `wanted` idle workers, while fewer than `limit` threads compute.
  int claim(Worker** claimed, int wanted, int limit) {
    int count = 0;
    for (int index = 0, end = std::min<int>(started_, limit - 1); index < end && count < wanted; ++index) {
      if (computing >= limit) break;
      if (!workers_[index].claim()) continue;
      claimed[count++] = &workers_[index];
      ++computing;
    }
    return count;
  }

  // Callers' workspaces belong to the pool, not to their threads: there are as many as have ever run at once.
  float* borrow_workspace() {
    std::lock_guard lock(mutex_);
    if (!spare_) return map_workspace();
    return reinterpret_cast<float*>(std::exchange(spare_, spare_->next));
  }

  void return_workspace(float* workspace) {
    std::lock_guard lock(mutex_);
    spare_ = new (workspace) Spare{spare_};
  }

  std::atomic<int> computing{0};  // callers inside a launch list, and the workers that they hold

 private:
  struct Spare {
    Spare* next;
  };

  std::mutex mutex_;
  Spare* spare_ = nullptr;
  std::atomic<int> started_{0};
  Worker workers_[kMaxWorkers];
};

std::atomic<int> thread_count{1};

// Never destroyed, since its threads outlive main(). The child of a fork has none of them, and starts afresh.
Pool* const pool = [] {
  pthread_atfork(nullptr, nullptr, [] { new (pool) Pool; });
  return new Pool;
}();

int launch_on_cpu(void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, void* stream,
                  void** parameters, void**) {
  Team& team = *static_cast<Team*>(stream);
  reinterpret_cast<void (*)(const void*, Team&)>(function)(parameters[0], team);
  return team.status();
}

}  // namespace

bool Tasks::take(int64_t& task) {
  for (int step = 0; step < participants_; ++step) {
    const bool own = step == 0;
    std::atomic<uint64_t>& bounds = ranges_[own ? self_ : (self_ + step) % participants_].bounds;
    uint64_t seen = bounds.load(std::memory_order_relaxed);
    while (uint32_t(seen) < seen >> 32) {
      if (!bounds.compare_exchange_weak(seen, own ? seen + 1 : seen - (1ull << 32), std::memory_order_relaxed))
        continue;
      task = own ? uint32_t(seen) : (seen >> 32) - 1;
      return true;
    }
  }
  return false;
}

void Team::run(int64_t count, Work work, const void* closure) {
  Worker* helpers[kMaxParticipants];
  const int wanted = count <= UINT32_MAX ? std::min<int64_t>(size_, count) - 1 : 0;
  const int helper_count = wanted > 0 ? pool->claim(helpers, wanted, thread_count) : 0;
  if (helper_count == 0) {
    Tasks tasks(count, workspace_);
    return work(closure, tasks);
  }

  Job job;
  job.work = work;
  job.closure = closure;
  job.participants = helper_count + 1;
  for (int index = 0; index < job.participants; ++index) {
    const uint64_t begin = count * index / job.participants, end = count * (index + 1) / job.participants;
    job.ranges[index].bounds.store(end << 32 | begin, std::memory_order_relaxed);
  }
  for (int index = 0; index < helper_count; ++index) helpers[index]->offer(&job, index + 1);
  Tasks tasks(job.ranges, job.participants, 0, workspace_);
  work(closure, tasks);
  for (int index = 0; index < helper_count; ++index) helpers[index]->release();
  pool->computing -= helper_count;
}

// Sets how many threads may compute at once, callers included.
OARLOCK_EXPORT void oarlock_set_thread_count(int count) { thread_count = std::max(count, 1); }

// Runs a launch list of CPU kernels on at most `thread_cap` threads.
OARLOCK_EXPORT int oarlock_run_on_cpu(const int64_t* words, int64_t record_count, int thread_cap, Control* control) {
  pool->start_workers(thread_count - 1);
  float* workspace = pool->borrow_workspace();
  if (!workspace) return kOutOfMemory;
  const FlushDenormals flush;
  Team team(std::clamp(std::min<int>(thread_cap, thread_count), 1, kMaxParticipants), workspace);
  ++pool->computing;
  const int status = oarlock_run(words, record_count, launch_on_cpu, &team, control);
  --pool->computing;
  pool->return_workspace(workspace);
  return status;
}

OARLOCK_EXPORT int oarlock_has_bfloat16() {
#if defined(__x86_64__)
  return __builtin_cpu_supports("avx512bf16") != 0;
#else
  return 0;
#endif
}

// 2 if this processor runs the AVX-512 build, 1 if it runs the AVX2 build, and 0 otherwise.
OARLOCK_EXPORT int oarlock_instruction_set() {
#if defined(__x86_64__)
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 0;
  const bool avx512 = __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
                      __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512vl");
  return avx512 ? 2 : 1;
#else
  return 0;
#endif
}

}  // namespace oarlock
