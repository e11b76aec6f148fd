#pragma once

#include "engine/erasure/layout.h"

// xl.meta is MinIO's file that lists all versions of one key, newest first. Every drive has a copy.
// The copies differ only in the drive's shard number and in the shards of small versions, which are
// kept *inline* at the end of the file. XlMeta reads a copy, PackedVersions (packed_versions.h)
// writes one, and version_view.h turns an entry into what callers see. Fields that xlfs does not
// know are carried along unchanged, so that MinIO can still use the drives.
namespace xlfs {

constexpr std::string_view kInlineDataKey = "x-minio-internal-inline-data";

// One entry of xl.meta with all that the file says of it, which is the same on every drive.
struct StoredVersion {
  struct Part {
    uint32_t number = 0;
    // The size as stored, and the size before compression or encryption.
    uint64_t size_bytes = 0;
    int64_t plain_bytes = 0;

    friend bool operator==(const Part&, const Part&) = default;
  };

  VersionId id;
  Timestamp stamp;
  bool delete_marker = false;
  Metadata system;

  // Delete markers lack the fields in this group.
  Metadata user;
  Uuid data_directory;
  Layout layout;
  std::vector<Part> parts;
  uint64_t size_bytes = 0;
  std::vector<std::string> part_etags;
  std::vector<std::string> part_indexes;

  // Fields that xlfs does not know, with their packed values: of the entry, and of its object.
  Metadata unknown_outer;
  Metadata unknown_inner;
  uint64_t writer_release = 0;

  bool is_inline() const { return !delete_marker && system.contains(kInlineDataKey); }
  bool is_tiered() const;
  // Whether this is a "free version": a note of MinIO's about a remote tier, and no real version.
  bool is_free() const;
  // Whether its bytes are on the drives: inline, or else in its data directory.
  bool has_data() const;
  bool has_inline_data() const { return has_data() && is_inline(); }
  bool has_part_files() const { return has_data() && !is_inline(); }
  // MinIO's copy of an inline object keeps the flag even where it puts the bytes in files.
  bool may_have_part_files() const;

  friend bool operator==(const StoredVersion&, const StoredVersion&) = default;
};

// Puts the newest first, in MinIO's order.
void sort_versions(std::vector<StoredVersion>& versions);

// One drive's xl.meta, with its checksum verified and its entries decoded on demand.
class XlMeta {
 public:
  struct Header {
    VersionId id;
    Timestamp stamp;
    uint32_t signature = 0;
    bool delete_marker = false;
  };

  // kUnsupported for MinIO's legacy forms, kCorrupt for anything else.
  static Result<XlMeta> parse(std::string bytes);
  // How long the file is without its inline data, going by its first bytes. 0 if they do not say.
  static uint64_t size_without_data(std::string_view start);

  size_t size() const { return entries_.size(); }
  const Header& header(size_t index) const { return entries_[index].header; }
  Result<StoredVersion> version(size_t index) const;
  // Decodes the entries from `first` up to, but not including, `end`.
  Result<std::vector<StoredVersion>> versions(size_t first = 0, size_t end = SIZE_MAX) const;
  // The position in its set of the drive that has this copy, as that entry tells it. Empty for a
  // delete marker, or an entry that cannot be read.
  std::optional<int> drive_position(size_t index) const;
  // Equal for drives that hold the same entries.
  uint64_t fingerprint() const { return fingerprint_; }
  // The inline shard of exactly this version, unverified. Empty if the file has none, or has the
  // shard of another drive than the one at `position`.
  std::string_view inline_shard(const StoredVersion& version, int position) const;
  bool has_inline_shard(const StoredVersion& version) const {
    return find_inline_shard(version).second != 0;
  }
  size_t size_bytes() const { return bytes_->size(); }
  // Whether its entries are packed as xlfs packs them, so that they can be copied as they are.
  bool has_present_form() const { return has_present_form_; }

 private:
  friend class PackedVersions;

  struct Entry {
    Header header;
    std::string_view packed_header;
    std::string_view packed;
    // Both are empty if the file has no inline shard for this entry.
    std::string_view inline_name;
    std::string_view inline_shard;
  };

  // Gives the shard and its number, which counts from 1. The number is 0 if there is no shard.
  std::pair<std::string_view, int64_t> find_inline_shard(const StoredVersion& version) const;
  Result<void> parse_entries(std::string_view body);
  void parse_inline_data(std::string_view bytes);

  std::shared_ptr<const std::string> bytes_;
  std::vector<Entry> entries_;
  uint64_t fingerprint_ = 0;
  bool has_present_form_ = false;
};

}  // namespace xlfs
