#pragma once

#include "peersync/remote/name_cache.h"
#include "peersync/remote/open_objects.h"
#include "peersync/remote/site_wire.h"

namespace xlfs::remote {

// Sends the puts and deletions of one bucket to an xlfs site, which commits all or none of them.
// The site is told where each stretch of a file comes from, so only new bytes travel. Thread-safe.
class SiteWriter {
 public:
  // The references must outlive it.
  SiteWriter(S3Client& client, NameCache& names, OpenObjects& objects)
      : client_(client), names_(names), objects_(objects) {}

  // Gives the objects that the batch has left at its keys, and at the other names of their files.
  // A put with kMayBeDropped may be absent.
  Result<OpenObjects::Stored> commit(const std::string& bucket,
                                     const std::vector<const Operation*>& operations);

 private:
  class Draft;

  Result<void> upload(const std::string& bucket, const Draft& draft);
  Result<OpenObjects::Stored> send(const std::string& bucket, const site_wire::WriteBatch& batch);

  S3Client& client_;
  NameCache& names_;
  OpenObjects& objects_;
};

}  // namespace xlfs::remote
