#pragma once

#include <set>

#include "engine/api/fence.h"
#include "engine/api/site_store.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/tree/history_view.h"

namespace xlfs {

// Whether both are live, with the same bytes and, apart from ctime, the same metadata.
bool same_state(const ObjectVersion& a, const ObjectVersion& b);

// A new version of that key with the bytes and attributes of `then`, but as yet no inode number.
Result<PutVersion> version_like(SiteStore& store, const std::string& bucket, const std::string& key,
                                const ObjectVersion& then, Timestamp now);
// As that, but without the bytes.
PutVersion version_with_metadata_of(const std::string& bucket, const std::string& key,
                                    const ObjectVersion& then, Timestamp now);
PutVersion link_record_version(SiteStore& store, const std::string& bucket, InodeNumber inode,
                               const LinkRecord& record, Timestamp now);

// The keys that putting `then` back may write: its own, and that of its link record.
std::vector<KeyScope> scopes_to_lease(const std::string& bucket, const std::string& key,
                                      const ObjectVersion& then);

// One commit of a restore, in one bucket. The caller holds the lease.
class RestoreBatch {
 public:
  // When a tree is restored, `tree` has the scopes that are going back to `moment`. The references
  // must outlive the batch.
  RestoreBatch(SiteStore& store, InodeIndex& inodes, std::string bucket, Timestamp now,
               std::optional<Moment> moment = {}, std::span<const KeyScope> tree = {});

  void remove(const std::string& key);
  // Adds a version like `then` on top of `now`. The file gets its old inode number and hard links
  // back, unless it lives on, changed, under a name that is not being restored.
  Result<void> put_back(const std::string& key, const ObjectVersion& then,
                        const ObjectVersion& now);
  Result<void> commit();

 private:
  using Names = std::set<std::string>;
  struct Links {
    Names then;
    Names now;
  };

  Result<bool> is_counted_elsewhere(InodeNumber inode, const std::string& key,
                                    const ObjectVersion& then, const Links& links);
  Result<Links> links_of(InodeNumber inode, const std::string& key);
  Result<Names> names_in_record(InodeNumber inode, const ObjectVersion* version);
  Result<bool> may_keep(InodeNumber inode, const std::string& key, const ObjectVersion& then,
                        const Links& links);
  bool is_in_tree(std::string_view key) const;

  SiteStore& store_;
  InodeIndex& inodes_;
  const std::string bucket_;
  const Timestamp now_;
  const std::optional<Moment> moment_;
  const std::span<const KeyScope> tree_;
  Batch batch_;
  std::map<InodeNumber, Names> link_records_;
};

}  // namespace xlfs
