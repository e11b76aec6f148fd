#include "catalog/replica/named_files.h"

namespace xlfs::catalog {

void NamedFiles::gather(const BucketFiles& files, const Entry& version) {
  if (is_complete_ && !keys_.empty() && version.metadata_key == metadata_key_) return;
  metadata_key_ = version.metadata_key;
  strays_ = strays_ || (!home_.empty() && home_ != version.home);
  home_ = version.home;
  keys_.clear();
  add(metadata_key_);
  Manifests earlier = std::exchange(manifests_, {});
  const auto document = files.read_document(version.kind, metadata_key_);
  is_complete_ = document.ok();
  if (!document) return;
  for (const std::string& path : document->outline.statistics_files) {
    if (const auto key = files.key_of(path)) add(*key);
  }
  for (const iceberg::Snapshot& snapshot : document->outline.snapshots) {
    if (!add_snapshot(files, snapshot, earlier) && snapshot.is_head) is_complete_ = false;
  }
}

void NamedFiles::shrink() {
  keys_ = std::unordered_set<KeyHash>();
  manifests_ = Manifests();
}

bool NamedFiles::stays_home(const Entry& version) const {
  return is_complete_ && !strays_ && version.metadata_key == metadata_key_;
}

KeyHash NamedFiles::add(const std::string& key) {
  if (!key.starts_with(home_)) strays_ = true;
  return *keys_.insert(hash_of(key)).first;
}

Result<void> NamedFiles::add_snapshot(const BucketFiles& files, const iceberg::Snapshot& snapshot,
                                      Manifests& earlier) {
  std::vector<iceberg::NamedFile> manifests;
  for (const std::string& path : snapshot.manifests) manifests.push_back({path});
  if (!snapshot.manifest_list.empty()) {
    const std::string key = XLFS_TRY(files.key_of(snapshot.manifest_list));
    add(key);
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
  const KeyHash hash = add(key);
  if (manifests_.contains(hash)) return {};
  std::vector<KeyHash> live;
  if (auto known = earlier.extract(hash)) {
    live = std::move(known.mapped());
    keys_.insert(live.begin(), live.end());
  } else {
    const std::string bytes = XLFS_TRY(files.read(key));
    for (const auto& file : XLFS_TRY(iceberg::read_manifest(bytes, manifest.entries))) {
      if (const auto inside = files.key_of(file.path)) live.push_back(add(*inside));
    }
  }
  manifests_[hash] = std::move(live);
  return {};
}

}  // namespace xlfs::catalog
