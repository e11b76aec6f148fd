#include "engine/read/key_change.h"

#include "engine/erasure/reed_solomon.h"

namespace xlfs {

std::string KeyChange::file_for(int position, const XlMeta& old) const {
  std::vector<std::optional<std::string>> shards(versions.size());
  for (size_t i = 0; i < versions.size(); ++i) {
    const StoredVersion& version = versions[i];
    if (!version.has_inline_data()) continue;
    if (const auto bytes = payloads.find(version.id); bytes != payloads.end()) {
      shards[i] = encode_shard_file(version.layout, position, *bytes->second);
    } else if (const auto kept = old.inline_shard(version, position);
               !kept.empty() || version.size_bytes == 0) {
      shards[i] = kept;
    }
  }
  return packed->file(position, shards, old, kept);
}

}  // namespace xlfs
