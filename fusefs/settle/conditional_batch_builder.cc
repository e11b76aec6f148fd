#include "fusefs/settle/conditional_batch_builder.h"

#include <algorithm>

#include "engine/api/shared_store.h"
#include "fusefs/journal/file_parts.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

// The value for kContinuedKey, or "" if the node is new to the store.
std::string_view continued_key(const FrozenNode& node, const OpenVersion* base) {
  const std::string_view own_key = object_key_of(node.names[0].path);
  if (base == nullptr) {
    // If another host has made this directory meanwhile, the two count as the same directory.
    const bool joins =
        S_ISDIR(node.attributes.mode) && !node.replaces_another && !node.unsettled.marker_in_doubt;
    return joins ? own_key : "";
  }
  if (base->key == key_of(node.names[0].path)) return own_key;
  // The old key of a renamed file may belong to another file by now.
  if (base->version.system.contains(keys::kInode) && !node.is_inode_of(*base)) return "";
  return base->key;
}

bool needs_what_it_replaces(const FrozenNode& node) {
  if (node.stored.empty() || node.stored[0] != node.names[0].path) return false;
  if (!node.content) return !S_ISDIR(node.attributes.mode);
  return std::ranges::count(node.content->slice(), kStoredTick, &Extent::tick) > 0;
}

}  // namespace

Result<void> ConditionalBatchBuilder::add(FrozenNode& node) {
  if (!node.names.empty() && !is_atomic_) return add_versions(node);
  const std::vector<std::string> paths = node.paths();
  const std::set<std::string_view> kept(paths.begin(), paths.end());
  size_t left = 0;
  for (const std::string& path : node.stored) {
    if (kept.contains(path)) continue;
    ++left;
    DeleteKey& removal = vacate(path, node.unsettled.last_at);
    if (!path.ends_with('/')) set_value(removal.system, kExpectedEtag, node.stored_etag);
    if (!node.has_link_record) continue;
    Encoder time;
    encode(time, node.attributes.ctime);
    set_value(removal.system, kLinksChangedAt, time.str());
  }
  if (is_atomic_) note_moves(node);
  if (node.names.empty()) return {};
  // A name that has come and gone again has still changed the ctime.
  if (left == 0 && paths.size() == node.stored.size()) node.name_to_rewrite = paths[0];
  return add_versions(node);
}

// A put that takes a key stands for the removal too, which is left out.
Batch ConditionalBatchBuilder::finish() {
  for (Operation& operation : puts_) {
    auto& put = std::get<PutVersion>(operation);
    if (const auto removal = vacated_.find(concat(put.bucket, '/', put.key));
        removal != vacated_.end())
      copy_value(removal->second.system, put.system, kLinksChangedAt);
  }
  return BatchBuilder::finish();
}

// A store that refuses to read a bucket's marker also refuses the write of it, which is then
// dropped.
bool ConditionalBatchBuilder::means_absent(const Error& error, std::string_view path) const {
  return !is_outage(error) && key_of(path).empty();
}

// The store gives a copy a new date, so the times are written out whenever there is room for them.
bool ConditionalBatchBuilder::must_write_times(const FrozenNode& node,
                                               const ObjectVersion& base) const {
  const FrozenNode::Name& first = node.names[0];
  return backing_.check_fits(first.path, first.name, node.attributes, foreign_metadata_bytes(base))
      .ok();
}

// The changed parts are left unstaged if only their new bytes will be read, or if the disk has no
// room for them. It could otherwise never be drained.
Result<bool> ConditionalBatchBuilder::set_change(FrozenNode& node, PutVersion& put) {
  const Content& content = *node.content;
  if (content.size() <= kSmallFileBytes) return false;
  const bool takes_change =
      is_atomic_ || (backing_.server_takes_patches() && needs_what_it_replaces(node));
  if (!takes_change && !store_.check_room(content.size(), 0).is(ErrorCode::kNoSpace)) return false;
  const Slices slices = slices_of(content.slice());
  const ContentId name{Uuid::random()};
  for (const ByteRange range : cut_into_parts(slices, PartSizes::kUploadable))
    put.parts.push_back(part_for(slices, range, name));
  set_value(put.user, keys::kEtag, opaque_etag(put.parts));
  node.parts = put.parts;
  return true;
}

Result<void> ConditionalBatchBuilder::complete(const FrozenNode& node, const FrozenNode::Name& name,
                                               const OpenVersion* base, PutVersion& put) {
  const std::string_view continued = continued_key(node, base);
  if (!continued.empty()) set_value(put.system, kContinuedKey, continued);
  if (needs_what_it_replaces(node)) set_value(put.system, kNeedsReplaced, "1");
  set_value(put.system, keys::kBatch, concat(token_));
  if (!name.path.ends_with('/')) set_value(put.system, kExpectedEtag, name.replaced_etag);
  return {};
}

}  // namespace xlfs
