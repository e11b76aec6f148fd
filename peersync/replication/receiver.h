#pragma once

#include <mutex>

#include "engine/fence.h"
#include "engine/store/local_store.h"
#include "peersync/api/gateway.h"
#include "peersync/replication/wire.h"

namespace xlfs {

// Stores what xlfs peers send. Thread-safe.
class Receiver {
 public:
  Receiver(LocalStore& store, Fence& fence) : store_(store), fence_(fence) {}

  void add_routes(Gateway& gateway);
  // Lets go of parts that no peer has mentioned for an hour.
  void drop_abandoned();

 private:
  using Parts = std::map<PartId, PartPtr>;

  struct Waiting {
    PartPtr part;
    std::chrono::steady_clock::time_point used_at;
  };

  Result<http::Response> receive_versions(const Call& call);
  Result<http::Response> receive_part(Call& call);

  // Empty if there is nothing to commit; `answer` then says why.
  Result<std::optional<Operation>> plan(wire::Entry& entry, const Uuid& sender, Parts& known,
                                        wire::Answer& answer);
  void find_parts(const wire::Entry& entry, std::span<const ObjectVersion> history, Parts& known);
  Result<void> commit(std::span<const wire::Entry> entries,
                      std::span<const std::optional<Operation>> operations);

  PartPtr waiting_part(const PartId& id);
  Result<void> keep_waiting(const PartPtr& part);

  LocalStore& store_;
  Fence& fence_;
  std::mutex mutex_;
  // Parts of versions that are still arriving.
  std::map<PartId, Waiting> waiting_;
};

}  // namespace xlfs
