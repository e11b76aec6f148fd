#pragma once

#include "catalog/records/bucket_files.h"

// Where in a warehouse the files of tables and views go. A directory is the start of keys, and ends
// in '/'.
namespace xlfs::catalog {

// The property of a namespace that says where its tables go.
constexpr std::string_view kLocationProperty = "location";

// The location of a namespace that was given none.
std::string usual_location(const BucketFiles& files, const Entry& space);
// The URI, with a final '/', that a namespace's own location stands for. Fails with
// kInvalidArgument if that is outside the warehouse.
Result<std::string> location_prefix(const BucketFiles& files, std::string_view location);

// A directory whose name sets it aside for one table: "TABLE-UUID/", or any that is directly in the
// usual location of a namespace. Nothing else is kept in one, so rights to the table can safely
// extend to all that it holds.
struct ReservedDirectory {
  std::string directory;
  // One of the two is set: Iceberg's id of the table, or the catalog's id of the namespace.
  std::optional<Uuid> table;
  std::optional<Uuid> space;
};
std::optional<ReservedDirectory> reserved_directory_of(std::string_view key);

// The directories that write.data.path and write.metadata.path name. Fails with kInvalidArgument if
// one is outside the warehouse.
Result<std::vector<std::string>> write_directories(const BucketFiles& files,
                                                   const iceberg::Outline& outline);
// Adds a directory to the entry's others, unless one of its own holds it. Gives whether it did.
bool add_directory(Entry& entry, const std::string& directory);

// A fresh key for the entry's next metadata file, as its properties ask.
Result<std::string> new_metadata_key(const BucketFiles& files, const Entry& entry,
                                     const iceberg::Outline& outline);

}  // namespace xlfs::catalog
