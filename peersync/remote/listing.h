#pragma once

#include <atomic>

#include "peersync/remote/remote_object.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

struct Listing {
  // The entries, by what follows the prefix in their keys. A directory's name ends in '/', and it
  // has no object. The prefix's own marker is "".
  std::map<std::string, ObjectPtr> entries;
  // Empty on the last page.
  std::string next_token;
};

// A page of ListObjectsV2 with the delimiter '/'.
Result<Listing> parse_listing(std::string_view document, std::string_view prefix);

// Lists directories, with each object's metadata where the store has MinIO's extension for that.
// Thread-safe.
class Lister {
 public:
  struct Page {
    size_t limit = 1000;
    // A name to start after, or the token of the page before.
    std::string after;
    std::string token;
  };

  explicit Lister(S3Client& client) : client_(client) {}

  Result<Listing> list(std::string_view bucket, std::string_view prefix, const Page& page);
  // Whether any object has this prefix, at any depth.
  Result<bool> has_any(std::string_view bucket, std::string_view prefix);

 private:
  S3Client& client_;
  std::atomic<bool> asks_for_metadata_ = true;
};

}  // namespace xlfs::remote
