#pragma once

#include "engine/store/local_store.h"
#include "peersync/gateway/gateway.h"
#include "peersync/replication/replicator.h"

// An inventory lists a site's versions in a form that can be compared with another site's.
//
// verify() walks this site's inventory and a peer's side by side, a page at a time. An xlfs peer
// makes its own inventory and sends it, while MinIO's is read through S3. Neither site is changed,
// and both may be in use meanwhile.
namespace xlfs {

struct VersionSummary {
  VersionId id;
  Timestamp stamp;
  bool delete_marker = false;
  uint64_t size_bytes = 0;
  std::string etag;
  // Two digests. `bytes` is empty unless the check is deep and the bytes could be read.
  std::string metadata;
  std::string bytes;
  // The version was removed, and some peer has yet to be told.
  bool is_removed = false;
  // The site knows that the other site lacks the version, or its last change.
  bool is_owed = false;
};

struct KeySummary {
  std::string key;
  // Newest first.
  std::vector<VersionSummary> versions;
};

struct BucketList {
  std::vector<std::string> names;
  // Whether the site has anything left to send to the other.
  bool owes_any = false;
};

struct InventoryOptions {
  bool deep = false;
  // Is polled. If it gives true, the call fails with kUnavailable.
  std::function<bool()> cancelled;
};

// For one thread at a time.
class KeyInventory {
 public:
  virtual ~KeyInventory() = default;
  virtual Result<BucketList> buckets() = 0;
  // Gives the next few keys after `after`, in order, and none at the end.
  virtual Result<std::vector<KeySummary>> page(const std::string& bucket,
                                               const std::string& after) = 0;
  // The summary has no versions if there is no such key.
  virtual Result<KeySummary> one(const std::string& bucket, const std::string& key) = 0;
};

// Lists this site, less what such a peer is never sent. The references must outlive the result.
std::unique_ptr<KeyInventory> local_inventory(LocalStore& store, Replicator& replicator,
                                              const Uuid& peer, bool peer_is_xlfs,
                                              InventoryOptions options);
std::unique_ptr<KeyInventory> xlfs_inventory(PeerClient& peer, const Uuid& own_id,
                                             InventoryOptions options);
std::unique_ptr<KeyInventory> minio_inventory(PeerClient& peer, InventoryOptions options);

// Serves a peer's xlfs_inventory().
void add_inventory_route(Gateway& gateway, LocalStore& store, Replicator& replicator);

// A digest of the user metadata that a MinIO site keeps and lists, in any letter case.
std::string portable_metadata(const Metadata& user);

}  // namespace xlfs
