#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/base/result.h"
#include "fusefs/kept/kept_memory.h"

namespace xlfs {

// Serves the kernel's requests, on as many threads as are needed. libfuse's own loop is not used,
// because it can be stopped only by cancelling threads in mid-call, and wakes a thread per request.
//
// Waking a thread costs more than most requests do. So the thread that has answered a request spins
// for a moment to take the next, and the others are woken only while it is in a call that announces
// that it is slow. A short timer wakes another thread if a call turns out slow unannounced, or if
// one thread cannot keep up.
//
// Each thread reads into a block of kept memory, where the next serving process finds the request
// if this one ends without answering it.
class Dispatcher {
 public:
  // `serve` is given the block that holds a request.
  using Serve = std::function<void(const KeptBlock&)>;
  Dispatcher(int device, KeptMemory& memory, Serve serve);
  // Waits for the calls in progress.
  ~Dispatcher();

  Result<void> start();
  // Becomes readable when someone has unmounted the session.
  int ended_fd() const { return ended_; }
  // Takes no more requests, and leaves those in progress in kept memory. It does not wait for them.
  void abandon();
  // Whether a request stays untaken for that long, though there are threads that should be free.
  bool neglects_requests(std::chrono::milliseconds patience) const;

 private:
  void add_thread();
  // Whether the calling thread, which is idle, is no longer needed. If so, the thread must end.
  bool retire();
  void serve();
  // These give the size of the request, or a negative errno, or kRetired if a sleeping thread must
  // end.
  int receive(const KeptBlock& request) const;
  int spin_for_request(const KeptBlock& request);
  int sleep_until_request(const KeptBlock& request);
  // Sets whether the next request wakes one sleeping thread.
  void set_wakeup(bool is_on);
  // A thread calls this before it sleeps or is slow. The last ready thread turns the wakeup on.
  void note_not_ready();
  // The timer runs for as long as requests come.
  void start_timer();
  void on_timer();

  const int device_;
  KeptMemory& memory_;
  const Serve serve_;
  const int ended_;
  const int stop_;
  const int timer_;
  const int poll_;
  std::atomic<uint64_t> requests_taken_ = 0;
  std::atomic<uint64_t> taken_at_timer_ = 0;
  std::atomic<bool> is_timing_ = false;
  // This may still be true after the one-shot wakeup has fired.
  std::atomic<bool> is_wakeup_on_ = true;
  std::atomic<int> idle_threads_ = 0;
  // The threads that are awake, and will soon look for a request.
  std::atomic<int> ready_threads_ = 0;
  std::atomic<bool> stopping_ = false;
  std::atomic<bool> is_abandoned_ = false;

  // Held by the thread that spins. It guards the count of spins to skip after spinning in vain.
  std::mutex spin_mutex_;
  int spins_to_skip_ = 0;
  int spin_backoff_ = 0;

  std::mutex threads_mutex_;
  std::vector<std::jthread> threads_;
  // A thread cannot join itself, so the next one to retire does.
  std::jthread last_retired_;
};

}  // namespace xlfs
