#include "fusefs/settle/site_batch_builder.h"

#include <algorithm>

#include "engine/meta/version_name.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/name_escape.h"
#include "fusefs/mapping/store_path.h"
#include "fusefs/settle/file_patch.h"

namespace xlfs {

Result<void> SiteBatchBuilder::add(FrozenNode& node) {
  for (const std::string& path : node.stored) leave(path, node.unsettled);
  note_moves(node);
  if (!node.names.empty()) {
    XLFS_TRY(choose_counted_name(node));
    XLFS_TRY(add_versions(node));
  }
  if (node.has_link_record || node.names.size() > 1) XLFS_TRY(add_link_record(node));
  return {};
}

// Exactly one name of a file counts toward the usage. It stays the same for as long as it exists.
Result<void> SiteBatchBuilder::choose_counted_name(FrozenNode& node) {
  counted_name_ = node.names[0].path;
  if (!node.has_link_record && node.names.size() == 1) return {};
  const std::set<std::string_view> stored(node.stored.begin(), node.stored.end());
  for (const FrozenNode::Name& name : node.names) {
    if (!stored.contains(name.path)) continue;
    const auto version = live_version(store_, bucket_of(name.path), key_of(name.path));
    if (!version && !version.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) return version.error();
    if (!version || version->system.contains(keys::kExtraName)) continue;
    counted_name_ = name.path;
    return {};
  }
  node.name_to_rewrite = counted_name_;
  return {};
}

void SiteBatchBuilder::leave(const std::string& path, const Unsettled& changes) {
  const bool is_first = !vacated_.contains(path);
  DeleteKey& removal = vacate(path, changes.last_at);
  if (is_first && changes.is_parked) set_time(removal.system, keys::kParkedSince, changes.first_at);
}

Batch SiteBatchBuilder::finish() {
  finish_link_records();
  return BatchBuilder::finish();
}

Result<bool> SiteBatchBuilder::set_change(FrozenNode& node, PutVersion& put) {
  return backing_.traits().stores_patches ? set_patch(backing_, node, put) : false;
}

Result<void> SiteBatchBuilder::complete(const FrozenNode& node, const FrozenNode::Name& name,
                                        const OpenVersion* base, PutVersion& put) {
  if (node.names.size() > 1 && name.path != counted_name_)
    set_value(put.system, keys::kExtraName, "1");
  if (node.is_open) set_value(put.system, keys::kCheckpoint, "1");
  if (node.unsettled.is_parked && !S_ISDIR(node.attributes.mode))
    set_time(put.system, keys::kParkedSince, node.unsettled.first_at);
  if (base != nullptr && base->key != put.key && base->version.size_bytes > 0) {
    set_value(put.system, keys::kSource, concat(version_name(base->version.id), ' ', base->key));
  }
  const bool is_hashed_name = is_hashed(last_segment_of(name.path));
  if ((node.stored_is_checkpoint || (is_hashed_name && name.name.empty())) &&
      contains(node.stored, name.path)) {
    const ObjectVersion old = XLFS_TRY(store_.stat(put.bucket, put.key));
    if (name.name.empty()) copy_value(old.system, put.system, keys::kName);
    // The last checkpoint of a term is what a promotion started from, so it stays in the history.
    const bool is_of_this_term = peers_ == nullptr || term_in(old.system) == peers_->writing_term();
    if (node.stored_is_checkpoint && old.system.contains(keys::kCheckpoint) && !old.id.is_nil() &&
        is_of_this_term) {
      drop_checkpoint(put, old);
    }
  }
  return {};
}

void SiteBatchBuilder::drop_checkpoint(PutVersion& successor, const ObjectVersion& checkpoint) {
  successor.system.emplace(keys::kParent, value_of(checkpoint.system, keys::kParent));
  set_value(successor.system, keys::kReplaces, version_name(checkpoint.id));
  set_time(successor.system, keys::kOpenSince,
           time_in(checkpoint.system, keys::kOpenSince).value_or(checkpoint.stamp));
  if (peers_ != nullptr && (keeps_history_ || peers_->has_peers())) {
    const auto made_in = parse_integer<uint64_t>(value_of(checkpoint.system, keys::kBatch));
    retired_.push_back(
        {successor.bucket, successor.key, checkpoint.id, BatchId{made_in.value_or(0)}});
    return;
  }
  removals_.emplace_back(RemoveVersion{.bucket = successor.bucket,
                                       .key = successor.key,
                                       .id = checkpoint.id,
                                       .retires_checkpoint = true});
}

void SiteBatchBuilder::note_committed(const CommittedBatch& batch) {
  if (retired_.empty()) return;
  std::map<std::pair<std::string_view, std::string_view>, Timestamp> stamps;
  for (const Change& change : batch.changes) stamps[{change.bucket, change.key}] = change.stamp;
  for (RetiredCheckpoint& checkpoint : retired_) {
    checkpoint.replaced_in = batch.id;
    checkpoint.replaced_at = stamps.at({checkpoint.bucket, checkpoint.key});
  }
  peers_->retire(std::exchange(retired_, {}));
}

// After a conflict or a promotion, two separate files may still have the same inode number, and so
// the same record. Each file therefore leaves the other's names in the record.
Result<void> SiteBatchBuilder::add_link_record(const FrozenNode& node) {
  const std::string bucket(bucket_of(node.any_path()));
  const std::string key = link_record_key(node.inode);
  const std::vector<std::string> paths = node.paths();
  const std::set<std::string> old_paths(node.stored.begin(), node.stored.end());
  if (node.has_link_record && std::set(paths.begin(), paths.end()) == old_paths &&
      node.unsettled.modified == node.unsettled.last) {
    return {};
  }

  const std::string record_path = concat(bucket, '/', key);
  const bool is_first = !link_records_.contains(record_path);
  auto& [record, changes] = link_records_[record_path];
  if (is_first) {
    const auto stored = read_link_record(*backing_.history(), bucket, key);
    if (!stored && !stored.is(ErrorCode::kCorrupt)) return stored.error();
    if (stored && *stored) record = **stored;
  }
  std::erase_if(record.keys, [&](const std::string& listed) {
    const std::string path = concat(bucket, '/', listed);
    if (old_paths.contains(path)) return true;
    if (!is_first) return false;
    const auto found = store_.stat(bucket, listed);
    if (!found) return found.is(ErrorCode::kNotFound);
    return found->delete_marker || inode_of(path, &*found) != node.inode;
  });
  for (const std::string& path : paths) record.keys.emplace_back(key_of(path));
  record.ctime = node.attributes.ctime;
  if (is_first || node.unsettled.last_at > changes.last_at) changes = node.unsettled;
  return {};
}

void SiteBatchBuilder::finish_link_records() {
  for (const auto& [path, entry] : link_records_) {
    const auto& [record, changes] = entry;
    if (record.keys.empty()) {
      leave(path, changes);
      continue;
    }
    PutVersion put{.bucket = std::string(bucket_of(path)),
                   .key = std::string(key_of(path)),
                   .written_at = changes.last_at};
    hold_bytes(encode_link_record(record), put);
    puts_.emplace_back(std::move(put));
  }
}

}  // namespace xlfs
