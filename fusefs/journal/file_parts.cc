#include "fusefs/journal/file_parts.h"

#include <algorithm>

namespace xlfs {

StageOptions staging_for(InodeNumber inode, bool encrypt) {
  return {.encrypt = encrypt, .key_name = concat("inode ", static_cast<uint64_t>(inode))};
}

StageOptions staging_for(const Backing& backing, const Node& node) {
  const FileState& file = *node.file;
  StageOptions options =
      staging_for(node.inode, backing.can_encrypt() && (!file.traits || file.is_encrypted()));
  options.like = file.content.any_part();
  return options;
}

std::vector<ByteRange> cut_into_parts(const Content& content, PartSizes sizes) {
  return cut_into_parts(slices_of(content.slice()), sizes);
}

Result<PartPtr> make_part(StoreWriter& store, const Content& content, ByteRange range,
                          StageOptions options) {
  const std::vector<Extent> extents = content.slice(range.first, range.last);
  // This comes before the test for holes, because an encrypted hole has shards that can be shared.
  if (extents.size() == 1 && extents[0].is_whole_part()) return extents[0].part;
  if (std::ranges::all_of(extents, &Extent::is_hole)) {
    return store.zeros(range.last - range.first);
  }
  options.settling = true;
  const auto writer = XLFS_TRY(store.stage(options));
  XLFS_TRY(append_extents(extents, *writer));
  return writer->finish();
}

Result<PartPtr> stage_packed(StoreWriter& store, const std::vector<Extent>& extents,
                             StageOptions options) {
  // A read verifies whole shards, and these are read a little at a time.
  options.block_bytes = 256 * kKiB;
  const auto writer = XLFS_TRY(store.stage(options));
  XLFS_TRY(append_extents(extents, *writer));
  // With this extra byte no extent covers the whole part, so no version can share it.
  XLFS_TRY(writer->append(" "));
  return writer->finish();
}

}  // namespace xlfs
