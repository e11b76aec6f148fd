#pragma once

#include <list>

#include "engine/api/activity.h"
#include "fusefs/posix/file_system.h"

namespace xlfs {

class KernelCallList;

// One request of the kernel's, from when it is taken until it is answered.
class KernelCall {
 public:
  // `request` must last as long as the call.
  KernelCall(KernelCallList& list, std::string_view request);
  ~KernelCall();
  KernelCall(const KernelCall&) = delete;
  KernelCall& operator=(const KernelCall&) = delete;

  // The call that this thread is serving, or null.
  static KernelCall* current() { return current_; }
  // Makes this the thread's call while `work` runs.
  void serve(const std::function<void()>& work);

  std::string_view request() const { return request_; }
  // The kernel's number for the request, which it never uses again.
  uint64_t unique() const;
  // Call this before an error is sent.
  void note_failure(int error_number);
  // For a call that another thread may answer: a copy, in kept memory too, to hold until then.
  std::shared_ptr<void> outlast_thread();

 private:
  friend class KernelCallList;
  static inline thread_local KernelCall* current_ = nullptr;

  KernelCallList& list_;
  const std::string_view request_;
  const SteadyTime began_ = steady_now();
  std::atomic<const char*> waits_for_ = nullptr;
  // Set if somebody wants to hear of the call.
  std::optional<Act> act_;
  // From outlast_thread(). Set under the mutex of the list.
  std::shared_ptr<void> copy_;
  std::list<const KernelCall*>::iterator place_;
};

// The calls in progress on a mount. Thread-safe.
class KernelCallList {
 public:
  // `watch` may be null.
  KernelCallList(FileSystem& files, ActivityWatch* watch) : files_(files), watch_(watch) {}

  // Those that have taken at least that long so far.
  std::vector<Act> slower_than(std::chrono::nanoseconds time);

 private:
  friend class KernelCall;

  FileSystem& files_;
  ActivityWatch* const watch_;
  std::mutex mutex_;
  std::list<const KernelCall*> calls_;
};

}  // namespace xlfs
