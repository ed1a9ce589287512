// How a kernel shares its work between threads.
//
// A kernel cuts its work into tasks that write different outputs. Each participant starts on its own range of tasks,
// which keeps neighbouring layers' data in one core's cache, and then steals from the ends of the others' ranges.
#pragma once

#include <atomic>
#include <cstdint>

#include "arguments.h"

namespace oarlock {

constexpr int kMaxParticipants = 64;

// Each participant has this much scratch memory, whatever the input's size. Kernels cut their tasks to fit it.
// Most use a small part of it, and pages that are never touched cost nothing.
constexpr int64_t kWorkspaceFloats = 1 << 21;
// This much follows it, for the pictures inside a chain of kernels.
constexpr int64_t kChainFloats = 1 << 19;

// The tasks [begin, end) that a participant has left, as end << 32 | begin.
struct alignas(64) TaskRange {
  std::atomic<uint64_t> bounds;
};

// One participant's source of tasks.
class Tasks {
 public:
  Tasks(int64_t count, float* workspace) : workspace(workspace), count_(count) {}
  Tasks(TaskRange* ranges, int participants, int self, float* workspace)
      : workspace(workspace), ranges_(ranges), participants_(participants), self_(self) {}

  bool next(int64_t& task) { return ranges_ ? take(task) : (task = done_++) < count_; }

  float* const workspace;

 private:
  bool take(int64_t& task);

  TaskRange* ranges_ = nullptr;  // null for a participant that works alone
  int participants_ = 1;
  int self_ = 0;
  int64_t done_ = 0;
  int64_t count_ = 0;
};

// The calling thread, and whichever of the pool's threads are idle when it asks.
class Team {
 public:
  Team(int size, float* workspace) : size_(size), workspace_(workspace) {}

  // The most participants that there can be. It may steer how tasks are cut, but never the order of a sum.
  int size() const { return size_; }

  // Calls body(tasks) once in each participant, and returns when all `count` tasks are done.
  template <class Body>
  void share(int64_t count, const Body& body) {
    if (count <= 0) return;
    run(count, [](const void* closure, Tasks& tasks) { (*static_cast<const Body*>(closure))(tasks); }, &body);
  }

  // Calls body(begin, end) on pieces of [0, count) that hold `grain` items each, but for the last.
  template <class Body>
  void for_ranges(int64_t count, int64_t grain, const Body& body) {
    if (grain < 1) grain = 1;
    share((count + grain - 1) / grain, [&](Tasks& tasks) {
      for (int64_t task; tasks.next(task);)
        body(task * grain, task * grain + grain < count ? task * grain + grain : count);
    });
  }

  // Stops the launch list after this kernel, because of a value in the user's data.
  void refuse(Status reason) { status_.store(reason, std::memory_order_relaxed); }
  Status status() const { return status_.load(std::memory_order_relaxed); }

  using Work = void (*)(const void* closure, Tasks& tasks);

 private:
  void run(int64_t count, Work work, const void* closure);

  int size_;
  float* workspace_;
  std::atomic<Status> status_{kDone};
};

}  // namespace oarlock
