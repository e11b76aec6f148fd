#include "fusefs/history/restore_batch.h"

#include <algorithm>

#include "engine/base/digest.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_name.h"
#include "engine/past/shadows.h"
#include "fusefs/mapping/attributes.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

struct FileMetadata {
  Metadata user;
  Metadata system;

  friend bool operator==(const FileMetadata&, const FileMetadata&) = default;
};

// The metadata that belongs to the file, rather than to one version's origin, replication or lock.
FileMetadata metadata_of(const ObjectVersion& version, Timestamp changed_at) {
  FileMetadata kept{.user = version.user};
  marks::erase_all(kept.user, kept.system);
  std::erase_if(kept.user, [](const auto& entry) {
    return to_lower(entry.first).starts_with("x-amz-object-lock-");
  });
  for (const std::string_view key : {keys::kXattrs, keys::kDevice, keys::kName}) {
    copy_value(version.system, kept.system, key);
  }
  // Backup programs find changes by ctime, so it is renewed. A file without one shows its new
  // stamp.
  if (const auto ctime = kept.user.find(keys::kCtime); ctime != kept.user.end()) {
    FileMetadata fresh;
    write_attributes({.ctime = FileTime::of(changed_at)}, fresh.user, fresh.system);
    ctime->second = value_of(fresh.user, keys::kCtime);
  }
  return kept;
}

InodeNumber inode_at(const std::string& bucket, const std::string& key,
                     const ObjectVersion& version) {
  return inode_of(concat(bucket, '/', key == keys::kBucketMarker ? "" : key), &version);
}

}  // namespace

bool same_state(const ObjectVersion& a, const ObjectVersion& b) {
  const auto same_part = [](const PartInfo& x, const PartInfo& y) {
    return x.id == y.id && x.size_bytes == y.size_bytes;
  };
  return !a.delete_marker && !b.delete_marker && a.size_bytes == b.size_bytes &&
         metadata_of(a, {}) == metadata_of(b, {}) &&
         (a.size_bytes == 0 || std::ranges::equal(a.parts, b.parts, same_part));
}

PutVersion version_with_metadata_of(const std::string& bucket, const std::string& key,
                                    const ObjectVersion& then, Timestamp now) {
  FileMetadata metadata = metadata_of(then, now);
  return {.bucket = bucket,
          .key = key,
          .written_at = now,
          .user = std::move(metadata.user),
          .system = std::move(metadata.system)};
}

Result<PutVersion> version_like(SiteStore& store, const std::string& bucket, const std::string& key,
                                const ObjectVersion& then, Timestamp now) {
  PutVersion put = version_with_metadata_of(bucket, key, then, now);
  if (key.ends_with('/')) return put;
  put.encrypt = is_encrypted(then);
  put.same_bytes_as = XLFS_TRY(store.open(bucket, key, then.id));
  // With the source named, a peer copies its own parts rather than being sent them.
  put.system.emplace(keys::kSource, concat(version_name(then.id), ' ', key));
  return put;
}

PutVersion link_record_version(SiteStore& store, const std::string& bucket, InodeNumber inode,
                               const LinkRecord& record, Timestamp now) {
  std::string bytes = encode_link_record(record);
  PutVersion put{.bucket = bucket, .key = link_record_key(inode), .written_at = now};
  put.user.emplace(keys::kEtag, to_hex(md5(bytes)));
  put.parts.push_back(store.hold(std::move(bytes)));
  return put;
}

std::vector<KeyScope> scopes_to_lease(const std::string& bucket, const std::string& key,
                                      const ObjectVersion& then) {
  if (key.ends_with('/')) return {{bucket, key}};
  return {{bucket, key}, {bucket, link_record_key(inode_at(bucket, key, then))}};
}

RestoreBatch::RestoreBatch(SiteStore& store, InodeIndex& inodes, std::string bucket, Timestamp now,
                           std::optional<Moment> moment, std::span<const KeyScope> tree)
    : store_(store),
      inodes_(inodes),
      bucket_(std::move(bucket)),
      now_(now),
      moment_(moment),
      tree_(tree) {}

void RestoreBatch::remove(const std::string& key) {
  batch_.operations.emplace_back(DeleteKey{.bucket = bucket_, .key = key, .written_at = now_});
}

