#pragma once

#include <set>

#include "engine/store/local_store.h"
#include "fusefs/mapping/link_record.h"
#include "peersync/remote/site_wire.h"

namespace xlfs {

// Keeps hard links right for a batch from another host. That host says only which inode number each
// key has, and may not know all the names of a file.
class LinkedFiles {
 public:
  // The live versions of some keys. A key that is absent has none.
  using Versions = std::map<std::string, ObjectVersion, std::less<>>;

  // Finds the files with several names, before or after the batch, that it touches. `current` has
  // the keys that it replaces, removes or continues. The store must outlive the result.
  static Result<LinkedFiles> find(LocalStore& store, const std::string& bucket,
                                  const std::vector<site_wire::Write>& writes,
                                  const Versions& current);

  bool empty() const { return files_.empty(); }
  // The names of those files that the batch does not mention, and the keys of their records.
  std::set<std::string> other_names() const;
  std::set<std::string> record_keys() const;

  // Adds to the batch's operations the link records, and a version for each other name of a file
  // that the batch changes.
  Result<void> complete(std::vector<Operation>& operations, Timestamp now) const;

 private:
  struct File {
    std::optional<LinkRecord> record;
    std::set<std::string> written;
    Versions others;
    // The ETag of the version that the writer has built on.
    std::string base_etag;
    // When the writer took a name from it.
    std::optional<FileTime> unlinked_at;
  };

  LinkedFiles(LocalStore& store, std::string bucket) : store_(&store), bucket_(std::move(bucket)) {}

  Result<void> find_others(InodeNumber inode, File& file,
                           const std::set<std::string_view>& touched);
  // `puts` are the file's own, of which there may be none. Gives the further ones.
  Result<std::vector<PutVersion>> rewrite_others(const File& file,
                                                 const std::vector<PutVersion*>& puts,
                                                 Timestamp now) const;

  LocalStore* store_;
  std::string bucket_;
  std::map<InodeNumber, File> files_;
};

}  // namespace xlfs
