#include "peersync/backup/file_fetch.h"

namespace xlfs::backup {

Result<void> fetch_file(Destination& destination, const BackupCipher* cipher, const Record& record,
                        const Details& details, uint64_t offset, Digest digest,
                        const http::Sink& sink) {
  const Error damaged(ErrorCode::kCorrupt, "its object ", record.object.key, " is damaged");
  const uint64_t added_bytes = record.is_sealed ? kSealingBytes : 0;
  std::string block;
  const auto take = [&](std::string_view bytes) -> Result<void> {
    while (!bytes.empty()) {
      if (offset == details.size_bytes) return damaged;
      const uint64_t block_bytes =
          std::min(kFileBlockBytes, details.size_bytes - offset) + added_bytes;
      const size_t count = std::min<size_t>(bytes.size(), block_bytes - block.size());
      block += bytes.substr(0, count);
      bytes.remove_prefix(count);
      if (block.size() < block_bytes) break;
      const auto opened = record.is_sealed
                              ? cipher->open(place_of_block(offset / kFileBlockBytes), block)
                              : std::string();
      if (!opened) return damaged;
      const std::string_view plain = record.is_sealed ? *opened : block;
      digest.update(plain);
      offset += plain.size();
      XLFS_TRY(sink(plain));
      block.clear();
    }
    return {};
  };
  if (offset < details.size_bytes) {
    const Result<void> read =
        destination.read(record.object, offset + offset / kFileBlockBytes * added_bytes, take);
    if (read.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion))
      return Error(ErrorCode::kNotFound, "its object ", record.object.key, " is missing");
    XLFS_TRY(read);
  }
  return offset == details.size_bytes && digest.finish() == details.digest ? Result<void>()
                                                                           : damaged;
}

}  // namespace xlfs::backup
