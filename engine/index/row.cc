#include "engine/index/row.h"

#include <algorithm>
#include <array>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "engine/meta/version_view.h"
#include "engine/read/listing.h"

namespace xlfs {
namespace {

// A version with more parts or attributes than fit in this is left to its xl.meta.
constexpr size_t kMaxRowBytes = 4 * kKiB;

// The names and values that most versions have. They are half of a usual row, so a row gives each
// by its position here. Changing this list changes the format of the index.
// clang-format off
constexpr auto kCommonWords = std::to_array<std::string_view>({
    keys::kEtag, keys::kContentType,
    keys::kMode, keys::kUid, keys::kGid, keys::kAtime, keys::kMtime, keys::kCtime,
    keys::kFormat, keys::kInode, keys::kOrigin, keys::kBatch, keys::kParent, keys::kTerm,
    marks::kUserStatus, marks::kReplicationStatus, marks::kReplicationTimestamp,
    marks::kReplicaStatus, marks::kReplicaTimestamp,
    marks::kPending, marks::kCompleted, marks::kReplica, "application/octet-stream"});
// clang-format on

void put_word(Encoder& out, std::string_view word) {
  const size_t position = std::ranges::find(kCommonWords, word) - kCommonWords.begin();
  out.number(position);
  if (position == kCommonWords.size()) out.bytes(word);
}

std::string_view take_word(Decoder& in) {
  const size_t position = in.up_to(kCommonWords.size());
  return position == kCommonWords.size() ? in.bytes() : kCommonWords[position];
}

void put_words(Encoder& out, const Metadata& metadata) {
  out.number(metadata.size());
  for (const auto& [name, value] : metadata) {
    put_word(out, name);
    put_word(out, value);
  }
}

Metadata take_words(Decoder& in) {
  Metadata metadata;
  for (size_t left = in.count(); left > 0 && in.ok(); --left) {
    const std::string_view name = take_word(in);
    metadata.emplace_hint(metadata.end(), name, take_word(in));
  }
  return metadata;
}

}  // namespace

Row row_of(const ObjectVersion& current) {
  if (current.delete_marker) return std::nullopt;
  Encoder out;
  out.bytes(current.id.bytes()).time(current.stamp).number(current.size_bytes);
  out.number(current.parts.size());
  for (const PartInfo& part : current.parts)
    out.number(part.number).number(part.size_bytes).bytes(part.id.bytes());
  put_words(out, current.user);
  put_words(out, current.system);
  out.bytes(current.content.bytes()).flag(current.patch.has_value());
  if (const auto& patch = current.patch) {
    out.number(patch->data_bytes).number(patch->own_bytes).number(patch->bases.size());
    for (const ContentId& base : patch->bases) out.bytes(base.bytes());
  }
  // The copy has no spare capacity, which counts in a row that waits to be saved.
  return out.str().size() <= kMaxRowBytes ? out.str() : std::string();
}

Row row_of(const XlMeta& meta) {
  auto current = current_version(meta);
  if (!current) return std::string();
  return *current ? row_of(view_of(std::move(**current))) : std::nullopt;
}

Row row_of(const std::vector<StoredVersion>& entries) {
  const auto current = std::ranges::find_if(entries, is_visible);
  return current == entries.end() ? std::nullopt : row_of(view_of(*current));
}

Row row_of(const KeyChange& change) {
  const bool has_unseen_entries =
      change.kept > 0 || (change.versions.empty() && change.staged_meta);
  if (has_unseen_entries && std::ranges::none_of(change.versions, is_visible)) return std::string();
  return row_of(change.versions);
}

Timestamp stamp_in(std::string_view row) {
  Decoder in(row);
  in.uuid();
  return in.time();
}

std::optional<ObjectVersion> version_in(std::string_view row) {
  Decoder in(row);
  ObjectVersion version{.id = {in.uuid()}, .stamp = in.time(), .size_bytes = in.number()};
  for (size_t left = in.count(); left > 0 && in.ok(); --left)
    version.parts.push_back({static_cast<uint32_t>(in.number()), in.number(), {in.uuid()}});
  version.user = take_words(in);
  version.system = take_words(in);
  version.content = {in.uuid()};
  if (in.flag()) {
    version.patch = {in.number(), in.number()};
    for (size_t left = in.count(); left > 0 && in.ok(); --left)
      version.patch->bases.push_back({in.uuid()});
  }
  return in.ok() && in.at_end() ? std::optional(std::move(version)) : std::nullopt;
}

}  // namespace xlfs
