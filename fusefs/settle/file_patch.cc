#include "fusefs/settle/file_patch.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/base/digest.h"
#include "engine/meta/version_name.h"
#include "engine/parts/compressed_part.h"
#include "engine/patch/difference.h"
#include "engine/patch/part_layout.h"
#include "engine/patch/patch_codec.h"
#include "fusefs/journal/replay.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

using Open = std::shared_ptr<const OpenVersion>;

// A patch takes a directory and a file on each drive, so it must save more than this.
constexpr uint64_t kLeastSavedBytes = 32 * kKiB;
// Fewer new bytes than this are not compared with the file that they replace.
constexpr uint64_t kLeastComparedBytes = 64 * kKiB;
// An ordinary version links each of its parts, which is too slow for each cut of a larger file.
constexpr size_t kMaxPartsOfCheckpoint = 64;

// rsync writes NAME as ".NAME.XXXXXX", and then renames it. Gives the key of NAME, or "".
std::string final_key_of(std::string_view key) {
  constexpr size_t kSuffixBytes = 7;
  const std::string_view name = last_segment_of(key);
  if (name.size() < kSuffixBytes + 2 || !name.starts_with('.') ||
      name[name.size() - kSuffixBytes] != '.')
    return {};
  return concat(key.substr(0, key.size() - name.size()),
                name.substr(1, name.size() - 1 - kSuffixBytes));
}

// The version that a file which is written from its start is going to replace, or null.
Open open_replaced(StoreHistory& store, const PutVersion& put) {
  const std::string final_key = final_key_of(put.key);
  const std::string& key = final_key.empty() ? put.key : final_key;
  const auto current = store.stat(put.bucket, key);
  if (!current) return nullptr;
  std::optional<Uuid> id = current->id;
  if (key == put.key && current->system.contains(keys::kCheckpoint))
    id = Uuid::parse(value_of(current->system, keys::kParent));
  if (!id) return nullptr;
  auto open = store.open(put.bucket, key, VersionId{*id});
  return open ? open.take() : nullptr;
}

// The version that has the bytes which the node has not changed, or null if it cannot be a base.
Open open_stored(StoreReader& store, const FrozenNode& node, std::span<const Extent> extents) {
  if (node.stored.empty()) return nullptr;
  auto open = store.open(bucket_of(node.stored[0]), key_of(node.stored[0]));
  if (!open) return nullptr;
  const ObjectVersion& version = (*open)->version;
  const auto is_not_in_it = [&](const Extent& extent) {
    return extent.tick == kStoredTick &&
           (extent.end() > version.size_bytes ||
            dynamic_cast<const AbsentPart*>(extent.part.get()) != nullptr);
  };
  const bool is_other = node.stored_stamp != Timestamp() && node.stored_stamp != version.stamp;
  return is_other || std::ranges::any_of(extents, is_not_in_it) ? nullptr : open.take();
}

// Whether the parts of an ordinary version would take clearly more writing than `patch`.
bool saves_writing(const Slices& whole, const EncodedPatch& patch, bool is_checkpoint) {
  const std::vector<ByteRange> ranges = cut_into_parts(whole, PartSizes::kAroundHoles);
  if (is_checkpoint && ranges.size() > kMaxPartsOfCheckpoint && !patch.bases.empty()) return true;
  uint64_t written = 0;
  for (const ByteRange range : ranges) {
    const std::span<const Slice> slices = overlapping(whole, range.first, range.last);
    const bool is_shared = slices.size() == 1 &&
                           slices[0].clipped(range.first, range.last).is_whole_part() &&
                           !slices[0].part->is_in_memory() && !is_compressed(slices[0].part);
    if (!is_shared && !std::ranges::all_of(slices, &Slice::is_hole))
      written += range.last - range.first;
  }
  const uint64_t packed = patch.parts.back()->size_bytes();
  return written > packed + std::max(kLeastSavedBytes, packed / 4);
}

}  // namespace

Result<bool> set_patch(const Backing& backing, const FrozenNode& node, PutVersion& put) {
  const Content& content = *node.content;
  if (content.size() <= kLeastSavedBytes) return false;
  const BucketTraits bucket = XLFS_TRY(backing.traits_of(put.bucket));
  const bool encrypts = put.encrypt || (bucket.encrypts && backing.can_encrypt());
  const auto is_usable = [&](const Open& open) {
    return open && is_encrypted(open->version) == encrypts;
  };

  const std::vector<Extent> extents = content.slice();
  uint64_t unchanged_bytes = 0;
  uint64_t unchanged_until = 0;
  for (const Extent& extent : extents) {
    if (extent.tick != kStoredTick) continue;
    unchanged_bytes += extent.length;
    unchanged_until = extent.end();
  }
  const Open stored = unchanged_bytes > 0 ? open_stored(backing.store(), node, extents) : nullptr;
  if (unchanged_bytes > 0 && !is_usable(stored)) return false;

  const Slices whole = slices_of(extents);
  const PartPtr base = stored ? std::make_shared<BasePart>(content_of(stored->version)) : nullptr;
  Slices slices;
  for (size_t i = 0; i < whole.size(); ++i) {
    append_slice(slices, extents[i].tick == kStoredTick
                             ? Slice{0, whole[i].length, base, whole[i].offset}
                             : whole[i]);
  }

  // Comparing pays only where the replaced bytes stay, and a peer may have them.
  const uint64_t rest_bytes = new_bytes_in(overlapping(slices, unchanged_until, content.size()));
  Open replaced = bucket.keeps_versions && rest_bytes >= kLeastComparedBytes
                      ? open_replaced(*backing.history(), put)
                      : nullptr;
  if (!is_usable(replaced) || replaced->version.size_bytes <= unchanged_until) replaced = nullptr;
  if (replaced) {
    Slices shared = XLFS_TRY(share_equal_bytes(slices, *replaced, unchanged_until));
    if (new_bytes_in(shared) + std::max(kLeastSavedBytes, rest_bytes / 4) <= new_bytes_in(slices)) {
      slices = std::move(shared);
    } else {
      replaced = nullptr;
    }
  }

  EncodedPatch patch = encode_patch(slices);
  // Each site divides a file that has been patched into parts of its own, so a peer could find none
  // of an ordinary version's.
  const bool must_patch =
      replaced || (unchanged_bytes > kLeastSavedBytes && !stored->version.content.is_nil());
  const bool may_patch = stored || content.size() > kSmallFileBytes;
  if (!must_patch && !(may_patch && saves_writing(whole, patch, node.is_open))) return false;

  put.content = {Uuid::random()};
  if (content.size() <= kSmallFileBytes) {
    std::string bytes(content.size(), '\0');
    XLFS_TRY(read_extents(extents, bytes));
    set_value(put.user, keys::kEtag, to_hex(md5(bytes)));
  } else {
    set_value(put.user, keys::kEtag, etag_of_patch(put.content));
  }
  put.parts = std::move(patch.parts);
  put.patch = {content.size(), content.data_bytes(), std::move(patch.bases)};
  for (const Open& source : {stored, replaced}) {
    if (source) put.patch->sources.push_back(source);
  }
  if (replaced && replaced->key != put.key)
    set_value(put.system, keys::kSource,
              concat(version_name(replaced->version.id), ' ', replaced->key));
  return true;
}

}  // namespace xlfs
