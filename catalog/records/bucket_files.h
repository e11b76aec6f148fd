#pragma once

#include "catalog/iceberg/metadata.h"
#include "catalog/records/record.h"
#include "engine/store/local_store.h"

namespace xlfs::catalog {

// Iceberg's readers tell a compressed metadata file by its name.
constexpr std::string_view kGzipMetadataSuffix = ".gz.metadata.json";

// Reads and writes the objects of one bucket on this site's own drives, as whole files. A deleted
// object gives kNotFound. Thread-safe.
class BucketFiles {
 public:
  BucketFiles(LocalStore& store, std::string bucket) : store_(store), bucket_(std::move(bucket)) {}

  LocalStore& store() const { return store_; }
  const std::string& bucket() const { return bucket_; }

  std::string uri_of(std::string_view key) const;
  // Fails with kInvalidArgument for a path outside the bucket.
  Result<std::string> key_of(std::string_view uri) const;

  // Like key_of(), but a data file may be in another bucket of this site. The result is then its
  // URI, which only stat() accepts as a key.
  Result<std::string> key_of_data(std::string_view uri) const;

  Result<ObjectVersion> stat(std::string_view key) const;
  Result<std::string> read(std::string_view key) const;
  // The JSON text of a metadata file, which may be compressed.
  Result<std::string> read_metadata(std::string_view key) const;
  Result<iceberg::Document> read_document(Kind kind, std::string_view key) const;

  // Compresses the bytes if the key ends in kGzipMetadataSuffix.
  Result<PutVersion> put(std::string key, std::string_view bytes, Timestamp now) const;

  // Commits what `plan` adds for each key below `prefix`, in several batches.
  using Planner = std::function<void(const std::string& key, std::span<const ObjectVersion> entries,
                                     std::vector<Operation>& operations)>;
  Result<void> sweep(std::string_view prefix, Writer writer, const Planner& plan) const;

 private:
  LocalStore& store_;
  const std::string bucket_;
};

}  // namespace xlfs::catalog
