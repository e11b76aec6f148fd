#pragma once

#include <functional>

#include "engine/api/object_store.h"

namespace xlfs {

// A place may have been a file and a directory in turn. Both of its paths are "" for the root.
struct PlacePaths {
  std::string file;
  std::string directory;
};
PlacePaths paths_of_place(std::string_view place);

// Reads one state of a whole tree by store path. Thread-safe.
class TreeReader {
 public:
  // A file, or a directory. `version` is absent for a directory that never had a marker.
  struct Entry {
    std::optional<ObjectVersion> version;

    const ObjectVersion* get() const { return version ? &*version : nullptr; }
  };
  // Absent if nothing has that path. An error says that the state of the path is not known.
  using Found = Result<std::optional<Entry>>;

  virtual ~TreeReader() = default;

  Found find(const std::string& path) const;
  // Visits everything below a directory, or below the root if that is "", and each directory before
  // its entries. A path that cannot be read is visited with the error. The visitor's error ends it.
  using Visitor = std::function<Result<void>(const std::string& path, const Result<Entry>&)>;
  Result<void> walk(const std::string& directory, const Visitor& visit) const;

 private:
  // Sorted. The directory "" holds the buckets.
  virtual Result<std::vector<std::string>> segments(const std::string& directory) const = 0;
  virtual Result<Child> child(const std::string& directory, std::string_view segment) const = 0;
};

}  // namespace xlfs
