#include "catalog/replica/named_files.h"

namespace xlfs::catalog {

void NamedFiles::gather(const BucketFiles& files, const Entry& version) {
  if (is_complete_ && version.metadata_key == metadata_key_) return;
  metadata_key_ = version.metadata_key;
  keys_ = {hash_of(metadata_key_)};
  Manifests earlier = std::exchange(manifests_, {});
  const auto document = files.read_document(version.kind, metadata_key_);
  is_complete_ = document.ok();
  if (!document) return;
  for (const std::string& path : document->outline.statistics_files) {
    if (const auto key = files.key_of(path)) keys_.insert(hash_of(*key));
  }
  for (const iceberg::Snapshot& snapshot : document->outline.snapshots) {
    if (!add_snapshot(files, snapshot, earlier) && snapshot.is_head) is_complete_ = false;
  }
}

Result<void> NamedFiles::add_snapshot(const BucketFiles& files, const iceberg::Snapshot& snapshot,
                                      Manifests& earlier) {
  std::vector<iceberg::NamedFile> manifests;
  for (const std::string& path : snapshot.manifests) manifests.push_back({path});
  if (!snapshot.manifest_list.empty()) {
    const std::string key = XLFS_TRY(files.key_of(snapshot.manifest_list));
    keys_.insert(hash_of(key));
    if (snapshot.is_encrypted) return {};
    const std::string bytes = XLFS_TRY(files.read(key));
    manifests = XLFS_TRY(iceberg::read_manifest_list(bytes, snapshot.added_files));
  }
  Result<void> outcome;
  for (const iceberg::NamedFile& manifest : manifests) {
    if (auto added = add_manifest(files, manifest, earlier); !added) outcome = std::move(added);
  }
  return outcome;
}

Result<void> NamedFiles::add_manifest(const BucketFiles& files, const iceberg::NamedFile& manifest,
                                      Manifests& earlier) {
  const std::string key = XLFS_TRY(files.key_of(manifest.path));
  const KeyHash hash = hash_of(key);
  keys_.insert(hash);
  if (manifests_.contains(hash)) return {};
  std::vector<KeyHash> live;
  if (auto known = earlier.extract(hash)) {
    live = std::move(known.mapped());
  } else {
    const std::string bytes = XLFS_TRY(files.read(key));
    for (const auto& file : XLFS_TRY(iceberg::read_manifest(bytes, manifest.entries))) {
      if (const auto inside = files.key_of(file.path)) live.push_back(hash_of(*inside));
    }
  }
  keys_.insert(live.begin(), live.end());
  manifests_[hash] = std::move(live);
  return {};
}

}  // namespace xlfs::catalog
