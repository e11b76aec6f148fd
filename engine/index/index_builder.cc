#include "engine/index/index_builder.h"

#include <algorithm>

#include "engine/read/listing.h"

namespace xlfs {
namespace {

constexpr size_t kKeysPerStep = 2048;

// Moves `place` past the keys that it has read.
Result<void> read_step(KeyReader& reader, const BucketTable& buckets, BuildPlace& place,
                       std::vector<AttributeIndex::Entry>& entries) {
  std::vector<std::string> prefixes;
  for (const BucketPtr& bucket : buckets.all())
    prefixes.push_back(bucket->metadata.info.name + '/');
  std::ranges::sort(prefixes);
  size_t keys_read = 0;
  for (const std::string& prefix : prefixes) {
    const bool is_begun = place.built_to.starts_with(prefix);
    if (!is_begun && prefix < place.built_to) continue;
    KeyWalk walk(reader, prefix.substr(0, prefix.size() - 1), "",
                 is_begun ? place.built_to.substr(prefix.size()) : "");
    walk.include_damage();
    XLFS_TRY(walk.run([&](const std::string& key, const XlMeta& meta) {
      place.built_to = prefix + key;
      // A damaged key is shown without entries.
      if (Row row = meta.size() == 0 ? Row("") : row_of(meta))
        entries.push_back({place.built_to, std::move(*row)});
      return ++keys_read < kKeysPerStep;
    }));
    if (keys_read >= kKeysPerStep) return {};
  }
  place = {.is_whole = true};
  return {};
}

}  // namespace

Result<void> build_index_step(AttributeIndex& index, KeyReader& reader,
                              const BucketTable& buckets) {
  BuildPlace place = index.begin_step();
  std::vector<AttributeIndex::Entry> entries;
  Result<void> read = read_step(reader, buckets, place, entries);
  index.end_step(std::move(entries), std::move(place));
  return read;
}

}  // namespace xlfs
