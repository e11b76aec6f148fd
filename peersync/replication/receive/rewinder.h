#pragma once

#include "engine/api/fence.h"
#include "peersync/replication/send/cut_waiters.h"

namespace xlfs {

// When this site has learned of a new term: asks the term's judge about the versions here that it
// may lack, and moves those that are stranded out of the live tree. Thread-safe.
class Rewinder {
 public:
  // The references must outlive it.
  Rewinder(LinkEnvironment& site, Fence& fence, std::function<Links()> links);

  // Why the last attempt failed, or "".
  std::string error();

 private:
  class Pass;

  void run(const std::stop_token& stop);
  Result<void> rewind(const std::stop_token& stop);

  LinkEnvironment& site_;
  Fence& fence_;
  const std::function<Links()> links_;
  std::mutex mutex_;
  std::string error_;
  std::jthread thread_;
};

}  // namespace xlfs
