#pragma once

#include "peersync/remote/listing.h"
#include "peersync/remote/site_wire.h"

namespace xlfs::remote {

// Asks an xlfs site, whose answers have the xattrs, ACLs and hard links too.
class SiteLister final : public Lister {
 public:
  explicit SiteLister(S3Client& client) : client_(client) {}

  Result<Listing> list(std::string_view bucket, std::string_view prefix, const Page& page) override;
  Result<bool> has_any(std::string_view bucket, std::string_view prefix) override;
  Result<ObjectPtr> describe(std::string_view bucket, std::string_view key,
                             std::string_view version_id) override;

 private:
  S3Client& client_;
};

// Sends one of the calls of site_wire.h that are answered with a page.
Result<site_wire::Page> call_for_page(S3Client& client, const S3Request& request);
// The object that an entry describes, or null.
ObjectPtr object_in(const site_wire::Entry& entry);

// Gives nothing unless the store is an xlfs site that takes the calls of site_wire.h.
Result<std::optional<Capacity>> ask_site_for_space(S3Client& client);

}  // namespace xlfs::remote
