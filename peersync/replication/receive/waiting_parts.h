#pragma once

#include <mutex>

#include "engine/api/object.h"

namespace xlfs {

// The parts that peers have sent ahead of their versions. Thread-safe.
class WaitingParts {
 public:
  // Fails with kBusy if too many are waiting.
  Result<void> add(const PartPtr& part);
  // Null if it is not here. Otherwise the part counts as mentioned now.
  PartPtr find(const PartId& id);
  void remove(const PartId& id);
  // Lets go of the parts that no peer has mentioned for this long.
  void drop_older_than(std::chrono::seconds age);

 private:
  struct Waiting {
    PartPtr part;
    SteadyTime mentioned_at;
  };

  std::mutex mutex_;
  std::map<PartId, Waiting> waiting_;
};

}  // namespace xlfs
