#pragma once

#include "engine/index/attribute_index.h"
#include "engine/read/listing.h"
#include "engine/read/version_opener.h"

namespace xlfs {

// Finds and lists what is live now. It asks the index, and reads the drives for whatever that
// cannot say. The bucket must exist. Thread-safe.
class IndexedReader {
 public:
  IndexedReader(AttributeIndex& index, KeyReader& keys, VersionOpener& opener)
      : index_(index), keys_(keys), opener_(opener) {}

  // These three are as in StoreHistory.
  Result<std::vector<std::string>> live_names(std::string_view bucket, std::string_view prefix);
  Result<Child> child(std::string_view bucket, std::string_view prefix, std::string_view name);
  Result<ListPage> list(const ListQuery& query);

  // Opens the version `id` the short way, if it is small and the index has it at hand as the
  // current one. Otherwise gives null.
  std::shared_ptr<const OpenVersion> open_if_small(const Bucket& bucket, std::string_view key,
                                                   VersionId id);

  // Call this with what the drives gave as a key's current version. If the key is damaged, or was
  // changed behind the store's back, the index then leaves it to the drives.
  using Found = Result<const ObjectVersion*>;
  void note_read(std::string_view bucket, std::string_view key, const Found& found);

 private:
  bool covers(std::string_view bucket) const {
    return index_.is_whole() && bucket != keys::kSystemBucket;
  }
  // These fail if the index cannot say.
  Result<std::vector<std::string>> names_in_index(const std::string& directory);
  Result<Child> child_in_index(std::string_view bucket, std::string_view prefix,
                               std::string_view name);
  Result<ListPage> list_in_index(const ListQuery& query);
  // What a listing shows of the key that has this row. Empty if it is not live.
  Result<std::optional<ObjectVersion>> listed_version(std::string_view bucket,
                                                      const std::string& key, std::string_view row);

  AttributeIndex& index_;
  KeyReader& keys_;
  VersionOpener& opener_;
};

}  // namespace xlfs
