#pragma once

#include "catalog/replica/file_check.h"

namespace xlfs::catalog {

// Every file that one version of a table or view names, in any of its snapshots. For one thread at
// a time.
class NamedFiles {
 public:
  // Reads only the manifests that the last call did not.
  void gather(const BucketFiles& files, const Entry& version);

  bool contains(std::string_view key) const { return keys_.contains(hash_of(key)); }
  // Whether the head of every branch and tag could be followed to its end.
  bool is_complete() const { return is_complete_; }

  // Frees the names, and keeps only what stays_home() needs.
  void shrink();
  // Whether this version was gathered, and names no file outside its own location.
  bool stays_home(const Entry& version) const;

 private:
  using Manifests = std::unordered_map<KeyHash, std::vector<KeyHash>>;

  Result<void> add_snapshot(const BucketFiles& files, const iceberg::Snapshot& snapshot,
                            Manifests& earlier);
  Result<void> add_manifest(const BucketFiles& files, const iceberg::NamedFile& manifest,
                            Manifests& earlier);
  KeyHash add(const std::string& key);

  std::string metadata_key_;
  std::string home_;
  bool strays_ = false;
  bool is_complete_ = false;
  std::unordered_set<KeyHash> keys_;
  Manifests manifests_;
};

}  // namespace xlfs::catalog
