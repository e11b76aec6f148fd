#pragma once

#include "engine/store/local_store.h"
#include "peersync/gateway/gateway.h"
#include "peersync/replication/replicator.h"

namespace xlfs {

// Finds on this site's peers what its own drives have lost. It changes nothing there. Thread-safe.
//
// An xlfs peer gives bytes and histories in sealed calls. A MinIO peer gives bytes through S3, but
// no history, since it lacks the file system's own metadata.
class PeerCopies final : public CopySource, public HistorySource {
 public:
  // The replicator must have started, and must outlive this object and the copies that it gives.
  explicit PeerCopies(Replicator& replicator) : replicator_(replicator) {}

  std::vector<OutsideCopy> find_copies(const std::string& bucket, const std::string& key,
                                       const ObjectVersion& version) override;
  std::optional<OutsideHistory> find_history(const std::string& bucket,
                                             const std::string& key) override;

 private:
  Replicator& replicator_;
};

// Serves the PeerCopies of an xlfs peer. These routes never fetch anything themselves.
void add_copy_routes(Gateway& gateway, LocalStore& store, Replicator& replicator);

// A key's versions as they travel, newest first.
std::string encode_history(std::string_view bucket, std::string_view key,
                           std::span<const ObjectVersion> versions);
Result<std::vector<OutsideHistory::Version>> decode_history(std::string_view bytes);

}  // namespace xlfs
