#pragma once

#include "engine/api/fence.h"
#include "peersync/replication/send/peer_link.h"

namespace xlfs {

// Rewinds this site after it learns of a new term. It asks the term's judge about the versions here
// that the judge may lack, and moves the stranded ones out of the live tree. Thread-safe.
class Rewinder {
 public:
  // The references must outlive the rewinder.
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
