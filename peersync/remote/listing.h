#pragma once

#include <atomic>

#include "peersync/protocol/xml.h"
#include "peersync/remote/remote_object.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

struct Listing {
  // The entries, by what follows the prefix in their keys. A directory's name ends in '/', and it
  // has no object. The prefix's own marker is "".
  std::map<std::string, ObjectPtr> entries;
  // The objects at any depth that are in an archive's class, by what follows the prefix.
  std::vector<std::string> archived;
  // Empty on the last page.
  std::string next_token;
};

// A page of ListObjectsV2 with the delimiter '/'.
Result<Listing> parse_listing(std::string_view document, std::string_view prefix);

// The request for the first page of all keys with this prefix.
S3Request listing_request(std::string_view bucket, std::string_view prefix);
// The key in an element of a listing, less the prefix that was asked for.
Result<std::string> listed_name(const XmlElement& root, std::string_view listed,
                                std::string_view prefix);
// What an element of a listing says of an object. The time is as exact as the listing has it.
Result<RemoteObject> listed_object(const XmlElement& element);

// Asks a store about its present objects. Thread-safe.
class Lister {
 public:
  struct Page {
    size_t limit = 1000;
    // A name to start after, or the token of the page before.
    std::string after;
    std::string token;
  };

  virtual ~Lister() = default;

  virtual Result<Listing> list(std::string_view bucket, std::string_view prefix,
                               const Page& page) = 0;
  // Whether any object has this prefix, at any depth.
  virtual Result<bool> has_any(std::string_view bucket, std::string_view prefix) = 0;
  // The key's current object, or the given version. Fails with kNotFound.
  virtual Result<ObjectPtr> describe(std::string_view bucket, std::string_view key,
                                     std::string_view version_id) = 0;
};

// Asks by plain S3. Its listings have each object's metadata where the store has MinIO's extension
// for that.
class S3Lister final : public Lister {
 public:
  explicit S3Lister(S3Client& client) : client_(client) {}

  Result<Listing> list(std::string_view bucket, std::string_view prefix, const Page& page) override;
  Result<bool> has_any(std::string_view bucket, std::string_view prefix) override;
  Result<ObjectPtr> describe(std::string_view bucket, std::string_view key,
                             std::string_view version_id) override;
  // The keys with this prefix, at any depth, whose storage class is one of an archive.
  Result<std::vector<std::string>> archived_below(std::string_view bucket, std::string_view prefix);

 private:
  // Gives each page to `visit` until that returns false.
  Result<void> list_deeply(S3Request request, const std::function<bool(const Listing&)>& visit);

  S3Client& client_;
  std::atomic<bool> asks_for_metadata_ = true;
};

}  // namespace xlfs::remote
