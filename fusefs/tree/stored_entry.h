#pragma once

#include <optional>
#include <string>

#include "engine/api/object_store.h"
#include "fusefs/mapping/link_record.h"
#include "fusefs/tree/history_view.h"
#include "fusefs/tree/node.h"

namespace xlfs {

// A file or directory as the store has it.
struct StoredEntry {
  std::string name;
  StoredName place;
  InodeNumber inode{};
  // If the object does not record them, the inode number is a hash and the attributes are defaults.
  bool records_inode = false;
  bool records_attributes = false;
  Attributes attributes;
  uint64_t size_bytes = 0;
  uint64_t data_bytes = 0;
  uint32_t foreign_metadata_bytes = 0;
  bool has_link_record = false;
  // The file's other hard links.
  std::vector<StoredName> siblings;
};

// What one segment below a directory stands for.
struct StoredEntries {
  std::optional<StoredEntry> directory;
  std::optional<StoredEntry> file;
};

// Reads objects as files. Holds no state, so it runs without the tree's lock. `directory` is a
// store path.
class EntryReader {
 public:
  EntryReader(const Backing& backing, DefaultOwner defaults)
      : backing_(backing), defaults_(defaults) {}

  // May include segments that read() finds empty.
  Result<std::vector<std::string>> segments(std::string_view directory,
                                            const HistoryView* at = nullptr) const;
  // `at` is null for the present. Without `finds_links`, a file's other hard links are not looked
  // up.
  Result<StoredEntries> read(std::string_view directory, std::string_view segment,
                             const HistoryView* at, bool finds_links) const;
  // The directory that is the root of a mount, as a view shows it. Absent if it did not exist.
  Result<std::optional<StoredEntry>> read_root(std::string_view path, const HistoryView& at) const;
  // The keys that hold the same file as this current version does, its own included. Absent for a
  // file without a link record.
  Result<std::optional<LinkRecord>> links_of(std::string path, const ObjectVersion& version) const;
  // Also gives true if the store cannot be read.
  bool has_link_records(std::string_view bucket) const;
  // `version` is null for a directory without a marker.
  StoredEntry describe(std::string path, const ObjectVersion* version) const;
  StoredName place_of(std::string path, const ObjectVersion& version) const;

 private:
  Result<StoredEntries> read_bucket(std::string_view name, const HistoryView* at) const;
  // Has the store fetch the lost metadata of that name's object and marker. True if it got any.
  bool mend_name(std::string_view bucket, std::string_view key) const;
  // Reads a name whose metadata is beyond repair.
  Result<StoredEntries> read_damaged(std::string_view directory, std::string_view segment,
                                     const Error& cause) const;
  // `marker` is the directory's marker as of `at`, if it had one.
  Result<StoredEntry> describe_directory(std::string path,
                                         const std::optional<ObjectVersion>& marker,
                                         const HistoryView* at) const;
  Result<bool> existed(const BucketInfo& bucket, const Moment& moment) const;
  Result<void> find_siblings(StoredEntry& entry, const ObjectVersion& version,
                             const HistoryView* at) const;
  Result<Child> child_of(std::string_view directory, std::string_view segment,
                         const HistoryView* at) const;
  // Fails with kNotFound if the key had no version as of `at`.
  Result<ObjectVersion> version_of(std::string_view bucket, std::string_view key,
                                   const HistoryView* at) const;

  const Backing& backing_;
  StoreReader& store_ = backing_.store();
  // At most one of these two is set.
  StoreHistory* const history_ = backing_.history();
  SharedPast* const shared_past_ = backing_.shared_past();
  DefaultOwner defaults_;
};

// As StoreReader::stat() for a file, but quicker, since the store's index can answer. It may give
// kNotFound in place of a delete marker.
Result<ObjectVersion> live_version(StoreReader& store, std::string_view bucket,
                                   std::string_view key);
// The error for a call on a file that has kDamagedXattr.
Error damaged_file(std::string_view path);
// Whether an error means that the version which a call asked for is no longer there.
bool is_superseded(const Error& error);

}  // namespace xlfs
