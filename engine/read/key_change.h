#pragma once

#include <set>

#include "engine/meta/packed_versions.h"
#include "engine/meta/usage_table.h"
#include "engine/parts/part_kinds.h"

namespace xlfs {

// The state in which a batch leaves one key.
struct KeyChange {
  std::string path;
  // The set that has the key from now on, and the sets that lose it.
  SetId set{};
  std::vector<SetId> left_sets;
  // Newest first. Empty if the key is removed, or in a decoded record that has `staged_meta`.
  std::vector<StoredVersion> versions;
  // `versions` are followed by the last `kept` entries of `before`, the old xl.meta, which the
  // batch never decoded. In that case every online drive has the old file, and the new one is
  // staged.
  XlMeta before;
  size_t kept = 0;
  // The plain bytes of inline versions, and of new versions of one small part.
  std::map<VersionId, SharedBytes> payloads;
  // If set, each drive has the new xl.meta flushed under this name in its pending directory, and
  // the log holds neither versions nor inline bytes.
  std::optional<Uuid> staged_meta;
  // Data directories that move in from the pending directory, and out to the trash. The latter may
  // be on any of the sets.
  std::vector<Uuid> installed;
  std::vector<Uuid> retired;

  // As unfolded_bytes_of() gives it.
  uint64_t unfolded_bytes = 0;

  // Set by pack(), from `versions`.
  std::optional<PackedVersions> packed;
  // The fingerprint of the new xl.meta, if that is staged.
  uint64_t fingerprint = 0;
  // Not logged: the key is known to have no xl.meta yet.
  bool is_new = false;
  // Not logged: the key's xl.meta was made since the drives were last flushed, and may be
  // overwritten.
  bool is_unflushed = false;
  // Not logged: the key has patches or supports.
  bool has_layers = false;
  // Not logged: the payloads that the record leaves out, since an earlier one has them.
  std::set<VersionId> borrowed;
  // Not logged: what the key counted toward its bucket's size, and toward its usage.
  uint64_t used_bytes_before = 0;
  UsageTable usage_before;

  bool touches(SetId id) const { return id == set || contains(left_sets, id); }
  void pack() { packed.emplace(versions); }
  bool is_removal() const { return versions.empty() && !staged_meta; }
  // The xl.meta of one drive. The kept entries, and inline bytes that are not among the payloads,
  // come from its `old` one.
  std::string file_for(int position, const XlMeta& old = {}) const;
};

}  // namespace xlfs
