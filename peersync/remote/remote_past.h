#pragma once

#include "engine/api/shared_store.h"
#include "engine/base/lru_map.h"
#include "peersync/remote/listing.h"
#include "peersync/remote/open_objects.h"

namespace xlfs::remote {

// What reading the past has in common on all stores. Thread-safe.
class RemotePast : public SharedPast {
 public:
  Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket, std::string_view key,
                                                  VersionId id) override;
  Result<void> check_versioned(std::string_view bucket) override;

 protected:
  // The references must outlive it.
  RemotePast(S3Client& client, Lister& lister, OpenObjects& objects)
      : client_(client), lister_(lister), objects_(objects) {}

  // The version with this id, with its metadata. `version_id` may be "null".
  Result<ObjectPtr> pinned(std::string_view bucket, std::string_view key,
                           std::string_view version_id);
  // Makes an object one of a past version, and remembers it for open().
  ObjectPtr pin(std::string_view bucket, std::string_view key, RemoteObject object);

  S3Client& client_;

 private:
  ObjectPtr recall(std::string_view bucket, std::string_view key, const VersionId& id);

  Lister& lister_;
  OpenObjects& objects_;
  std::mutex mutex_;
  LruMap<ObjectPtr> pinned_;
};

// The past as ListObjectVersions gives it.
std::unique_ptr<SharedPast> make_versioned_past(S3Client& client, Lister& lister,
                                                OpenObjects& objects,
                                                std::chrono::milliseconds freshness);
// The past as an xlfs site shows it in its own .at.
std::unique_ptr<SharedPast> make_site_past(S3Client& client, Lister& lister, OpenObjects& objects,
                                           std::chrono::milliseconds freshness);

// The marker of a directory whose own marker of that time is not kept. It may have kept people out,
// so only an owner gets in. `later` is a later marker of the directory, and may be null.
ObjectVersion stand_in_marker(const ObjectVersion* later, Timestamp at);

// A page of ListObjectVersions with the delimiter '/'.
struct VersionListing {
  struct Version {
    // Its time is as exact as the store gives it.
    RemoteObject object;
    bool is_delete_marker = false;
    bool is_latest = false;
  };

  // By what follows the prefix, as in a Listing. A directory has no versions.
  std::map<std::string, std::vector<Version>, std::less<>> entries;
  // What the request for the next page needs. Empty on the last page.
  http::Query next;
};
Result<VersionListing> parse_version_listing(std::string_view document, std::string_view prefix);

}  // namespace xlfs::remote
