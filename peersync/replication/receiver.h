#pragma once

#include <mutex>

#include "engine/fence.h"
#include "engine/store/local_store.h"
#include "peersync/api/gateway.h"
#include "peersync/replication/history_cache.h"
#include "peersync/replication/ledgers.h"
#include "peersync/replication/replicator.h"
#include "peersync/replication/wire.h"

namespace xlfs {

// Stores what xlfs peers send. Thread-safe.
class Receiver {
 public:
  Receiver(LocalStore& store, Fence& fence, Ledgers& ledgers, DeletionCheck check)
      : store_(store), fence_(fence), ledgers_(ledgers), deletion_check_(std::move(check)) {}

  void add_routes(Gateway& gateway);
  // Lets go of parts that no peer has mentioned for this long.
  void drop_waiting(std::chrono::seconds age);
  Tally received();

 private:
  using Operations = std::vector<Operation>;
  using Parts = std::map<PartId, PartPtr>;

  struct Waiting {
    PartPtr part;
    std::chrono::steady_clock::time_point used_at;
  };

  Result<http::Response> receive_versions(const Call& call);
  Result<http::Response> receive_part(Call& call);
  Result<http::Response> receive_notice(const Call& call);

  // Empty if there is nothing to commit; `answer` then says why.
  Result<Operations> plan(wire::Entry& entry, HistoryCache& histories, Parts& known,
                          wire::Answer& answer);
  Result<Operations> plan_version(wire::Entry& entry, HistoryCache& histories, Parts& known,
                                  wire::Answer& answer);
  void find_parts(const wire::Entry& entry, HistoryCache& histories, Parts& known);
  Result<void> commit(std::span<const wire::Entry> entries, std::span<const Operations> operations);

  PartPtr waiting_part(const PartId& id);
  Result<void> keep_waiting(const PartPtr& part);

  LocalStore& store_;
  Fence& fence_;
  Ledgers& ledgers_;
  const DeletionCheck deletion_check_;
  std::mutex mutex_;
  Tally received_;
  // Parts of versions that are still arriving.
  std::map<PartId, Waiting> waiting_;
};

}  // namespace xlfs
