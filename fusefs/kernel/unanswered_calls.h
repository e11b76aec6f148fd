#pragma once

#include <thread>

#include "fusefs/kernel/dispatcher.h"

namespace xlfs {

// The requests that the last serving process had taken, but not answered. The kernel does not send
// them again, so they are served from kept memory.
class UnansweredCalls {
 public:
  UnansweredCalls(int device, KeptMemory& memory);

  // Serves each on a thread of its own. The destructor waits for them.
  //
  // After a fault, one of them may have caused it. They then start one after the other, and each is
  // marked while it runs. One that is still marked after the next fault is answered with EIO.
  // `is_stuck` says whether some call has stopped all others. Gives how many were answered so.
  size_t serve(const Dispatcher::Serve& serve, bool follows_fault,
               const std::function<bool()>& is_stuck);

 private:
  const int device_;
  std::vector<KeptBlock> calls_;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
