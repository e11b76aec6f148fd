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
  if (!node.names.empty()) return add_versions(node);
  for (const std::string& path : node.stored) {
    DeleteKey& removal = vacate(path, node.unsettled.last_at);
    if (!path.ends_with('/')) set_value(removal.system, kExpectedEtag, node.stored_etag);
  }
  return {};
}

// A store that refuses to read a bucket's marker also refuses the write of it, which is then
// dropped.
bool ConditionalBatchBuilder::means_absent(const Error& error, std::string_view path) const {
  return !is_outage(error) && key_of(path).empty();
}

// The store gives a copy a new date, so the times are written out whenever there is room for them.
bool ConditionalBatchBuilder::must_write_times(const FrozenNode& node,
                                               const ObjectVersion& base) const {
  const auto& [path, name] = node.names[0];
  return backing_.check_fits(path, name, node.attributes, foreign_metadata_bytes(base)).ok();
}

// The changed parts are left unstaged, since only their new bytes will be read.
Result<bool> ConditionalBatchBuilder::set_change(FrozenNode& node, PutVersion& put) {
  const Content& content = *node.content;
  if (!backing_.server_takes_patches() || content.size() <= kSmallFileBytes ||
      !needs_what_it_replaces(node))
    return false;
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
  if (!name.path.ends_with('/')) set_value(put.system, kExpectedEtag, node.replaced_etag);
  return {};
}

}  // namespace xlfs