Result<void> RestoreBatch::put_back(const std::string& key, const ObjectVersion& then,
                                    const ObjectVersion& now) {
  PutVersion put = XLFS_TRY(version_like(store_, bucket_, key, then, now_));
  InodeNumber inode = inode_at(bucket_, key, then);
  Links links;
  if (!key.ends_with('/')) links = XLFS_TRY(links_of(inode, key));

  if (!XLFS_TRY(may_keep(inode, key, then, links))) {
    inode = inode_from_bits(random_u64());
  } else if (links.then.contains(key) && !std::ranges::includes(links.now, links.then)) {
    // A record may list names that hold other files, so the two lists can simply be joined.
    link_records_[inode].merge(links.then);
    link_records_[inode].merge(links.now);
  }
  if (inode == inode_at(bucket_, key, then) &&
      XLFS_TRY(is_counted_elsewhere(inode, key, then, links)))
    set_value(put.system, keys::kExtraName, "1");
  put.system.emplace(keys::kInode, concat(static_cast<uint64_t>(inode)));
  // Leases do not exclude each other, so S3 or a peer may have written since `now` was read.
  put.precondition = [stamp = now.stamp, path = concat(bucket_, '/', key)](
                         const ObjectVersion* current) -> Result<void> {
    if (current == nullptr || current->stamp == stamp) return {};
    return Error(ErrorCode::kBusy, path, " changed during the restore; run it again");
  };
  batch_.operations.emplace_back(std::move(put));
  return {};
}

// Whether another name of the file will count toward the usage once the restore is over.
Result<bool> RestoreBatch::is_counted_elsewhere(InodeNumber inode, const std::string& key,
                                                const ObjectVersion& then, const Links& links) {
  if (!links.then.contains(key)) return false;

  bool has_other_names = false;
  for (const std::string& name : links.now) {
    const auto held = store_.stat(bucket_, name);
    if (!held && !held.is(ErrorCode::kNotFound, ErrorCode::kInvalidName)) return held.error();
    if (name == key || !held || held->delete_marker || inode_at(bucket_, name, *held) != inode)
      continue;
    if (!held->system.contains(keys::kExtraName)) return true;
    has_other_names = true;
  }
  // If the file is gone altogether, its names come back as they were.
  return !has_other_names && moment_ && then.system.contains(keys::kExtraName);
}

Result<RestoreBatch::Links> RestoreBatch::links_of(InodeNumber inode, const std::string& key) {
  const std::vector<ObjectVersion> records =
      XLFS_TRY(store_.versions(bucket_, link_record_key(inode)));
  Links links;
  if (!records.empty()) links.now = XLFS_TRY(names_in_record(inode, &records.front()));
  if (moment_) {
    const auto kept =
        XLFS_TRY(versions_with_shadows(store_, bucket_, link_record_key(inode), &*moment_));
    links.then = XLFS_TRY(names_in_record(inode, version_at(kept, *moment_)));
    return links;
  }
  for (const ObjectVersion& record : records) {
    Names names = XLFS_TRY(names_in_record(inode, &record));
    if (!names.contains(key)) continue;
    links.then = std::move(names);
    break;
  }
  return links;
}

Result<RestoreBatch::Names> RestoreBatch::names_in_record(InodeNumber inode,
                                                          const ObjectVersion* version) {
  if (version == nullptr || version->delete_marker || version->size_bytes > kMaxLinkRecordBytes) {
    return Names();
  }
  const auto record = XLFS_TRY(store_.open(bucket_, link_record_key(inode), version->id));
  const auto decoded = XLFS_TRY(read_link_record(*record));
  return decoded ? Names(decoded->keys.begin(), decoded->keys.end()) : Names();
}

// Two names may have one inode number only if they end up as links to one file.
Result<bool> RestoreBatch::may_keep(InodeNumber inode, const std::string& key,
                                    const ObjectVersion& then, const Links& links) {
  Names holders = links.now;
  holders.insert(links.then.begin(), links.then.end());
  const Names linked = links.then.contains(key) ? holders : Names();
  if (const auto path = inodes_.find(inode); path && bucket_of(*path) == bucket_) {
    holders.emplace(object_key_of(*path));
  }
  for (const std::string& holder : holders) {
    if (holder == key) continue;
    if (links.then.contains(key) && links.then.contains(holder) && is_in_tree(holder)) continue;
    auto found = store_.stat(bucket_, holder);
    if (found.is(ErrorCode::kNotFound, ErrorCode::kInvalidName)) continue;
    const ObjectVersion held = XLFS_TRY(found);
    if (held.delete_marker || inode_at(bucket_, holder, held) != inode) continue;
    if (!linked.contains(holder) || !same_state(held, then)) return false;
  }
  return true;
}

bool RestoreBatch::is_in_tree(std::string_view key) const {
  return std::ranges::any_of(tree_, [&](const KeyScope& scope) {
    return scope.bucket == bucket_ &&
           (scope.is_prefix ? key.starts_with(scope.key) : key == scope.key);
  });
}

Result<void> RestoreBatch::commit() {
  for (const auto& [inode, names] : link_records_)
    batch_.operations.emplace_back(link_record_version(
        store_, bucket_, inode, {FileTime::of(now_), {names.begin(), names.end()}}, now_));
  if (!batch_.operations.empty()) XLFS_TRY(store_.commit(std::move(batch_)));
  return {};
}

}  // namespace xlfs
